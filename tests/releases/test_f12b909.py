"""The files that the third release wrote open whole, and its banks and student give what they gave."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import vocal
from tests.releases.progress_file import key_of, progress_in
from tests.releases.running import command, rows
from tests.releases.teach_client import teaching
from tests.releases.test_67bfd62 import (
    ON_OWL,
    RELEASES,
    assert_real_bank_gives_its_detections,
    enter_copy,
    files_in,
    read_json,
)
from tests.releases.test_c64dfe8 import assert_same, coco_rows

TINY, REAL = RELEASES / "f12b909/tiny", RELEASES / "f12b909/real"
CHECKPOINT, NAMED = ON_OWL[1], ("--bank", "names.pt", *ON_OWL)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    enter_copy(TINY, tmp_path, monkeypatch)
    for name in ("owl", "detr"):
        shutil.copytree(RELEASES / "67bfd62/tiny" / name, name)


def case_name(case):
    return case["detector"]["bank"] + " with all labels" * case["call"]["all_labels"]


def assert_holds_also_when_saved_again(case, **tolerances):
    for _ in range(2):
        detector = vocal.Detector(**case["detector"])
        assert detector.names == vocal.Detector.names_in(case["detector"]["bank"]) == case["names"]
        assert {key: getattr(detector, key) for key in case["facts"]} == case["facts"]
        assert_same(rows(detector.detect(**case["call"])), case["found"], **{"rel": 0.01} | tolerances)
        detector.save(case["detector"]["bank"])


def assert_the_recorded_detections(folder):
    found, expected = (coco_rows(Path(one, "detections.json")) for one in (folder, TINY / "found"))
    assert list(found) == list(expected)
    for photo in expected:
        assert_same(found[photo], expected[photo], rel=0.01)


@pytest.mark.parametrize("case", read_json(TINY / "detections.json"), ids=case_name)
def test_a_bank_gives_its_detections_also_after_it_is_saved_again(stored, case):
    # That release passed over two of its 14 classes. They are rescored now, and so rival the others.
    moved = {"rel": 0.06, "pixels": 0.1} if case["detector"]["bank"] == "many.pt" else {}
    assert_holds_also_when_saved_again(case, **moved)


def test_a_bank_of_the_default_networks_gives_its_detections(tmp_path):
    assert_real_bank_gives_its_detections(REAL, tmp_path)


def test_a_model_that_is_given_with_a_bank_must_be_its_own():
    assert "clock" in vocal.Detector(bank=REAL / "bank.pt", model="google/owlvit-base-patch32").names
    for bank in ("bank.pt", "student.pt"):
        with pytest.raises(vocal.VocalError):
            vocal.Detector(bank=REAL / bank, model=RELEASES / "version2/networks/owl")


@pytest.mark.parametrize("case", read_json(REAL / "student_detections.json"), ids=case_name)
def test_a_student_gives_its_detections_also_after_it_is_saved_again(stored, case):
    for name in ("student.pt", "yard.png"):
        shutil.copy(REAL / name, name)
    assert_holds_also_when_saved_again(case, pixels=0.1)


def test_a_bank_is_fitted_again_from_its_support_set_without_the_photos(stored):
    """Blending new heads into the stored ones would depend on the steps."""

    def mugs(detector):
        found = rows(detector.detect("dataset/train/1.png", 0, all_labels=True))
        return [row for row in found if row[0] == "mug"][:5]

    shutil.rmtree("album")
    shutil.rmtree("photos")
    boxes = [("dataset/train/5.png", (4, 6, 40, 44)), ("dataset/train/7.png", (9, 9, 50, 50))]
    at_once = vocal.Detector(bank="examples.pt", checkpoint=CHECKPOINT)
    known, before = at_once.examples["mug"], mugs(at_once)
    at_once.add(examples={"mug": boxes})
    for box in boxes:
        in_steps = vocal.Detector(bank="examples.pt", checkpoint=CHECKPOINT)
        in_steps.add(examples={"mug": box})
        in_steps.save("examples.pt")
    assert set(in_steps.examples["mug"]) == set(at_once.examples["mug"]) > set(known)
    assert mugs(at_once) != before
    assert_same(mugs(in_steps), mugs(at_once), rel=0.01)


def test_a_teach_project_has_its_answers_and_history_and_exports_again(stored):
    """Its detector is fitted anew, so the suggestions may be others."""
    expected = read_json("answers.json")
    with teaching("album", *ON_OWL) as page:
        assert page.answers() == expected
        assert page("GET", "state")["offered"] == 1
        # Dismissing again changes nothing, so it leaves the step to redo.
        page("POST", "dismissed", {"text": "a doubt about a box", "box": 1})
        page("POST", "dismissed", {"text": "a doubt about a cut-out"})
        assert page.answers() == expected
        page("POST", "history/redo")
        assert page("GET", "state")["offered"] == 0
        page("POST", "history/undo")
        page("POST", "history/undo")
        assert page.answers()["threshold"] != expected["threshold"]
        page("POST", "history/redo")
        assert page.answers() == expected
        page.wait_until_idle()
        page("POST", "export/bank")
        assert page("POST", "export/coco")["confirmed"] == 2
    detector = vocal.Detector(bank="album-taught/bank.pt", checkpoint=CHECKPOINT)
    assert detector.names == [entry["name"] for entry in expected["classes"]]
    assert detector.threshold == expected["threshold"]
    assert len(detector.examples["tasse à café"]) == 1  # from the bank that it began with


def test_an_output_folder_is_known_by_its_record_and_moves_aside_whole(stored):
    command("detect", "album", *NAMED, "--out", "found")
    assert_the_recorded_detections("found")
    assert files_in("found-earlier-1") == files_in(TINY / "found")
    for name in files_in(TINY / "found"):
        assert Path("found-earlier-1", name).read_bytes() == (TINY / "found" / name).read_bytes()


def test_an_interrupted_run_goes_on_without_searching_its_photos_again(stored):
    """They are painted over, so only the progress file knows what they showed."""
    detector = vocal.Detector(bank="names.pt", checkpoint=CHECKPOINT)
    with progress_in("interrupted") as database:
        for photo, key in read_json("interrupted_keys.json").items():
            Image.new("RGB", Image.open(photo).size).save(photo)
            database.execute("UPDATE entries SET key = ? WHERE key = ?", (key_of(detector, photo), key))
    command("detect", "album", *NAMED, "--out", "interrupted")
    assert_the_recorded_detections("interrupted")
    assert len(files_in("interrupted/drawn")) == 4


def test_an_interrupted_run_that_was_moved_finishes_too(stored):
    command("detect", "album", *NAMED, "--out", "interrupted")
    assert_the_recorded_detections("interrupted")
