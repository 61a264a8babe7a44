"""Ordinary things that a detector must get right at default settings. The tests use fewer photos."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch
import typer
from PIL import Image, ImageDraw
from torch import Tensor
from torchvision.ops import box_area, box_iou

from benchmarks.rescorer.fields import Labelled, rescaled
from benchmarks.wild import draws_of, with_boxes
from vocal.detector import Detection, Detector
from vocal.formats.answered import corners, share_within
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import CORNERS, Dataset, photo_of
from vocal.formats.video import Video

_DISC, _SIDE = 38, 960


def boxes_of(found: Sequence[Detection]) -> Tensor:
    return corners([one.box for one in found])


def hits(found: Sequence[Detection], objects: Tensor) -> int:
    return int((box_iou(objects, boxes_of(found)) >= 0.5).any(1).sum())


def people(data: Path, word: str = "person", every: int = 14) -> tuple[int, int]:
    """How many of tud-campus's are found, and how many there are."""
    detector, folder, found, total = Detector(word), data / "clips/tud-campus", 0, 0
    truth = torch.from_numpy(np.loadtxt(folder / "gt.txt", delimiter=",")).float()
    with Video(folder / "clip.mp4") as video:
        for frame in video.frames(every):
            rows = truth[truth[:, 0] == frame.number + 1]
            objects = torch.cat([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]], 1)
            found, total = found + hits(detector.detect(frame.picture), objects), total + len(rows)
    return found, total


def whole_frames(data: Path, numbers: Sequence[int] = range(0, 377, 12)) -> tuple[int, int]:
    """How many boxes for "car" on cars-overhead cover most of the frame, and how many there are."""
    with Video(data / "clips/cars-overhead/clip.mp4") as video:
        frames = [frame.picture for frame in video.frames() if frame.number in numbers]
    areas = torch.cat([box_area(boxes_of(found)) for found in Detector("car").detect_many(frames)])
    return int((areas > 0.6 * frames[0].width * frames[0].height).sum()), len(areas)


def scored_photos(dataset: Dataset, count: int) -> list[Labelled]:
    rows = dataset.images.filter("scored").rows(named=True)[:count]
    own = [dataset.boxes.filter(image_id=row["image_id"]) for row in rows]
    return [
        Labelled(photo_of(row), one[CORNERS].to_torch().float(), one["class_id"].to_torch())
        for row, one in zip(rows, own, strict=True)
    ]


def nested(data: Path, count: int = 30) -> tuple[int, int]:
    """On aquarium by names: the pairs of one class in which a box lies within the other, and the boxes."""
    dataset = read_for_scoring(data / "wild/aquarium", None, None, False)
    detector, pairs, boxes = Detector([entry.name for entry in dataset.vocabulary]), 0, 0
    for found in detector.detect_many(photo.image for photo in scored_photos(dataset, count)):
        names = np.array([one.name for one in found])
        inside = (share_within(boxes_of(found), boxes_of(found)) > 0.8).numpy() & (names[:, None] == names)
        pairs, boxes = pairs + int(np.triu(inside | inside.T, 1).sum()), boxes + len(found)
    return pairs, boxes


def at_other_sizes(detector: Detector, photos: Sequence[Labelled]) -> dict[float, tuple[int, int]]:
    """By the factor on the objects' size: how many get a box of any class, and how many there are."""
    counts = {}
    for factor in (1, 1 / 2, 1 / 3, 2):
        resized = [photo if factor == 1 else rescaled(photo, factor) for photo in photos]
        found = sum(hits(detector.detect(photo.image), photo.boxes) for photo in resized)
        counts[round(factor, 2)] = found, sum(len(photo.boxes) for photo in resized)
    return counts


def discs(count: int) -> tuple[Image.Image, list[tuple[float, ...]]]:
    """Separate red ones, on a jittered grid."""
    rng, across = random.Random(count), int(np.ceil(np.sqrt(count)))
    photo, step, boxes = Image.new("RGB", (_SIDE, _SIDE), (90, 110, 120)), _SIDE / across, []
    for cell in rng.sample(range(across**2), count):
        x, y = (step * place + rng.uniform(2, step - _DISC - 2) for place in divmod(cell, across))
        boxes.append((x, y, x + _DISC, y + _DISC))
        ImageDraw.Draw(photo).ellipse(boxes[-1], (230, 40, 30))
    return photo, list(boxes)


def disc_counts() -> dict[int, int]:
    """With five boxed in the photo of 30."""
    photo, boxes = discs(30)
    detector = Detector(examples={"disc": [(photo, box) for box in boxes[:5]]})
    return {count: len(detector.detect(discs(count)[0])) for count in (30, 100, 196, 400)}


def cards(data: Path) -> dict[float, tuple[int, int]]:
    dataset = read_for_scoring(data / "wild/playing-cards", None, None, True)
    return at_other_sizes(Detector(cast(Any, classes_of(dataset, 5, 0)[0])), scored_photos(dataset, 10))


def on_voc(data: Path, shots: int) -> dict[str, float]:
    """Means over three folds, each with examples from the other photos."""
    dataset = read_for_scoring(data / "voc100", "voc", None, True)
    whole = replace(dataset, images=dataset.images.with_columns(train=True))
    folds = [with_boxes(shots, *draw) for draw in draws_of(whole, "five", 3, tuning=True)]
    return {key: round(fmean(figures[key] for figures in folds), 1) for key in ("AP50", "AP", "F1")}


def without_hats(data: Path) -> dict[str, tuple[int, int]]:
    """Of site-safety's photos with and without a bare head: how many are flagged, and how many there are."""
    dataset = read_for_scoring(data / "site-safety", None, None, False)
    detector, bare = (
        Detector("person without a hard hat"),
        [c.name for c in dataset.vocabulary].index("bare head"),
    )
    flags = [(bare in one.classes, bool(detector.detect(one.image))) for one in scored_photos(dataset, 40)]
    groups = {"bare": True, "others": False}
    return {
        title: (flags.count((kind, True)), sum(has == kind for has, _ in flags))
        for title, kind in groups.items()
    }


def main(data: Path) -> None:
    """`data` holds wild/, clips/, site-safety/ and voc100/."""
    for word in ("person", "people", "pedestrian"):
        print(f"{word}, found of all:", people(data, word), flush=True)
    print("whole frames, of all boxes:", whole_frames(data), flush=True)
    print("nested pairs, among all boxes:", nested(data), flush=True)
    print("photos flagged for a missing hard hat:", without_hats(data), flush=True)
    print("discs counted:", disc_counts(), flush=True)
    print("cards by size, found of all:", cards(data), flush=True)
    print("Pascal VOC by names, and with five boxes:", on_voc(data, 0), on_voc(data, 5))


if __name__ == "__main__":
    typer.run(main)
