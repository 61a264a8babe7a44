"""Scoring every run."""

import polars as pl

from vocal.classes import Vocabulary, class_ids
from vocal.detectors.runs import DetectionStore
from vocal.evaluation.average_precision import CLASS_AP, Scorer, Shape
from vocal.evaluation.bootstrap import RESAMPLED, photo_counts, resampled_ap50
from vocal.evaluation.examples import without_example_matches
from vocal.language.synonyms import NAMES
from vocal.support.progress import progress

_LABELS = pl.Schema(dict.fromkeys(["classifier", "wording", "shape"], pl.String))


def evaluate(
    store: DetectionStore,
    vocabulary: Vocabulary,
    images: pl.DataFrame,
    boxes: pl.DataFrame,
    examples: pl.DataFrame,
) -> pl.DataFrame:
    """AP by classifier, wording, shape and class. Masks are scored where both sides have them."""
    tables = [pl.DataFrame(schema=_LABELS | CLASS_AP)]
    for (dataset,), runs in store.runs().group_by("dataset", maintain_order=True):
        photos = images.filter("scored", dataset=dataset)
        truth = boxes.join(photos, on="image_id", how="semi", maintain_order="left")
        own_examples = examples.join(photos, on="image_id", how="semi")
        shapes: dict[Shape, pl.DataFrame] = {"box": runs}
        if runs["masks"].any() and truth["segmentation"].is_not_null().any():
            shapes["mask"] = runs.filter("masks")
        for shape, wanted in shapes.items():
            scorer = Scorer(photos, truth, class_ids(vocabulary, dataset=str(dataset)), shape)
            groups = list(wanted.group_by("folder", maintain_order=True))
            for (folder,), twins in progress(groups, f"Scoring {dataset} ({shape})"):
                scores = scorer.score(without_example_matches(store.scan(str(folder)), own_examples))
                labels = twins.select("classifier", "wording", shape=pl.lit(shape))
                tables.append(labels.join(scores, how="cross", maintain_order="left_right"))
    return pl.concat(tables)


def resample(
    store: DetectionStore, images: pl.DataFrame, boxes: pl.DataFrame, examples: pl.DataFrame
) -> pl.DataFrame:
    """A `RESAMPLED` table: each classifier's box AP50 under the names, in each draw of the photos."""
    rows = []
    for (dataset,), runs in store.runs().filter(wording=NAMES).group_by("dataset", maintain_order=True):
        photos = images.filter("scored", dataset=dataset)
        truth, own_examples = (table.join(photos, on="image_id", how="semi") for table in (boxes, examples))
        counts = photo_counts(len(photos))
        for classifier, folder in progress(runs["classifier", "folder"].rows(), f"Resampling {dataset}"):
            detections = without_example_matches(store.scan(folder), own_examples).collect()
            rows.append((dataset, classifier, resampled_ap50(detections, photos, truth, counts).tolist()))
    return pl.DataFrame(rows, RESAMPLED, orient="row")
