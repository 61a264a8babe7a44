"""AP50 in one field's episodes of three to ten boxes a class, with and without a rescorer."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

import polars as pl
import torch
from torch.nn.functional import one_hot

from benchmarks.rescorer.episodes import Episode
from vocal.detectors.fewshot.inference.rescoring import merged, rescored, snapped
from vocal.detectors.fewshot.rescorer import Weights
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.model import Head, Instances, SearchPlan
from vocal.detectors.selection import select, with_margins
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.tables import BOXES, DETECTIONS, IMAGES

_SETTINGS = Settings()
_HEAD = Head(None, SearchPlan(), _SETTINGS.nms_iou, _SETTINGS.object_iou, None, _SETTINGS.nesting)


def held_out_figures(episodes: list[Episode], weights: Weights) -> list[float]:
    def head_alone(episode: Episode, photo: dict[str, Any]) -> Instances:
        boxes, logits = photo["proposals"]
        return Instances(boxes, logits.sigmoid(), logits.argmax(1), episode["margins"])

    def with_rescorer(_: Episode, photo: dict[str, Any]) -> Instances:
        size, count, candidates = (
            torch.tensor(photo["size"]).float(),
            len(photo["objects"]),
            photo["candidates"],
        )
        found = merged(rescored(candidates, weights, size, _SETTINGS), count, _SETTINGS.dense)
        boxes, logits, labels = snapped(found, candidates, count, size, _SETTINGS.dense)
        return Instances(boxes, logits.sigmoid()[:, None] * one_hot(labels, count), labels)

    few = [episode for episode in episodes if episode["plain"] and 3 <= episode["shots"] <= 10]
    return [
        fmean(figure for one in few for figure in _ap50(one, predict))
        for predict in (head_alone, with_rescorer)
    ]


def _ap50(episode: Episode, predict: Callable[[Episode, dict[str, Any]], Instances]) -> list[float]:
    """Empty if its photos have no object."""
    images, truth, found = [], [], []
    for image_id, photo in enumerate(photo for photo in episode["photos"] if photo["factor"] == 1):
        images.append({"image_id": image_id, "width": photo["size"][0], "height": photo["size"][1]})
        for class_id, objects in enumerate(photo["objects"]):
            truth += [(image_id, class_id, *box, 1.0, False, None) for box in objects.tolist()]
        instances = predict(episode, photo)
        rows, classes, scores = select(instances, _HEAD, 0.001, 1000, False)
        boxes = with_margins(instances.boxes[rows], classes, instances.margins, photo["size"])
        cells = zip(classes.tolist(), scores.tolist(), boxes.tolist(), strict=True)
        found += [(image_id, class_id, score, *box, None) for class_id, score, box in cells]
    if not truth:
        return []
    ids = list(range(len(episode["margins"])))
    scorer = Scorer(pl.DataFrame(images, IMAGES), pl.DataFrame(truth, BOXES, orient="row"), ids, "box", 300)
    return [fmean(scorer.score(pl.LazyFrame(found, DETECTIONS, orient="row"))["AP50"])]
