"""Our AP against pycocotools and the `lvis` API."""

import copy
import json
import sys
import types

import numpy as np
import polars as pl
import pytest
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests import scenes
from vocal.evaluation.average_precision import Scorer
from vocal.evaluation.examples import without_example_matches
from vocal.formats.datasets.coco_classes import coco_class
from vocal.formats.datasets.coco_format import Part, in_folder, read_coco_format
from vocal.formats.datasets.lvis import lvis_class, lvis_part
from vocal.formats.datasets.tables import BOXES, DETECTIONS
from vocal.report.metrics import accuracy_metrics, with_classes

IOU_TYPES = {"box": "bbox", "mask": "segm"}


def noisy_results(content, seed, clutter):
    """Shifted copies of the truth, some under a wrong class, and `clutter` random boxes a photo."""
    rng, results = np.random.default_rng(seed), []
    classes = sorted({box["category_id"] for box in content["annotations"]})
    for image in content["images"]:
        size = np.array([image["width"], image["height"]])
        guesses = [(rng.choice(classes), [*rng.random(2) * size / 2, *size / 4]) for _ in range(clutter)]
        for box in 2 * [box for box in content["annotations"] if box["image_id"] == image["id"]]:
            moved = box["bbox"] + rng.normal(0, 0.08, 4) * (2 * box["bbox"][2:])
            guesses.append((box["category_id"] if rng.random() < 0.7 else rng.choice(classes), moved))
        for category, bbox in guesses:
            x, y, w, h = (round(4 * float(value)) / 4 for value in bbox)  # exact in float32
            outline = [[x, y, x + w, y, x + w, y + h, x, y + h]]
            mask = run_lengths.frPyObjects(outline, image["height"], image["width"])[0]
            result = {"image_id": image["id"], "category_id": int(category), "bbox": [x, y, w, h]}
            mask["counts"] = mask["counts"].decode()
            results.append(result | {"score": int(rng.integers(1, 256)) / 256, "segmentation": mask})
    return [result for result in results if min(result["bbox"][2:]) > 1]


def our_figures(dataset, content, results, shape):
    image_of = dict(dataset.images.select("source_id", "image_id").iter_rows())
    class_of = {id_: index for index, id_ in enumerate(sorted(c["id"] for c in content["categories"]))}
    rows = []
    for result in results:
        x, y, w, h = result["bbox"]
        ids = image_of[result["image_id"]], class_of[result["category_id"]]
        rows.append((*ids, result["score"], x, y, x + w, y + h, result["segmentation"]["counts"]))
    scorer = Scorer(dataset.images, dataset.boxes, list(class_of.values()), shape)
    table = scorer.score(pl.LazyFrame(rows, schema=DETECTIONS, orient="row"))
    table = table.with_columns(classifier=pl.lit("text"), wording=pl.lit("names"), shape=pl.lit("box"))
    table = with_classes(table, dataset.vocabulary, {"names": [entry.name for entry in dataset.vocabulary]})
    metrics = accuracy_metrics(table, dataset.vocabulary, ["text"])
    return metrics[dataset.vocabulary[0].dataset]["text"]


def read_coco(path, folder):
    part = Part(path, in_folder(folder), train=False, scored=True)
    return read_coco_format([part], lambda category: coco_class("coco", category))


def check_against_pycocotools(path, folder, shape, seed, clutter):
    content = json.loads(path.read_text())
    results, truth = noisy_results(content, seed, clutter), COCO(path)
    truth.dataset.setdefault("info", {})
    reference = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), IOU_TYPES[shape])
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    ours = our_figures(read_coco(path, folder), content, results, shape)
    assert reference.stats[1] > 0.004
    assert [ours["AP"], ours["AP50"], ours["AP75"]] == pytest.approx(100 * reference.stats[:3], abs=0.0051)


def check_against_lvis(path, coco_folder, shape, seed, clutter, monkeypatch):
    monkeypatch.setattr(np, "float", float, raising=False)  # lvis 0.5.3 predates its removal
    monkeypatch.setitem(sys.modules, "cv2", types.ModuleType("cv2"))  # only its drawing needs OpenCV
    from lvis import LVIS, LVISEval

    content = json.loads(path.read_text())
    results = noisy_results(content, seed, clutter)
    reference = LVISEval(LVIS(str(path)), copy.deepcopy(results), IOU_TYPES[shape])
    reference.run()
    ours = our_figures(
        read_coco_format([lvis_part(path, coco_folder, False)], lvis_class), content, results, shape
    )
    assert reference.results["AP50"] > 0.01
    for key in ("AP", "AP50", "AP75", "APr", "APc", "APf"):
        wanted = reference.results[key]
        assert ours[key] == (None if wanted == -1 else pytest.approx(100 * wanted, abs=0.0051)), key


@pytest.mark.parametrize("shape", IOU_TYPES)
@pytest.mark.parametrize(("seed", "clutter"), [(0, 0), (1, 5), (2, 700)])
def test_agrees_with_pycocotools(tmp_path, shape, seed, clutter):
    content = scenes.scenes(tmp_path, range(1, 5 if clutter > 100 else 30))
    for box in content["annotations"][::7]:
        box["iscrowd"] = 1
    scenes.write_json(tmp_path / "instances.json", content)
    check_against_pycocotools(tmp_path / "instances.json", tmp_path, shape, seed, clutter)


@pytest.mark.parametrize("shape", IOU_TYPES)
def test_agrees_with_pycocotools_on_real_annotations(shared, shape):
    root = shared / "data/coco-mini"
    check_against_pycocotools(root / "annotations/instances_val.json", root / "val", shape, 0, 3)


@pytest.mark.parametrize("shape", IOU_TYPES)
@pytest.mark.parametrize(("seed", "clutter"), [(0, 0), (1, 8), (2, 320)])
def test_agrees_with_the_lvis_api(tmp_path, monkeypatch, shape, seed, clutter):
    path = scenes.lvis(tmp_path) / "lvis/lvis_v1_train.json"
    check_against_lvis(path, tmp_path / "coco", shape, seed, clutter, monkeypatch)


@pytest.mark.parametrize("shape", IOU_TYPES)
def test_agrees_with_the_lvis_api_on_real_annotations(shared, monkeypatch, shape):
    root = shared / "data/lvis"
    check_against_lvis(root / "lvis_v0.5_val_31.json", root, shape, 0, 290, monkeypatch)


@pytest.mark.parametrize("shape", IOU_TYPES)
def test_no_detections_score_zero_and_no_classes_score_null(tmp_path, shape):
    content = scenes.scenes(tmp_path, [1])  # a bench and a horse, both base
    scenes.write_json(tmp_path / "instances.json", content)
    figures = our_figures(read_coco(tmp_path / "instances.json", tmp_path), content, [], shape)
    assert (figures["AP50_base"], figures["AP50_novel"], figures["synonyms"]["mean"]) == (0, None, None)


def test_only_detections_that_match_an_example_of_their_class_are_removed():
    examples = pl.DataFrame([(0, 1, 0, 0, 10, 10, 100, False, None)], schema=BOXES, orient="row")
    matching = [(0, 1, 0.9, 0, 0, 10, 10, None), (0, 1, 0.8, 0, 0, 10, 20, None)]
    others = [
        (0, 1, 0.7, 0, 0, 10, 21, None),
        (0, 2, 0.6, 0, 0, 10, 10, None),
        (1, 1, 0.5, 0, 0, 10, 10, None),
    ]
    found = without_example_matches(
        pl.LazyFrame(matching + others, schema=DETECTIONS, orient="row"), examples
    )
    assert found.collect()["score"].to_list() == pytest.approx([0.7, 0.6, 0.5])
