"""Running a detector over photos with many classifiers at once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl
import torch

from vocal.bank.bank import Classifier
from vocal.detectors.protocol import Engine, Hints
from vocal.detectors.selection import select
from vocal.formats.datasets.tables import CORNERS, DETECTIONS, photo_of

_PHOTOS_PER_TABLE = 100


@torch.no_grad()
def detect(
    engine: Engine,
    images: Iterable[dict[str, Any]],
    classifiers: Mapping[str, Classifier],
    class_ids: list[int],
    limit: int,
    with_masks: Iterable[str] = (),
    stored: Mapping[int, Any] | None = None,
    all_labels: bool = False,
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
            rows, classes = select(
                engine, classifier, regions.boxes, scores, engine.score_floor, limit, all_labels
            )
            boxes = engine.refined(
                regions.boxes[rows], classes, classifier, (image["width"], image["height"])
            )
            columns = {
                "image_id": [image["image_id"]] * len(rows),
                "class_id": ids[classes.cpu()].numpy(),
                "score": scores[rows, classes].cpu().numpy(),
                **dict(zip(CORNERS, boxes.T.cpu().numpy(), strict=True)),
                "mask": regions.masks(rows) if name in masked else [None] * len(rows),
            }
            found.setdefault(name, []).append(pl.DataFrame(columns, schema=DETECTIONS))
        if count % _PHOTOS_PER_TABLE == 0:
            yield {name: pl.concat(tables) for name, tables in found.items()}
            found = {}
    if found:
        yield {name: pl.concat(tables) for name, tables in found.items()}
