"""VOCAL's own ONNX export as a detector, in ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from torch.nn.functional import one_hot
from torchvision.ops import box_convert, clip_boxes_to_image

from vocal.detectors.model import Head, Instances, Model, ModelInfo, SearchPlan
from vocal.detectors.trained.file import TrainedDetector
from vocal.detectors.trained.graph import Scored
from vocal.detectors.trained.model import refuse_to_learn
from vocal.formats.lazy_photo import Photo
from vocal.formats.onnx_file import MAX_BYTES, YOLO, model_input, read_facts, scale_into
from vocal.support.cache import digest
from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.files import read_bytes
from vocal.support.runtime import Runtime

_CUDA = "CUDAExecutionProvider"


@dataclass(frozen=True)
class ExportedDetector(TrainedDetector):
    """Its `architecture` is the export's layout."""

    path: Path = Path()
    content: bytes = b""  # so that a pickle serves on another machine

    @cached_property
    def network_key(self) -> str:
        return digest(self.content)

    def save(self, path: Path) -> None:
        raise VocalError(
            f"{self.path} is an export, which is not saved again; use the detector that it is from"
        )

    @classmethod
    def load(cls, path: Path) -> "ExportedDetector":
        facts = read_facts(content := read_bytes(path, MAX_BYTES), path)
        own = {name: least for name, least in facts["thresholds"].items() if least != facts["threshold"]}
        return cls(
            facts["layout"],
            facts["names"],
            {},
            0,
            tuple(facts["usual_size"]),
            facts["threshold"],
            thresholds=own,
            path=path,
            content=content,
        )


class ExportedModel(Model[Scored]):
    def __init__(self, exported: ExportedDetector, runtime: Runtime) -> None:
        self._exported, onnxruntime = exported, extra("onnxruntime", "onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        # Idle threads would otherwise spin, and take the cores from decoding and drawing.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        cuda = runtime.device.type == "cuda" and _CUDA in onnxruntime.get_available_providers()
        providers = [(_CUDA, {"device_id": runtime.device.index or 0})] * cuda + ["CPUExecutionProvider"]
        try:
            self._session = onnxruntime.InferenceSession(exported.content, options, providers)
        except Exception as error:  # its errors have no common class
            raise VocalError(f"{exported.path}: ONNX Runtime cannot load it: {_cause(error)}") from None
        self.info = ModelInfo(runtime, "onnx", refuse_to_learn, lambda: exported.network_key)

    def extract_features(self, photos: Sequence[Photo], plan: SearchPlan) -> list[Scored]:
        return [self._scored(photo.image) for photo in photos]

    def _scored(self, photo: Image.Image) -> Scored:
        exported = self._exported
        try:
            results = self._session.run(None, model_input(photo, exported.architecture, exported.usual_photo))
        except Exception as error:
            raise VocalError(
                f"{exported.path} cannot search a photo of {photo.width} x {photo.height}; it is for "
                f"{exported.usual_photo[0]} x {exported.usual_photo[1]}: {_cause(error)}"
            ) from None
        if exported.architecture != YOLO:
            boxes, scores, labels = map(torch.from_numpy, results)
            return Scored(boxes, one_hot(labels, len(exported.names)) * scores[:, None])
        rows = torch.from_numpy(results[0][0]).T
        boxes = box_convert(rows[:, :4], "cxcywh", "xyxy") / scale_into(photo.size, exported.usual_photo)
        return Scored(clip_boxes_to_image(boxes, photo.size[::-1]), rows[:, 4:])

    def predict(self, features: Scored, head: Head, photo: Photo) -> Instances:
        return Instances(features.boxes, features.scores, features.scores.argmax(1))

    def prepare(self, _: object) -> Head:
        """The model has suppressed all that it should."""
        return Head(None, SearchPlan(False), nms_iou=1.0, object_iou=1.0, traceable=self._refuse)

    def _refuse(self, _: tuple[int, int]) -> torch.nn.Module:
        raise VocalError("it is an export already; export the detector that it is from")


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[-200:]
