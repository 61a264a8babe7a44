"""Box AP on generated detections of LVIS's size, beside the `lvis` API. Neither side's reading is timed."""

import json
import resource
import sys
import tempfile
import time
import types
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import typer

from benchmarks import generated_lvis
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.coco_format import read_coco_format
from vocal.formats.datasets.lvis import lvis_class, lvis_part

_CLASS_GROUPS = 4  # with all classes at once, the `lvis` API needs more than 21 GB


def reference(annotations: Path, detections: pl.DataFrame) -> tuple[float, float]:
    """AP in percent, and the seconds that the `lvis` API took."""
    sys.modules.setdefault("cv2", types.ModuleType("cv2"))  # only its drawing needs OpenCV
    from lvis import LVIS, LVISEval, LVISResults

    content = json.loads(annotations.read_text())
    for number, box in enumerate(content["annotations"], start=1):
        box |= {"id": number, "area": box["bbox"][2] * box["bbox"][3], "segmentation": []}
    annotations.write_text(json.dumps(content))
    truth = LVIS(str(annotations))
    x1, y1, x2, y2 = (pl.col(name).cast(pl.Float64) for name in ("x1", "y1", "x2", "y2"))
    results = detections.select(
        "score", image_id="source_id", category_id="class_id", bbox=pl.concat_list(x1, y1, x2 - x1, y2 - y1)
    ).to_dicts()
    started = time.perf_counter()
    with mock.patch.object(np, "float", float, create=True):  # lvis 0.5.3 predates its removal
        found, precisions = LVISResults(truth, results), []
        for classes in np.array_split(sorted(truth.get_cat_ids()), _CLASS_GROUPS):
            evaluation = LVISEval(truth, found, "bbox")
            evaluation.params.cat_ids = classes.tolist()
            evaluation.evaluate()
            evaluation.accumulate()
            precisions.append(evaluation.eval["precision"][..., 0].flatten())  # of all areas
    precision = np.concatenate(precisions)
    return 100 * precision[precision > -1].mean(), time.perf_counter() - started


def main(photos: int = 20_000, peer: bool = True) -> None:
    with tempfile.TemporaryDirectory() as folder:
        generated_lvis.write_dataset(Path(folder), training_photos=0, scored_photos=photos)
        annotations = Path(folder, "lvis/lvis_v1_val.json")
        dataset = read_coco_format([lvis_part(annotations, Path(folder, "coco"), False)], lvis_class)
        detections = pl.concat(part.drop("mask") for part in generated_lvis.detections(dataset.boxes))
        started = time.perf_counter()
        scorer = Scorer(dataset.images, dataset.boxes, list(range(generated_lvis.CLASSES)), "box")
        accuracy = scorer.score(detections.lazy())["AP"].to_numpy().mean()
        ours, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"VOCAL: AP {accuracy:.4f} in {ours:.1f} s and {peak / 2**20:.1f} GB", flush=True)
        if peer:
            located = detections.join(dataset.images.select("image_id", "source_id"), on="image_id")
            accuracy, theirs = reference(annotations, located)
            print(f"lvis: AP {accuracy:.4f} in {theirs:.0f} s, {theirs / ours:.0f} times ours")


if __name__ == "__main__":
    typer.run(main)
