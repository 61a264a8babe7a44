"""Accuracy on held-out photos, and the settings that are chosen there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import polars as pl
import torch
from torchvision.ops import box_area

from vocal.detectors.predictor import Found
from vocal.detectors.trained.average import selected
from vocal.detectors.trained.file import TrainedDetector
from vocal.evaluation.average_precision import Scorer
from vocal.evaluation.matching import matched
from vocal.formats.answered import corners
from vocal.formats.datasets.tables import BOXES, DETECTIONS, IMAGES
from vocal.formats.detections import Detection
from vocal.training.labels import Labelled, Role

FEWEST_OBJECTS, FEWEST_PHOTOS = 20, 4
_THRESHOLDS = [step / 40 for step in range(4, 29)]
_SHARES, _LEAST_GAIN = (0.0, 0.25, 0.5, 0.75, 1.0), 15.0  # in AP, times the root of the objects' number
_USUAL_OBJECTS = 30  # so many objects count as much as the usual threshold does
_CONFIDENT, _MOSTLY_UNBOXED, _FLOOR = 0.5, 0.5, 0.001


@dataclass(frozen=True)
class Accuracy:
    ap50: float
    ap: float
    f1: float


def as_found(detections: Sequence[Detection], names: list[str]) -> Found:
    ids = {name: i for i, name in enumerate(names)}
    scores, classes = [one.score for one in detections], [ids[one.name] for one in detections]
    return Found(
        corners([one.box for one in detections]),
        torch.tensor(scores),
        torch.tensor(classes, dtype=torch.long),
    )


def nearer_usual(threshold: float, usual: float, objects: int) -> float:
    """The fewer the `objects` that it was chosen on, the less it moves from the `usual` one."""
    return round(usual + (threshold - usual) * objects / (objects + _USUAL_OBJECTS), 3)


class Validation:
    """Each method takes one `Found` for each photo. Classes without an object here are not scored."""

    def __init__(self, photos: Sequence[Labelled]) -> None:
        self.photos, rows = photos, []
        for image_id, photo in enumerate(photos):
            boxes = photo.boxes[photo.boxes.roles != Role.REFUSED]
            parts = boxes.classes, boxes.corners, box_area(boxes.corners), boxes.roles == Role.IGNORED
            rows += [
                (image_id, i, *box, area, crowd, None)
                for i, box, area, crowd in zip(*(part.tolist() for part in parts), strict=True)
            ]
        self._truth = pl.DataFrame(rows, BOXES, orient="row")
        objects = self._truth.filter(~pl.col("crowd"))
        self.objects, self._classes = len(objects), objects["class_id"].unique().sort().to_list()
        self._images = [
            {"image_id": i, "width": one.size[0], "height": one.size[1]} for i, one in enumerate(photos)
        ]

    @property
    def is_enough(self) -> bool:
        return self.objects >= FEWEST_OBJECTS and len(self.photos) >= FEWEST_PHOTOS

    def accuracy(self, found: Sequence[Found], threshold: float) -> Accuracy:
        return Accuracy(*self._average_precisions(found), self._f1s(found, [threshold])[0])

    def seems_partly_boxed(self, found: Sequence[Found]) -> bool:
        """Whether most of the confident detections lie on no labelled object."""
        judged = matched(self._table(found, _CONFIDENT), self._truth)[0]
        return int((~judged["hit"] & judged["really"].is_null()).sum()) > _MOSTLY_UNBOXED * len(judged)

    def best_threshold(self, found: Sequence[Found], usual: float) -> float:
        """The best for F1 over its neighbours too."""
        f1s = torch.tensor(self._f1s(found, _THRESHOLDS))
        listed = torch.tensor(_THRESHOLDS)
        smoothed = (-((listed[:, None] - listed) / 0.04).square() / 2).softmax(1) @ f1s
        best = float(listed[(smoothed - (listed - usual).abs()).argmax()])
        return nearer_usual(best, usual, self.objects)

    def with_best_shares(
        self, trained: TrainedDetector, banks: Sequence[Found], own: Sequence[Found]
    ) -> TrainedDetector:
        """The bank's share of the scores, then of the boxes. A gain that may be chance changes neither."""

        def merit(candidate: TrainedDetector) -> float:
            return fmean(self._average_precisions(averages(banks, own, candidate)))

        def best(current: TrainedDetector, candidates: list[TrainedDetector]) -> TrainedDetector:
            merits = list(map(merit, candidates))
            sure = max(merits) > merit(current) + _LEAST_GAIN / self.objects**0.5
            return candidates[merits.index(max(merits))] if sure else current

        scored = [
            [share if i in self._classes else old for i, old in enumerate(trained.score_shares)]
            for share in _SHARES
        ]
        trained = best(trained, [replace(trained, score_shares=shares) for shares in scored])
        return best(trained, [replace(trained, box_share=min(0.99, max(0.01, share))) for share in _SHARES])

    def _table(self, found: Sequence[Found], floor: float) -> pl.DataFrame:
        rows = [
            (image_id, i, score, *box, None)
            for image_id, one in enumerate(found)
            for i, score, box in zip(
                one.classes.tolist(), one.scores.tolist(), one.boxes.tolist(), strict=True
            )
            if score > floor and i in self._classes
        ]
        return pl.DataFrame(rows, DETECTIONS, orient="row")

    def _average_precisions(self, found: Sequence[Found]) -> tuple[float, float]:
        scorer = Scorer(pl.DataFrame(self._images, IMAGES), self._truth, self._classes, "box", 300)
        figures = scorer.score(self._table(found, _FLOOR).lazy())
        return fmean(figures["AP50"]), fmean(figures["AP"])

    def _f1s(self, found: Sequence[Found], thresholds: Sequence[float]) -> list[float]:
        judged = matched(self._table(found, min(thresholds)), self._truth)[0]
        above = (judged.filter(pl.col("score") > threshold)["hit"] for threshold in thresholds)
        return [200 * int(hits.sum()) / (len(hits) + self.objects) for hits in above]


def averages(banks: Sequence[Found], own: Sequence[Found], trained: TrainedDetector) -> list[Found]:
    return [selected(*pair, trained, _FLOOR) for pair in zip(banks, own, strict=True)]
