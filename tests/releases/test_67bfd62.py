"""The files that the second release wrote open whole, and its banks give the detections that they gave."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

import vocal
from tests.projects import ROOT
from tests.releases.running import command, flat, force_float32, rows
from tests.releases.teach_client import teaching
from tests.releases.test_c64dfe8 import assert_same, coco_rows

RELEASES = ROOT / "tests/releases"
TINY, REAL = RELEASES / "67bfd62/tiny", RELEASES / "67bfd62/real"
ON_OWL = "--checkpoint", "owl/detector.pt"
TRAINED = "--bank", "owl/bank.pt", *ON_OWL


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def files_in(folder):
    """Without the hidden ones, which are VOCAL's own records."""
    return {path.relative_to(folder) for path in Path(folder).rglob("[!.]*") if path.is_file()}


def enter_copy(tiny, tmp_path, monkeypatch):
    """Beside the networks that the stored files name by relative paths."""
    monkeypatch.chdir(shutil.copytree(tiny, tmp_path / "tiny"))
    for name in ("networks/detr", "dataset"):
        shutil.copytree(RELEASES / "c64dfe8/tiny" / name, name)
    for name in ("networks", "photos"):
        shutil.copytree(RELEASES / "version2" / name, name, dirs_exist_ok=True)
    force_float32(monkeypatch)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    enter_copy(TINY, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    "case",
    read_json(TINY / "detections.json"),
    ids=lambda case: case["detector"]["bank"] + " with all labels" * case["call"]["all_labels"],
)
def test_a_bank_gives_its_detections_also_after_it_is_saved_again(stored, case):
    for _ in range(2):
        detector = vocal.Detector(**case["detector"])
        assert detector.names == case["names"]
        assert_same(rows(detector.detect(**case["call"])), case["found"], rel=0.01)
        detector.save(case["detector"]["bank"])


def assert_real_bank_gives_its_detections(real, tmp_path):
    """Also saved again. In a new process, as detectors share networks and these must be in float32."""
    script = """
import json, sys, pytest, vocal
from tests.releases.running import force_float32, rows
force_float32(pytest.MonkeyPatch())
(stored := vocal.Detector(bank="bank.pt")).save(sys.argv[1])
detectors, cases = (stored, vocal.Detector(bank=sys.argv[1])), json.load(open("detections.json"))
print(json.dumps([rows(detector.detect(**case["call"])) for detector in detectors for case in cases]))
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "bank.pt"], cwd=real, env=environment
    )
    for found, case in zip(json.loads(printed), 2 * read_json(real / "detections.json"), strict=True):
        assert_same(found, case["found"], rel=0.01, pixels=0.1)


def test_a_bank_of_the_default_networks_gives_its_detections(tmp_path):
    assert_real_bank_gives_its_detections(REAL, tmp_path)


@pytest.mark.parametrize("project", ["album-taught", "from-bank"])
def test_a_teach_project_has_its_answers_and_history_and_exports_again(stored, project):
    """Its detector is fitted anew, so the suggestions may be others."""
    expected = read_json("answers.json")[project]
    with teaching("album", "--project", project, *ON_OWL) as page:
        assert page.answers() == expected
        page("POST", "history/redo")
        assert page.answers()["photos"]["2.png"] != expected["photos"]["2.png"]
        page("POST", "history/undo")
        assert page.answers() == expected
        page.wait_until_idle()
        exported = {form: page("POST", f"export/{form}") for form in ("bank", "coco", "yolo")}
    confirmed = sum(entry["yes"] for entry in expected["classes"])
    assert exported["coco"]["confirmed"] == exported["yolo"]["confirmed"] == confirmed
    detector = vocal.Detector(bank=f"{project}/bank.pt", checkpoint=ON_OWL[1])
    assert detector.names == [entry["name"] for entry in expected["classes"]]


def test_an_output_folder_is_known_by_its_record_and_gets_the_same_results(stored):
    command("detect", "album", "clip.mp4", *TRAINED, "--threshold", "0.1", "--out", "found")
    assert files_in("found") >= files_in(TINY / "found")
    found = coco_rows("found/detections.json")
    for photo, expected in coco_rows(TINY / "found/detections.json").items():
        assert_same(found[photo], expected, rel=0.01)


def test_a_recorded_yolo_export_gives_way_to_a_new_run(stored):
    label = Path("found-yolo/labels/1.txt")
    before = len(label.read_text().splitlines())
    command("detect", "album", *TRAINED, "--threshold", "0", "--format", "yolo", "--out", "found-yolo")
    assert len(label.read_text().splitlines()) > before


def test_a_recorded_file_that_was_edited_is_not_lost(stored):
    Path("found-yolo/labels/1.txt").write_text(edited := "0 0.5 0.5 0.125 0.125\n")
    command("detect", "album/2.png", *TRAINED, "--format", "yolo", "--out", "found-yolo")
    assert edited in [path.read_text() for path in Path().rglob("1.txt")]


def test_an_evaluation_keeps_its_keys_and_figures(stored):
    command("evaluate", "dataset", *TRAINED)
    new, old = (flat(read_json(folder / "evaluation/evaluation.json")) for folder in (Path(), TINY))
    del old["version"]
    assert new["doubts"] == old.pop("doubts")
    assert {key: new[key] for key in old} == pytest.approx(old, abs=0.1)


def test_an_onnx_model_is_replaced_by_one_that_is_used_in_the_same_way(stored):
    command("export", *TRAINED, "--size", "96x72")
    old, new = (onnxruntime.InferenceSession(folder / "model.onnx") for folder in (TINY, Path()))
    old_facts, new_facts = (session.get_modelmeta().custom_metadata_map for session in (old, new))
    for key in ("names", "threshold", "usual_size"):
        assert json.loads(new_facts[key]) == json.loads(old_facts[key])
    image = np.asarray(Image.open("album/1.png").convert("RGB"))
    best_boxes, best_scores, best_labels = (
        torch.tensor(part[:3]) for part in read_json("model_outputs.json")
    )
    for session in (old, new):
        boxes, scores, labels = map(torch.tensor, session.run(None, {"image": image}))
        overlaps, matches = box_iou(best_boxes, boxes).max(1)
        assert overlaps.min() > 0.9  # another way of resizing moves the pixels a little
        assert labels[matches].tolist() == best_labels.tolist()
        torch.testing.assert_close(scores[matches], best_scores, rtol=0.1, atol=0.01)
