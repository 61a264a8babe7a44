"""The files that the first release wrote, and the calls that it documents, give what they gave then."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

import vocal
from tests.projects import ROOT
from tests.releases.running import command, force_float32, read_yaml, rows, train
from vocal.bank.aggregator import Aggregator
from vocal.bank.bank import Bank

RELEASE = ROOT / "tests/releases/c64dfe8"
CASES = json.loads((RELEASE / "tiny/detections.json").read_text())
REAL = json.loads((RELEASE / "real/detections.json").read_text())
BUILT = CASES["built bank"]
CHECKPOINT = "--checkpoint", "pipeline/detector.pt"
GIVEN = "--classes", "washer", "--examples", "examples", "--vocabulary", "vocabulary.yaml"
FLOOR = 1e-4  # below it, scores are too close together for their order to hold on every processor


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """In a copy, because the stored files name their networks by relative paths."""
    monkeypatch.chdir(shutil.copytree(RELEASE / "tiny", tmp_path / "tiny"))
    force_float32(monkeypatch)


def assert_same(found, expected, rel=1e-3, pixels=0.02):
    """In any order, since scores may tie."""

    def unmatched(these, those):
        names, numbers = (
            np.array([row[0] for row in those]),
            np.array([row[1:] for row in those]).reshape(-1, 5),
        )

        def has_match(name, score, *box):
            near = abs(numbers - [score, *box]) <= [1e-5 + rel * score, *[pixels] * 4]
            return (names[near.all(1)] == name).any()

        return [row for row in these if row[1] > FLOOR and not has_match(*row)]

    assert any(row[1] > FLOOR for row in expected)
    assert {"lost": unmatched(expected, found), "new": unmatched(found, expected)} == {"lost": [], "new": []}


def above(threshold, photo):
    return [row for row in BUILT["found"][photo] if row[1] > threshold]


def coco_rows(path):
    content = json.loads(Path(path).read_text())
    names = {category["id"]: category["name"] for category in content["categories"]}
    photos = {image["id"]: image["file_name"] for image in content["images"]}
    found = {photo: [] for photo in photos.values()}
    for box in content["annotations"]:
        x, y, w, h = box["bbox"]
        found[photos[box["image_id"]]].append([names[box["category_id"]], box["score"], x, y, x + w, y + h])
    return found


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_call_gives_the_releases_detections(tiny, case):
    detector = vocal.Detector(**case["call"])
    assert detector.names == case["names"]
    for photo, expected in case["found"].items():
        found = rows(detector.detect(f"photos/{photo}", threshold=0))
        assert_same(found, expected)
        assert [row[1] for row in found] == sorted((row[1] for row in found), reverse=True)
        assert len(detector.detect(f"photos/{photo}")) == case["above_default"][photo]


def test_a_bank_of_the_default_networks_needs_no_checkpoint():
    """In this processor's own precision, so only the confident detections count."""
    detector = vocal.Detector(bank=RELEASE / "real/bank.pt")
    assert detector.names == REAL["names"]
    found, expected = rows(detector.detect(RELEASE / "real/street.png")), REAL["found"]
    # The least overlap, and how far the score may move. A template's window moves in steps of an eighth of
    # its side. DETR doubts the drawn clock: the release itself gives it 0.32 in float32 and 0.55 in int8.
    slack = {"stop sign": (0.9, 0.1), "mark": (0.6, 0.1), "clock": (0.9, 0.4)}
    for these, those in ((expected, found), (found, expected)):
        for name, score, *box in (row for row in these if row[1] > 0.25):
            overlap, change = slack[name]
            assert any(
                box_iou(torch.tensor([box]), torch.tensor([other[2:]])) >= overlap
                for other in those
                if other[0] == name and abs(other[1] - score) <= change
            ), (name, score, box, those)


def test_in_float32_that_bank_gives_its_faint_detections_too():
    """This holds the shipped calibration and box head. In a new process, as detectors share networks."""
    script = """
import json, pytest, vocal
from tests.releases.running import force_float32, rows
force_float32(pytest.MonkeyPatch())
print(json.dumps(rows(vocal.Detector(bank="bank.pt").detect("street.png", 0.035))))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=RELEASE / "real", env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert_same(json.loads(printed), [row for row in REAL["found"] if row[1] > 0.035], rel=0.01, pixels=0.1)


def test_the_aggregator_gives_the_releases_vectors(tiny):
    recorded = {key: torch.tensor(v) for key, v in json.loads(Path("aggregated.json").read_text()).items()}
    vectors = Aggregator.load(Path("pipeline/aggregator.pt"))(recorded["examples"], recorded["mask"])
    torch.testing.assert_close(vectors, recorded["vectors"], rtol=0, atol=1e-5)


def test_the_releases_params_train_the_same_bank_and_detector(tiny):
    """So its keys mean what they meant, and the default of a newer key changes nothing for them."""
    shutil.copy("pipeline/params.yaml", ".")
    train(ROOT / "dvc.yaml")
    new, old = Bank.load(Path("data/bank.pt")), Bank.load(Path("pipeline/bank.pt"))
    for name, classifier in old.classifiers.items():
        torch.testing.assert_close(new.classifiers[name].weights, classifier.weights, rtol=0, atol=1e-4)
    found = vocal.Detector(bank="data/bank.pt", checkpoint="data/detector.pt").detect("photos/desk.png", 0)
    assert_same(rows(found), CASES["pipeline's bank"]["found"]["desk.png"], rel=0.01)


def test_the_library_takes_any_photo_saves_draws_and_raises(tiny):
    vocal.Detector(**BUILT["call"]).save("again.pt")
    detector = vocal.Detector(bank="again.pt", checkpoint="pipeline/detector.pt")
    photo = Image.open("photos/desk.png").convert("RGB")
    for source in (Path("photos/desk.png"), photo, np.array(photo)):
        found = detector.detect(source, 0.5)
        assert_same(rows(found), above(0.5, "desk.png"))
    assert found[0] == vocal.Detection(found[0].name, found[0].score, found[0].box)
    drawn = vocal.draw("photos/desk.png", found)
    assert drawn.size == photo.size
    assert drawn.tobytes() != photo.tobytes()
    with pytest.raises(vocal.VocalError, match="encoder"):
        vocal.Detector(bank=RELEASE / "real/bank.pt", checkpoint="pipeline/detector.pt")


@pytest.mark.parametrize("classes", [GIVEN, ("--bank", "built.pt")], ids=["given", "bank"])
def test_detect_writes_coco_and_drawings_by_default(tiny, classes):
    command("detect", "photos", *classes, *CHECKPOINT)
    found = coco_rows("detections/detections.json")
    for photo in BUILT["found"]:
        assert_same(found[photo], above(0.075, photo))
    assert {path.name for path in Path("detections/drawn").iterdir()} == {"desk.png.jpg", "shelf.png.jpg"}
    assert any(Path(os.environ["VOCAL_CACHE"]).iterdir())


@pytest.mark.parametrize(("out", "path"), [((), "bank.pt"), (("--out", "mine.pt"), "mine.pt")])
def test_build_stores_a_bank_that_gives_the_same(tiny, out, path):
    command("build", *GIVEN, *CHECKPOINT, *out)
    command("detect", "photos/desk.png", "--bank", path, *CHECKPOINT, "--format", "coco", "--threshold", "0")
    assert_same(coco_rows("detections/detections.json")["desk.png"], BUILT["found"]["desk.png"])


def export(form):
    options = "--threshold", "0.5", "--format", form, "--out", "found"
    command("detect", "photos", "--bank", "built.pt", *CHECKPOINT, *options)


def test_the_parquet_export_keeps_its_columns(tiny):
    export("parquet")
    table = pl.read_parquet("found/detections.parquet").filter(file_name="desk.png", width=96, height=72)
    assert_same(table["name", "score", "x1", "y1", "x2", "y2"].rows(), above(0.5, "desk.png"))


def test_the_yolo_export_keeps_its_labels(tiny):
    export("yolo")
    names, found = read_yaml("found/data.yaml")["names"], []
    for index, x, y, w, h in np.loadtxt("found/labels/desk.txt") * [1, 96, 72, 96, 72]:
        found.append([names[int(index)], 1, x - w / 2, y - h / 2, x + w / 2, y + h / 2])
    assert_same(found, [[name, 1, *box] for name, _, *box in above(0.5, "desk.png")])
