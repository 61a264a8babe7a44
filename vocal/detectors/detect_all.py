"""Every run of an experiment, in one pass over the scored photos."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import polars as pl
import torch

from vocal.bank.bank import Bank, Classifier
from vocal.classes import Vocabulary, class_ids
from vocal.detectors.model import Model
from vocal.detectors.predictor import Predictor
from vocal.detectors.runs import RELEASED, RUNS, DetectionStore
from vocal.formats.datasets.tables import CORNERS, DETECTIONS, photo_of
from vocal.formats.lazy_photo import Photo
from vocal.language.synonyms import HELD_OUT, NAMES
from vocal.params import EQUAL_WEIGHTS, DetectParams
from vocal.support.progress import progress

_LVIS_CLASSES = 1203
_LVIS_FIRST = (_LVIS_CLASSES, 22_047)  # Detic's larger vocabulary goes on with ImageNet-21k's classes
_PHOTOS_PER_TABLE = 100
_TESTED_ON_HELD_OUT = ("multimodal", "text", "name")


def detect_all(
    model: Model,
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
    names = list(dict.fromkeys(params.classifiers))
    runs, (rank, processes) = [], shard
    for dataset in images["dataset"].unique(maintain_order=True):
        ids = class_ids(vocabulary, dataset=dataset)
        wanted = {
            (name, wording): bank.classifiers[name][ids]
            for wording, bank in banks.items()
            for name in _meaningful(names, bank, ids)
            if name in _TESTED_ON_HELD_OUT or not wording.startswith(HELD_OUT)
        }
        if ("multimodal", NAMES) in wanted and EQUAL_WEIGHTS in banks[NAMES].classifiers:
            wanted[EQUAL_WEIGHTS, NAMES] = banks[NAMES].classifiers[EQUAL_WEIGHTS][ids]
        released = model.info.released_classifier
        if released and len(released.text) in _LVIS_FIRST and (dataset, len(ids)) == ("lvis", _LVIS_CLASSES):
            wanted[RELEASED, NAMES] = released[list(range(_LVIS_CLASSES))]
        masks = model.info.has_masks and dataset == vocabulary[0].dataset  # transfer is scored by boxes
        distinct: dict[str, Classifier] = {}
        predictors = {}
        masked = set()
        for (name, wording), classifier in wanted.items():
            twins = (folder for folder, other in distinct.items() if other.equals(classifier))
            folder = next(twins, f"{quote(dataset, safe='').replace('.', '_')}/{name}-{wording}")
            if folder not in distinct:
                own = replace(
                    banks[wording].only(ids, list(map(str, ids))), classifiers={"multimodal": classifier}
                )
                if not classifier.vision.any():  # words alone know nothing of the examples
                    own = replace(own, overlaps=[])
                distinct[folder], predictors[folder] = classifier, Predictor(model, own, split_long=False)
            if with_masks := masks and wording == NAMES:
                masked.add(folder)
            runs.append((dataset, name, wording, folder, with_masks))
        photos = images.filter(dataset=dataset).gather_every(processes, offset=rank)
        for index, tables in enumerate(detect(predictors, photos, ids, params, masked)):
            store.write_part(f"{rank:03d}-{index:05d}", tables)
    if rank == 0:
        store.write_runs(pl.DataFrame(runs, schema=RUNS, orient="row"))


def detect(
    predictors: Mapping[str, Predictor],
    images: pl.DataFrame,
    class_ids: list[int],
    params: DetectParams,
    with_masks: Container[str] = (),
) -> Iterator[dict[str, pl.DataFrame]]:
    """Each predictor's detections, a hundred photos at a time. They share one plan, and so the features."""
    if not predictors:
        return
    first, rows, ids = next(iter(predictors.values())), images.rows(named=True), torch.tensor(class_ids)
    photos = first.extract((Photo(partial(photo_of, row)) for row in rows), appearance=True)
    found: dict[str, list[pl.DataFrame]] = {}
    for count, extracted in enumerate(progress(photos, "Detecting", len(rows)), start=1):
        for name, predictor in predictors.items():
            floor = predictor.model.info.score_floor
            best = predictor.select(
                extracted, floor, params.all_labels, params.max_detections, name in with_masks
            )
            columns = {
                "image_id": [rows[count - 1]["image_id"]] * len(best.scores),
                "class_id": ids[best.classes].numpy(),
                "score": best.scores.numpy(),
                **dict(zip(CORNERS, best.boxes.T.numpy(), strict=True)),
                "mask": [None] * len(best.scores) if best.masks is None else best.masks,
            }
            found.setdefault(name, []).append(pl.DataFrame(columns, schema=DETECTIONS))
        if count % _PHOTOS_PER_TABLE == 0 or count == len(rows):
            yield {name: pl.concat(tables) for name, tables in found.items()}
            found = {}


def _meaningful(names: Sequence[str], bank: Bank, ids: list[int]) -> list[str]:
    """Without examples, a classifier that uses them would only be the text one under another name."""
    shown = bank.classifiers["vision_mean"].vision.any(1)
    empty = [] if shown[ids].any() else ["vision", "vision_mean"]
    empty += [] if shown.any() else ["multimodal", "vision_mean_text"]
    return [name for name in names if name not in empty]
