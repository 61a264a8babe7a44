"""Running a detector over photos with many classifiers at once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from vocal.bank.bank import Classifier
from vocal.detectors.protocol import Engine, Hints
from vocal.formats.datasets.tables import CORNERS, DETECTIONS, photo_of

_NMS_IOU = 0.5
_PHOTOS_PER_TABLE = 100


def select_detections(boxes: Tensor, scores: Tensor, floor: float, limit: int) -> tuple[Tensor, Tensor]:
    """Boxes (N, 4) and scores (N, C) -> the rows and classes of the best `limit` after NMS by class."""
    flat = scores.flatten()
    available = int((flat > floor).sum())
    # A box is suppressed only by better ones, so NMS on the best few is exact once enough survive.
    count = 4 * limit
    while True:
        best = flat.topk(min(count, available)).indices
        rows, classes = best // scores.shape[1], best % scores.shape[1]
        kept = batched_nms(boxes[rows], flat[best], classes, _NMS_IOU)[:limit]
        if len(kept) == limit or count >= available:
            return rows[kept], classes[kept]
        count *= 4


@torch.no_grad()
def detect(
    engine: Engine,
    images: Iterable[dict[str, Any]],
    classifiers: Mapping[str, Classifier],
    class_ids: list[int],
    limit: int,
    with_masks: Iterable[str] = (),
    stored: Mapping[int, Any] | None = None,
) -> Iterator[dict[str, pl.DataFrame]]:
    """Yield each classifier's detections, a hundred photos at a time. Its rows are `class_ids`.

    `stored` holds earlier results of `engine.look`, by image id.
    """
    prepared = {name: engine.prepare(classifier) for name, classifier in classifiers.items()}
    masked, ids = set(with_masks), torch.tensor(class_ids)
    found: dict[str, list[pl.DataFrame]] = {}
    for count, image in enumerate(images, start=1):
        regions = engine.regions(
            stored[image["image_id"]] if stored else engine.look(photo_of(image), Hints())
        )
        for name, classifier in prepared.items():
            scores = regions.scores(classifier)
            rows, classes = select_detections(regions.boxes, scores, engine.score_floor, limit)
            columns = {
                "image_id": [image["image_id"]] * len(rows),
                "class_id": ids[classes.cpu()].numpy(),
                "score": scores[rows, classes].cpu().numpy(),
                **dict(zip(CORNERS, regions.boxes[rows].T.cpu().numpy(), strict=True)),
                "mask": regions.masks(rows) if name in masked else [None] * len(rows),
            }
            found.setdefault(name, []).append(pl.DataFrame(columns, schema=DETECTIONS))
        if count % _PHOTOS_PER_TABLE == 0:
            yield {name: pl.concat(tables) for name, tables in found.items()}
            found = {}
    if found:
        yield {name: pl.concat(tables) for name, tables in found.items()}
