"""Every run of an experiment, in one pass over the scored photos."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import polars as pl

from vocal.bank.bank import Bank, Classifier
from vocal.classes import Vocabulary, class_ids
from vocal.detectors.detect import detect
from vocal.detectors.protocol import Engine
from vocal.detectors.runs import RELEASED, RUNS, DetectionStore
from vocal.language.synonyms import HELD_OUT, NAMES
from vocal.params import DetectParams
from vocal.support.progress import progress

_LVIS_CLASSES = 1203
_LVIS_FIRST = (_LVIS_CLASSES, 22_047)  # Detic's larger vocabulary goes on with ImageNet-21k's classes
_TESTED_ON_HELD_OUT = ("multimodal", "text", "name")


def detect_all(
    engine: Engine,
    stored: Mapping[int, Any],
    images: pl.DataFrame,
    vocabulary: Vocabulary,
    banks: Mapping[str, Bank],
    params: DetectParams,
    store: DetectionStore,
    shard: tuple[int, int] = (0, 1),
) -> None:
    """Store the detections of each named classifier in each wording's bank.

    A photo is searched for its own dataset's classes. `shard` is this process's rank and their number.
    """
    for bank in banks.values():
        engine.require(bank)
    names, limit = list(dict.fromkeys(params.classifiers)), params.max_detections
    runs, (rank, processes) = [], shard
    for dataset in images["dataset"].unique(maintain_order=True):
        ids = class_ids(vocabulary, dataset=dataset)
        wanted = {
            (name, wording): bank.classifiers[name][ids]
            for wording, bank in banks.items()
            for name in _meaningful(names, bank, ids)
            if name in _TESTED_ON_HELD_OUT or not wording.startswith(HELD_OUT)
        }
        released = engine.released_classifier
        if released and len(released.text) in _LVIS_FIRST and (dataset, len(ids)) == ("lvis", _LVIS_CLASSES):
            wanted[RELEASED, NAMES] = released[list(range(_LVIS_CLASSES))]
        masks = engine.has_masks and dataset == vocabulary[0].dataset  # transfer is scored by boxes
        distinct: dict[str, Classifier] = {}
        masked = set()
        for (name, wording), classifier in wanted.items():
            twins = (folder for folder, other in distinct.items() if other.equals(classifier))
            folder = next(twins, f"{quote(dataset, safe='').replace('.', '_')}/{name}-{wording}")
            distinct[folder] = classifier
            if with_masks := masks and wording == NAMES:
                masked.add(folder)
            runs.append((dataset, name, wording, folder, with_masks))
        photos = images.filter(dataset=dataset).gather_every(processes, offset=rank)
        rows = photos.iter_rows(named=True)
        shown = rows if rank else progress(rows, f"Detecting in {dataset}", len(photos))
        for index, tables in enumerate(
            detect(engine, shown, distinct, ids, limit, masked, stored, params.all_labels)
        ):
            store.write_part(f"{rank:03d}-{index:05d}", tables)
    if rank == 0:
        store.write_runs(pl.DataFrame(runs, schema=RUNS, orient="row"))


def _meaningful(names: Sequence[str], bank: Bank, ids: list[int]) -> list[str]:
    """Without examples, a classifier that uses them would only be the text one under another name."""
    shown = bank.classifiers["vision_mean"].vision.any(1)
    empty = [] if shown[ids].any() else ["vision", "vision_mean"]
    empty += [] if shown.any() else ["multimodal", "vision_mean_text"]
    return [name for name in names if name not in empty]
