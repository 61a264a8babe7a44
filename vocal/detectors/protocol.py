"""What the pipeline and `vocal.Detector` ask of a trained detector."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from PIL import Image
from torch import Tensor

from vocal.bank.bank import Bank, Classifier, Template
from vocal.bank.build import BankSpace
from vocal.support.cache import digest


@dataclass(frozen=True)
class Hints:
    """What a look at a photo needs to know about the examples. It depends on no classifier."""

    shown: bool = True  # whether any class has examples
    templates: dict[int, Template] = field(default_factory=dict)
    tiles: int = 1
    usual_photo: tuple[int, int] | None = None  # the (width, height) of the examples' photos

    @property
    def key(self) -> str:
        return digest(self.shown, {i: template.key for i, template in self.templates.items()}, self.tiles)


@dataclass(frozen=True)
class Selection:
    """How scored boxes become detections."""

    same_class_iou: float = 0.5  # above it, the worse of two boxes of one class goes
    one_label: bool = False  # unless the caller asks for all


class Regions(Protocol):
    """One photo's candidate objects. They serve every classifier."""

    @property
    def boxes(self) -> Tensor:
        """(N, 4) as (x1, y1, x2, y2) in the photo's pixels."""

    def scores(self, classifier: Any) -> Tensor:
        """(N, C) in [0, 1], for the result of `Engine.prepare`."""

    def masks(self, rows: Tensor) -> list[str]:
        """COCO's compressed run lengths for those boxes, if the engine `has_masks`."""


class Engine(BankSpace, Protocol):
    """It holds no vocabulary and nothing of any photo, so detectors and threads can share it."""

    @property
    def key(self) -> str:
        """Names all that its results depend on besides its checkpoint, such as the number format."""

    @property
    def threshold(self) -> float:
        """The default for users."""

    @property
    def score_floor(self) -> float:
        """Lower scores are not worth evaluating."""

    @property
    def has_masks(self) -> bool: ...

    @property
    def released_classifier(self) -> Classifier | None:
        """The LVIS classifier inside a checkpoint that Detic or MM-OVOD released."""

    @property
    def selection(self) -> Selection: ...

    def require(self, bank: Bank) -> None:
        """Refuse a bank that was made for other networks."""

    def prepare(self, classifier: Classifier) -> Any:
        """The classifier in the form that `Regions.scores` takes."""

    def look(self, photo: Image.Image, hints: Hints) -> Any:
        """The costly step. The pipeline stores its result where that depends on no training."""

    def regions(self, sight: Any) -> Regions:
        """The cheap step, for the result of `look`."""

    def look_ahead(self, photos: Sequence[Image.Image], hints: Hints) -> None:
        """Run the networks on these as a batch, for `look` to find in the cache, if that is quicker."""

    def labels(self, scores: Tensor, classifier: Any) -> Tensor:
        """One photo's scores (N, C) -> each box's one class (N,)."""

    def refined(self, boxes: Tensor, classes: Tensor, classifier: Any, size: tuple[int, int]) -> Tensor:
        """Detections' boxes (N, 4), moved to where the examples of their classes (N,) would have them."""
