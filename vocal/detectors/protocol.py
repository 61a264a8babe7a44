"""What the pipeline asks of a detector."""

from typing import Any, Protocol

from torch import Tensor

from vocal.bank.bank import Classifier


class Regions(Protocol):
    """One photo's candidate objects. They depend on no classifier, so they serve every one."""

    @property
    def boxes(self) -> Tensor:
        """(N, 4) as (x1, y1, x2, y2) in the photo's pixels."""

    def scores(self, classifier: Any) -> Tensor:
        """(N, C) in [0, 1], for the result of `Detector.prepare`."""

    def masks(self, rows: Tensor) -> list[str]:
        """COCO's compressed run lengths for those boxes, if the detector `has_masks`."""


class Detector(Protocol):
    @property
    def encoder(self) -> str:
        """The identity of the encoder whose banks it understands."""

    @property
    def score_floor(self) -> float:
        """Lower scores are not worth reporting."""

    @property
    def has_masks(self) -> bool: ...

    @property
    def released_classifier(self) -> Classifier | None:
        """The LVIS classifier inside a checkpoint that Detic or MM-OVOD released."""

    def prepare(self, classifier: Classifier) -> Any:
        """The classifier in the form that `Regions.scores` takes."""

    def regions(self, image: dict[str, Any]) -> Regions:
        """The costly step, for a row of the images table."""
