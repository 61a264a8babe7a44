"""A trained network as a `Model`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch
from PIL import Image

from vocal.detectors.model import Head, Instances, Model, ModelInfo, SearchPlan
from vocal.detectors.trained.backbones import DINO
from vocal.detectors.trained.file import TrainedDetector
from vocal.detectors.trained.graph import Scored, TrainedGraph, head_of
from vocal.detectors.trained.rounding import keep_rounded
from vocal.detectors.trained.windows import MOST_WHOLE, in_windows
from vocal.encoders import bfloat16
from vocal.formats.lazy_photo import Photo
from vocal.support.cache import code_digest, digest
from vocal.support.errors import VocalError, warn
from vocal.support.runtime import Runtime


def refuse_to_learn(*_: object) -> NoReturn:
    raise VocalError(
        "a trained detector cannot take new classes, examples or negatives; "
        "add them to its labels, and train again"
    )


class TrainedModel(Model[Scored]):
    def __init__(self, trained: TrainedDetector, runtime: Runtime) -> None:
        self._trained, self._graph = trained, TrainedGraph(trained).to(runtime.device)
        self._slow = trained.architecture == DINO  # the others are quicker than the cache
        if self._slow and runtime.packs_bfloat16:
            bfloat16.pack_linears(self._graph.network.backbone.layers, "gelu")
        code = code_digest(str(bfloat16.__file__), *map(str, sorted(Path(__file__).parent.glob("*.py"))))
        self.info = ModelInfo(
            runtime,
            trained.architecture,
            refuse_to_learn,
            lambda: digest(trained.network_key, code, runtime.dtype),
            Scored if self._slow else None,
        )

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[Scored]:
        return [in_windows(photo.image, self._trained.side, self._scored) for photo in photos]

    def _scored(self, picture: Image.Image, side: int) -> Scored:
        runtime = self.info.runtime
        with runtime.autocast() if self._slow else torch.no_grad():
            found = self._graph.scored(torch.from_numpy(np.array(picture)).to(runtime.device), side)
        return Scored(found.boxes.cpu(), found.scores.cpu())

    def predict(self, features: Scored, head: Head, photo: Photo) -> Instances:
        return Instances(features.boxes, features.scores, features.scores.argmax(1))

    def prepare(self, _: object) -> Head:
        return replace(head_of(self._trained), traceable=self._traceable)

    def _traceable(self, _: tuple[int, int]) -> TrainedGraph:
        if self._trained.side > MOST_WHOLE:
            warn("the export searches a photo at once, which takes more memory than the library's windows")
        keep_rounded(graph := TrainedGraph(self._trained))
        return graph
