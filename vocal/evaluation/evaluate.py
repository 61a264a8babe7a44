"""Scoring every run on every dataset."""

import polars as pl

from vocal.detectors.runs import NAMES, DetectionStore
from vocal.evaluation.average_precision import Scorer, Shape
from vocal.evaluation.examples import without_example_matches
from vocal.support.progress import progress
from vocal.vocabulary import Vocabulary, class_ids


def evaluate(
    store: DetectionStore,
    vocabulary: Vocabulary,
    images: pl.DataFrame,
    boxes: pl.DataFrame,
    examples: pl.DataFrame,
) -> pl.DataFrame:
    """AP by classifier, wording, shape and class, on the scored photos.

    Masks are scored under the names only, where both the detector and the dataset have them.
    """
    runs, tables = store.runs(), []
    named = runs.filter(wording=NAMES)
    has_masks = any(store.scan(named["folder"][0]).head(1).collect()["mask"].is_not_null())
    for (dataset,), photos in images.filter("scored").group_by("dataset", maintain_order=True):
        truth = boxes.join(photos, on="image_id", how="semi", maintain_order="left")
        seen = examples.join(photos, on="image_id", how="semi")
        shapes: dict[Shape, pl.DataFrame] = {"box": runs}
        if has_masks and truth["segmentation"].is_not_null().any():
            shapes["mask"] = named
        for shape, wanted in shapes.items():
            scorer = Scorer(photos, truth, class_ids(vocabulary, dataset=str(dataset)), shape)
            groups = list(wanted.group_by("folder", maintain_order=True))
            for (folder,), twins in progress(groups, f"Scoring {dataset} ({shape})"):
                scores = scorer.score(without_example_matches(store.scan(str(folder)), seen))
                labels = twins.select("classifier", "wording", shape=pl.lit(shape))
                tables.append(labels.join(scores, how="cross", maintain_order="left_right"))
    return pl.concat(tables)
