"""The pictures of `evaluation.html`: each error with its label, and the boxes and examples to check."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from vocal.classes import Example
from vocal.evaluation.errors import boxes_of
from vocal.evaluation.matching import MATCH_IOU, Error
from vocal.formats.datasets.tables import CORNERS, Dataset, photo_of
from vocal.formats.drawing import Colour
from vocal.jobs.diagnose import TIGHT_IOU, Diagnosis, dataset_names
from vocal.report.html import boxed_part
from vocal.support.progress import progress

LABEL, DETECTION = (0, 200, 255), (255, 90, 0)  # told apart with any colour vision
TITLES = {
    Error.MISSED: "missed",
    Error.LOOSE: "loose box",
    Error.DUPLICATE: "duplicate",
    Error.CONFUSED: "confused",
    Error.BOTH: "confused and loose",
    Error.BACKGROUND: "background",
}
MEANINGS = {
    Error.MISSED: "an object without a box above the threshold",
    Error.LOOSE: f"on an object of its class, with an IoU under {MATCH_IOU}",
    Error.DUPLICATE: "on an object that a better box has found",
    Error.CONFUSED: "on an object of another class",
    Error.BOTH: "partly on an object of another class",
    Error.BACKGROUND: "on no labelled object",
}
_LOOSE_HITS = "loose box that counts as found", f"its IoU is under {TIGHT_IOU}, which lowers AP and not AP50"
_OF_A_KIND, _TO_CHECK = 6, 18


@dataclass
class Case:
    image_id: int
    boxes: Sequence[tuple[Sequence[float], Colour]]
    caption: str
    file: str
    picture: str = ""  # set by `Cases.draw`


@dataclass(frozen=True)
class Gallery:
    title: str
    meaning: str
    count: int
    cases: list[Case]


@dataclass
class Cases:
    """Gathers them first, so that each photo is decoded once."""

    diagnosis: Diagnosis
    dataset: Dataset
    _waiting: dict[int, list[Case]] = field(default_factory=dict)

    def of_class(self, class_id: int) -> list[Gallery]:
        """One for each kind that it has, with the surest boxes and the largest missed objects."""
        detections, objects = self.diagnosis.evaluation.detections, self.diagnosis.evaluation.objects
        galleries = []
        for kind in Error:
            if kind == Error.MISSED:
                rows = objects.filter("missed", class_id=class_id).sort(
                    "area", descending=True, maintain_order=True
                )
                cases = list(map(self._missed, rows.head(_OF_A_KIND).rows(named=True)))
            else:
                rows = boxes_of(detections, objects, class_id).filter(kind=kind.value)
                cases = self._detected(rows.head(_OF_A_KIND))
            galleries.append(Gallery(TITLES[kind], MEANINGS[kind], len(rows), cases))
        rows = detections.filter("hit", pl.col("iou") < TIGHT_IOU, class_id=class_id).sort(
            "iou", maintain_order=True
        )
        galleries.append(Gallery(*_LOOSE_HITS, len(rows), self._detected(rows.head(_OF_A_KIND))))
        return [gallery for gallery in galleries if gallery.count]

    def missing_labels(self) -> list[Case]:
        return self._detected(self.diagnosis.suspects.head(_TO_CHECK).with_columns(object=None))

    def examples_to_check(self) -> list[Case]:
        """One for each doubt. It has no box if it is about none of the dataset's, or comes late."""
        if not (doubts := self.diagnosis.figures["doubts"]):
            return []
        boxes = self.dataset.boxes.join(self.dataset.images, on="image_id")["image_id", "path", *CORNERS]
        places = {Example(path, box).label: (image_id, box) for image_id, path, *box in boxes.rows()}
        cases: list[Case] = []
        for doubt in doubts:
            label = doubt.partition(": the example ")[2].rpartition("] ")[0] + "]"
            if label in places and len(cases) < 2 * _TO_CHECK:
                cases.append(self._case(places[label][0], [(places[label][1], LABEL)], doubt))
            else:
                cases.append(Case(-1, [], doubt, ""))
        return cases

    def draw(self) -> None:
        images = self.dataset.images.filter(pl.col("image_id").is_in(list(self._waiting)))
        for image in progress(images.rows(named=True), "Drawing"):
            photo = photo_of(image)
            for case in self._waiting[image["image_id"]]:
                case.picture = boxed_part(photo, *case.boxes)

    def _detected(self, rows: pl.DataFrame) -> list[Case]:
        return [self._on_its_label(row) for row in rows.rows(named=True)]

    def _on_its_label(self, row: dict[str, Any], opening: str = "") -> Case:
        boxes, caption = [(_box(row), DETECTION)], f"{opening}{self._name(row)} {row['score']:.2f}"
        if row["object"] is not None:
            under = self.diagnosis.evaluation.objects.row(row["object"], named=True)
            boxes.insert(0, (_box(under), LABEL))
            same = under["class_id"] == row["class_id"]
            caption += f"\nIoU {row['iou']:.2f}" if same else f"\nlabelled {self._name(under)}"
        return self._case(row["image_id"], boxes, caption)

    def _missed(self, row: dict[str, Any]) -> Case:
        """With the best box on it, which is under its threshold."""
        near = self.diagnosis.candidates.filter(pl.col("kind") != Error.BOTH.value, object=row["object"])
        if near.is_empty():
            return self._case(row["image_id"], [(_box(row), LABEL)], "no box at any threshold")
        return self._on_its_label(near.row(0, named=True), "only ")

    def _case(self, image_id: int, boxes: Sequence[tuple[Sequence[float], Colour]], caption: str) -> Case:
        self._waiting.setdefault(image_id, []).append(
            case := Case(image_id, boxes, caption, self._files[image_id])
        )
        return case

    def _name(self, row: dict[str, Any]) -> str:
        return self.dataset.vocabulary[row["class_id"]].name

    @cached_property
    def _files(self) -> dict[int, str]:
        return dict(zip(self.dataset.images["image_id"], dataset_names(self.dataset), strict=True))


def _box(row: dict[str, Any]) -> Sequence[float]:
    return [row[corner] for corner in CORNERS]
