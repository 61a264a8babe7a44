"""Storing the detector, and opening the checkpoints that Detic and MM-OVOD released."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from vocal.detectors.detectron.centernet2.model import CenterNet2
from vocal.detectors.detectron.weights import load_exactly, read_weights
from vocal.support.errors import VocalError
from vocal.support.tensor_files import kind_of, load_tensors, save_tensors

_KIND, _VERSION = "centernet2 detector", 1
_SCORE = "roi_heads.box_predictor.0.cls_score"
RELEASED_ENCODER = "open_clip:ViT-B-32-quickgelu:openai"


@dataclass(frozen=True)
class Checkpoint:
    model: CenterNet2
    encoder: str
    released: bool  # still exactly as Detic or MM-OVOD published it, with their LVIS classifier

    def save(self, path: Path) -> None:
        state = {key: value.cpu().contiguous() for key, value in self.model.state_dict().items()}
        save_tensors(path, _KIND, _VERSION, vars(self) | {"model": state})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Open VOCAL's own file or a released one."""
        if not kind_of(path):
            return cls(_built_from(read_weights(path), path), RELEASED_ENCODER, released=True)
        content = load_tensors(path, _KIND, _VERSION)
        return cls(_built_from(content["model"], path), content["encoder"], content["released"])


def _built_from(state: dict[str, Tensor], path: Path) -> CenterNet2:
    expected = "a CenterNet2 checkpoint with a ResNet and a frozen classifier"
    if f"{_SCORE}.zs_weight" not in state:
        raise VocalError(f"{path}: not {expected}: it lacks {_SCORE}.zs_weight")
    width, columns = state[f"{_SCORE}.zs_weight"].shape
    model = CenterNet2(
        "resnet50" if "backbone.bottom_up.base.layer1.0.conv3.weight" in state else "resnet18",
        width,
        columns - 1,
        class_bias=f"{_SCORE}.cls_bias" in state,
        masks="roi_heads.mask_head.predictor.weight" in state,
    )
    # Detic's checkpoints that trained on captions hold CLIP's frozen text tower.
    state = {key: value for key, value in state.items() if not key.startswith("text_encoder.")}
    # Only training reads these, and it installs its own. In the file they may be absent, or of LVIS's size.
    unused = {key: value for key, value in model.state_dict().items() if key.endswith("freq_weight")}
    load_exactly(model, state | unused, path, expected)
    return model.eval()
