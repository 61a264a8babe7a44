"""`vocal detect`, `build` and `init`, on stand-in networks."""

import json
import sys

import numpy as np
import polars as pl
import pytest
import supervision
from pycocotools.coco import COCO

import vocal
from tests.detectors.test_library import noise
from vocal import cli
from vocal.project.params_file import load_params

NAMES = ['mug "x"', "no", "кружка"]


@pytest.fixture
def command(tmp_path, monkeypatch, checkpoint):
    """Runs in a folder that has `photos`, and returns the exit status or message."""
    (tmp_path / "photos").mkdir()
    noise(1).save(tmp_path / "photos/crème brûlée.JPG")
    noise(2, (500, 60)).save(tmp_path / "photos/wide.png")
    (tmp_path / "photos/Thumbs.db").write_text("stray")
    (tmp_path / "photos/._wide.png").write_text("stray")
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        extra = [] if name == "init" else ["--checkpoint", str(checkpoint)]
        extra += ["--threshold", "0"] * (name == "detect")
        monkeypatch.setattr(sys, "argv", ["vocal", name, *extra, *arguments])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code

    return run


@pytest.fixture
def expected(command, checkpoint, tmp_path):
    detector = vocal.Detector(NAMES, checkpoint=checkpoint)
    return {name: detector.detect(tmp_path / "photos" / name, 0) for name in ("crème brûlée.JPG", "wide.png")}


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_supervision_reads_the_exports_back(command, expected, form):
    assert command("detect", "photos", "--classes", ", ".join(NAMES), "--format", form, "--out", "out") == 0
    if form == "coco":
        dataset = supervision.DetectionDataset.from_coco("photos", "out/detections.json")
    else:
        dataset = supervision.DetectionDataset.from_yolo("out/images", "out/labels", "out/data.yaml")
    assert dataset.classes == NAMES
    for name, found in expected.items():
        (read,) = (labels for path, labels in dataset.annotations.items() if path.endswith(f"/{name}"))
        np.testing.assert_allclose(read.xyxy, [one.box for one in found], atol=0.02)
        assert [NAMES[index] for index in read.class_id] == [one.name for one in found]


def test_pycocotools_and_polars_read_the_scores(command, expected, tmp_path):
    scores = [one.score for found in expected.values() for one in found]
    for form in ("coco", "PARQUET"):
        assert command("detect", "photos", "--classes", ", ".join(NAMES), "--format", form, "--out", "o") == 0
    labels = COCO("o/detections.json")
    results = labels.loadRes(labels.dataset["annotations"])
    assert [row["score"] for row in results.anns.values()] == pytest.approx(scores, abs=1e-5)
    assert pl.read_parquet("o/detections.parquet")["score"].to_list() == scores
    assert sorted(path.name for path in (tmp_path / "o/drawn").iterdir()) == [
        "crème brûlée.JPG",
        "wide.png.jpg",
    ]


def test_a_job_skips_an_unreadable_photo_and_resumes(command, tmp_path, monkeypatch, capsys):
    (tmp_path / "photos/broken.jpg").write_bytes((tmp_path / "photos/crème brûlée.JPG").read_bytes()[:700])
    seen, detect = [], vocal.Detector.detect_many

    def interrupted(self, photos, threshold, **options):
        seen.extend(photo.size for photo in photos)
        if photos and len(seen) == 2:
            raise KeyboardInterrupt
        return detect(self, photos, threshold, **options)

    monkeypatch.setattr(vocal.Detector, "batch_size", 1)
    monkeypatch.setattr(vocal.Detector, "detect_many", interrupted)
    job = "detect", "photos", "--out", "photos/out", "--classes"
    assert command(*job, "mug") != 0
    assert not (tmp_path / "photos/out/detections.json").exists()
    assert command(*job, "mug") == 0
    assert seen == [(96, 72), (500, 60), (500, 60)]
    assert "broken.jpg: cannot read the photo" in capsys.readouterr().err
    assert len(json.loads((tmp_path / "photos/out/detections.json").read_text())["images"]) == 2
    assert command(*job, "cup") == 0
    assert len(seen) == 5


def test_a_built_bank_needs_its_examples_no_more(command, tmp_path):
    (tmp_path / "examples/Mug").mkdir(parents=True)
    noise(3).save(example := tmp_path / "examples/Mug/1.JPEG")
    given = "--classes", "mug, cup", "--examples", "examples"
    assert command("detect", "photos", *given, "--out", "direct") == 0
    assert command("build", *given) == 0
    example.unlink()
    assert command("detect", "photos", "--bank", "bank.pt", "--out", "banked") == 0
    direct, banked = (
        json.loads((tmp_path / d / "detections.json").read_text()) for d in ("direct", "banked")
    )
    assert banked == direct
    assert [category["name"] for category in direct["categories"]] == ["mug", "cup"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere: no such file or folder"),
        (["photos/Thumbs.db"], "none of the photos could be read"),
        (["photos", "--examples", "photos"], "photos has no folder of pictures"),
        (["photos", "--out", "photos/wide.png"], "--out takes a folder"),
    ],
)
def test_bad_input_ends_with_one_message(command, arguments, message):
    assert message in command("detect", "--classes", "mug", *arguments)


def test_init_writes_a_project_only_into_an_empty_folder(command, tmp_path):
    assert "photos is not an empty folder" in command("init", "photos")
    assert "alpha cannot be 3" in command("init", "new", "-S", "alpha=3")
    assert command("init", "new", "-S", "alpha=0.3") == 0
    assert load_params(tmp_path / "new/params.yaml").alpha == 0.3
