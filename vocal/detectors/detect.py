"""Running a detector over photos with many classifiers at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from vocal.classifiers.bank import Bank, Classifier
from vocal.datasets.tables import CORNERS, DETECTIONS
from vocal.detectors.protocol import Detector
from vocal.detectors.runs import NAMES, RUNS, DetectionStore
from vocal.support.progress import progress
from vocal.vocabulary import Vocabulary, class_ids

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
    detector: Detector,
    images: Iterable[dict[str, Any]],
    classifiers: Mapping[str, Classifier],
    wanted: list[int],
    limit: int,
    with_masks: Iterable[str] = (),
) -> Iterator[dict[str, pl.DataFrame]]:
    """Yield each classifier's detections of the `wanted` classes, a hundred photos at a time."""
    prepared = {name: detector.prepare(classifier[wanted]) for name, classifier in classifiers.items()}
    masked, ids = set(with_masks), torch.tensor(wanted)
    found: dict[str, list[pl.DataFrame]] = {}
    for count, image in enumerate(images, start=1):
        regions = detector.regions(image)
        for name, classifier in prepared.items():
            scores = regions.scores(classifier)
            rows, classes = select_detections(regions.boxes, scores, detector.score_floor, limit)
            columns = {
                "image_id": [image["image_id"]] * len(rows),
                "class_id": ids[classes.cpu()].numpy(),
                "score": scores[rows, classes].cpu().numpy(),
                **dict(zip(CORNERS, regions.boxes[rows].T.cpu().numpy(), strict=True)),
                "mask": (regions.masks(rows) if name in masked else None) or [None] * len(rows),
            }
            found.setdefault(name, []).append(pl.DataFrame(columns, schema=DETECTIONS))
        if count % _PHOTOS_PER_TABLE == 0:
            yield {name: pl.concat(tables) for name, tables in found.items()}
            found = {}
    if found:
        yield {name: pl.concat(tables) for name, tables in found.items()}


def detect_all(
    detector: Detector,
    images: pl.DataFrame,
    vocabulary: Vocabulary,
    banks: Mapping[str, Bank],
    names: Sequence[str],
    limit: int,
    store: DetectionStore,
    shard: tuple[int, int] = (0, 1),
) -> None:
    """Store the detections of each named classifier in each wording's bank, with one pass over the photos.

    A photo is searched for its own dataset's classes. `shard` is this process's rank and their number.
    """
    rows, classifiers = [], dict[str, Classifier]()
    for wording, bank in banks.items():
        bank.require_encoder(detector.encoder)
        for name in names:
            classifier = bank.classifiers[name]
            twins = (folder for folder, other in classifiers.items() if other.equals(classifier))
            folder = next(twins, f"{name}-{wording}")
            classifiers[folder] = classifier
            rows.append((name, wording, folder))
    with_masks = [folder for _, wording, folder in rows if wording == NAMES]
    rank, processes = shard
    for dataset in images["dataset"].unique(maintain_order=True):
        photos = images.filter(dataset=dataset).gather_every(processes, offset=rank)
        shown = progress(photos.iter_rows(named=True), f"Detecting in {dataset}", len(photos))
        parts = detect(
            detector, shown, classifiers, class_ids(vocabulary, dataset=dataset), limit, with_masks
        )
        for index, tables in enumerate(parts):
            store.write_part(f"{dataset}-{rank:03d}-{index:05d}", tables)
    if rank == 0:
        store.write_runs(pl.DataFrame(rows, schema=RUNS, orient="row"))
