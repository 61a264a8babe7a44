"""The networks behind `Detector`. They hold no vocabulary, so several can share them."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol

from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from vocal.bank.bank import Bank, Classifier, Template
from vocal.detectors.detectron.availability import require_detectron2
from vocal.detectors.frozen.box_head import BoxHead
from vocal.detectors.frozen.detector import FrozenRegions
from vocal.detectors.frozen.extract import photo_features
from vocal.detectors.frozen.head import KIND as FROZEN_KIND
from vocal.detectors.frozen.head import Head
from vocal.detectors.frozen.proposals import Proposer
from vocal.detectors.protocol import Regions
from vocal.encoders.appearance import for_words_alone
from vocal.encoders.build import build_encoder, params_of_identity
from vocal.encoders.protocol import Encoder
from vocal.params import CenterNet2Params, EncoderParams, RegionParams
from vocal.support.errors import VocalError
from vocal.support.pretrained import model_key
from vocal.support.runtime import best_device, limit_kernel_caches
from vocal.support.tensor_files import kind_of

CALIBRATION = Path(__file__).parent / "frozen/calibration.pt"


class Engine(Protocol):
    threshold: float
    identity: str  # of the encoder
    encoder_params: EncoderParams
    centres: tuple[Tensor, Tensor] | None  # words (R, D) and the mean picture (D,), which alignment needs

    @property
    def encoder(self) -> Encoder: ...

    def prepare(self, classifier: Classifier) -> Any: ...

    def template(self, examples: Iterable[tuple[Image.Image, Tensor]]) -> Template | None:
        """For a class whose boxed examples the engine would not propose."""

    def regions_of(self, photo: Image.Image, bank: Bank) -> Regions: ...


class FrozenEngine:
    threshold = 0.075  # chosen on coco-mini's training photos: benchmarks/threshold.py

    def __init__(self, path: Path) -> None:
        limit_kernel_caches()
        self._head = Head.load(path).requires_grad_(False)
        self.identity, self.encoder_params = (
            self._head.encoder,
            EncoderParams(**self._head.networks["encoder"]),
        )
        words, centre = self._head.reference_words, self._head.centre
        self.centres: tuple[Tensor, Tensor] | None = pad(words, (0, len(centre) - words.shape[1])), centre
        self._head.to(best_device())

    @cached_property
    def encoder(self) -> Encoder:
        return build_encoder(self.encoder_params, "auto")

    @cached_property
    def _proposer(self) -> Proposer:
        own = BoxHead.unpacked(self._head.box_head) if self._head.box_head else None
        return Proposer(RegionParams(**self._head.networks["regions"]), "auto", own)

    def prepare(self, classifier: Classifier) -> Any:
        return self._head.prepare_classifier(classifier.to(best_device()))

    def template(self, examples: Iterable[tuple[Image.Image, Tensor]]) -> Template | None:
        return self._proposer.template(examples)

    def regions_of(self, photo: Image.Image, bank: Bank) -> Regions:
        encoder = (
            self.encoder if bank.classifiers["multimodal"].vision.any() else for_words_alone(self.encoder)
        )
        return FrozenRegions.of(photo_features(photo, self._proposer, encoder, bank.templates), self._head)


class CenterNet2Engine:
    threshold = 0.5
    centres: tuple[Tensor, Tensor] | None = None

    def __init__(self, path: Path) -> None:
        require_detectron2(f"{path} is not a frozen detector, and a centernet2 one")
        from vocal.detectors.detectron.centernet2.checkpoints import Checkpoint
        from vocal.detectors.detectron.centernet2.detector import CenterNet2Detector

        self._detector = CenterNet2Detector(Checkpoint.load(path), CenterNet2Params(), "auto")
        self.identity, self.encoder_params = (
            self._detector.encoder,
            params_of_identity(self._detector.encoder),
        )

    @cached_property
    def encoder(self) -> Encoder:
        return build_encoder(self.encoder_params, "auto")

    def prepare(self, classifier: Classifier) -> Any:
        return self._detector.prepare(classifier)

    def template(self, examples: Iterable[tuple[Image.Image, Tensor]]) -> Template | None:
        return None

    def regions_of(self, photo: Image.Image, bank: Bank) -> Regions:
        return self._detector.regions_of(photo)


def load_engine(path: Path) -> Engine:
    if not path.is_file():
        raise VocalError(f"{path}: no such file; it should be a detector's checkpoint")
    return _load(path, model_key(str(path)))


@lru_cache(2)
def _load(path: Path, _stamp: str) -> Engine:
    return FrozenEngine(path) if kind_of(path) == FROZEN_KIND else CenterNet2Engine(path)
