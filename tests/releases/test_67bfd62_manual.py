"""The calls in the second release's manual, on stand-in networks.

The banks here are built afresh, and a later detector may score them differently. So these tests hold the form
of each result and what the manual says of it, and no score.
"""

import csv
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import supervision as sv
from PIL import Image, ImageOps

import vocal
from tests import scenes
from tests.encoders.test_masks import sam  # noqa: F401
from tests.releases.running import command, read_yaml, rows
from tests.releases.teach_client import teaching
from tests.releases.test_67bfd62 import ON_OWL, RELEASES, read_json, stored  # noqa: F401
from tests.releases.test_c64dfe8 import assert_same

pytestmark = pytest.mark.usefixtures("stored")
CHECKPOINT = ON_OWL[1]
DESK, SHELF, BOX, OTHER_BOX = "album/1.png", "album/2.png", (4, 6, 40, 44), (50, 10, 88, 50)
PHOTOS = ["1.png", "2.png", "3.png"]
CORNERS = ["x1", "y1", "x2", "y2"]
NAMED = "--classes", "mug, stapler", "--threshold", "0", *ON_OWL


@pytest.fixture
def detector():
    return vocal.Detector(
        "mug, stapler",
        examples={"stapler": [(SHELF, BOX), "photos/scene.png"]},
        negatives={"stapler": [{"image": SHELF, "box": OTHER_BOX}]},
        checkpoint=CHECKPOINT,
        device="cpu",
    )


def test_detections_are_a_list_with_counts_tables_and_a_drawing(detector):
    found = detector.detect(DESK, threshold=0)
    assert isinstance(found, vocal.Detections) and isinstance(found, list)
    assert (list(found.names), found.size, found.path) == (["mug", "stapler"], (96, 72), Path(DESK))
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    for one in found:
        x1, y1, x2, y2 = one.box
        assert isinstance(one, vocal.Detection) and one.mask is None
        assert 0 <= x1 <= x2 <= 96 and 0 <= y1 <= y2 <= 72 and 0 <= one.score <= 1
    assert sum(found.counts().values()) == len(found) > 0
    assert detector.detect(DESK, threshold=1).counts() == {"mug": 0, "stapler": 0}
    assert len(detector.detect(DESK, 0, all_labels=True)) > len(found)
    assert found.to_polars().columns == ["name", "score", *CORNERS]

    converted = found.to_supervision()
    assert converted.class_id.tolist() == [detector.names.index(one.name) for one in found]
    best = converted[converted["class_name"] == found[0].name]
    assert len(best) == found.counts()[found[0].name]
    photo = Image.open(DESK).convert("RGB")
    for drawn in (vocal.draw(DESK, found), sv.RoundBoxAnnotator().annotate(photo.copy(), best)):
        assert drawn.size == photo.size and drawn.tobytes() != photo.tobytes()


def test_any_photo_stream_thread_bank_or_pickle_gives_the_same(detector):
    expected = rows(detector.detect(DESK, 0))
    photo = ImageOps.exif_transpose(Image.open(DESK)).convert("RGB")
    sources = [Path(DESK), photo, np.asarray(photo), np.asarray(photo) / 255]
    results = list(detector.detect_many(iter(sources), threshold=0))
    with ThreadPoolExecutor(2) as threads:
        results += threads.map(lambda source: detector.detect(source, 0), sources)
    detector.save("bank.pt")
    for copy in (vocal.Detector(bank="bank.pt", checkpoint=CHECKPOINT), pickle.loads(pickle.dumps(detector))):
        results.append(copy.detect(DESK, 0))
    assert len(results) == 10
    for found in results:
        assert_same(rows(found), expected, rel=0.01)
    assert [result.path.name for result in detector.detect_many("album", threshold=0.4)] == PHOTOS


def test_adding_is_as_if_all_had_been_given_at_once():
    examples = {"wildebeest": (SHELF, BOX)}
    detector = vocal.Detector("zebra, cat", checkpoint=CHECKPOINT)
    detector.add("wildebeest", examples=examples)
    at_once = vocal.Detector("zebra, cat, wildebeest", examples=examples, checkpoint=CHECKPOINT)
    assert detector.names == ["zebra", "cat", "wildebeest"]
    assert isinstance(detector.doubts, list)
    assert_same(rows(detector.detect(DESK, 0)), rows(at_once.detect(DESK, 0)), rel=0.01)


def test_a_stored_bank_learns_more():
    detector = vocal.Detector(bank="names.pt", checkpoint=CHECKPOINT)
    before = rows(detector.detect(DESK, 0))
    detector.add("nut", examples={"mug": [(SHELF, BOX)]}, negatives=["album/3.png"])
    assert detector.names == ["mug", "stapler", "nut"]
    assert rows(detector.detect(DESK, 0)) != before


def test_the_teaching_loop():
    detector = vocal.Detector("nut, bolt", examples={"nut": [(DESK, BOX)]}, checkpoint=CHECKPOINT)
    questions = detector.questions("album/", count=2)
    assert len(questions) == 2
    for is_right, (photo, found) in zip((True, False), questions, strict=True):
        answer = {found.name: [(photo, found.box)]}
        if is_right:
            detector.add(examples=answer)
        else:
            detector.add(negatives=answer)
    detector.add(negatives=DESK)
    estimate = detector.estimate()
    assert list(estimate) == ["nut", "bolt"]
    assert set(estimate["nut"]) >= {"objects", "recall", "precision"}


def test_bad_input_raises_and_save_replaces_only_a_bank(detector):
    with pytest.raises(vocal.VocalError):
        detector.detect("missing.jpg")
    with pytest.raises(vocal.VocalError):
        vocal.Detector(bank="names.pt", checkpoint="detr/detector.pt")
    with pytest.raises(vocal.VocalError):
        detector.save("answers.json")
    assert "from-bank" in read_json("answers.json")
    detector.save("examples.pt")
    assert vocal.Detector(bank="examples.pt", checkpoint=CHECKPOINT).names == detector.names


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "mug: cup, beaker\nstapler\n"),
        (
            "classes.csv",
            'name,synonyms,description,image,box,negative\nmug,"cup, beaker",A cup.,album/1.png,4 6 40 44,\n'
            "mug,,,,,album/3.png\nstapler,,,,,\n",
        ),
        (
            "classes.yaml",
            "mug:\n  synonyms: [cup, beaker]\n  descriptions: [A cup.]\n"
            "  examples: [{image: album/1.png, box: [4, 6, 40, 44]}]\n  negatives: [album/3.png]\nstapler:\n",
        ),
    ],
    ids=["text", "csv", "yaml"],
)
def test_build_from_a_vocabulary_and_detect_with_the_bank(name, text):
    Path(name).write_text(text)
    command("build", "--vocabulary", name, "--out", "bank.pt", *ON_OWL)
    command("detect", "album/", "--bank", "bank.pt", "--threshold", "0", "--all-labels", *ON_OWL)
    coco = read_json("detections/detections.json")
    assert [category["name"] for category in coco["categories"]] == ["mug", "stapler"]
    assert [image["file_name"] for image in coco["images"]] == PHOTOS
    assert set(coco["annotations"][0]) >= {"image_id", "category_id", "bbox", "score"}
    assert len(list(Path("detections/drawn").iterdir())) == 3


def test_cut_outs_and_negatives_on_the_command_line():
    cut_outs = str(RELEASES / "c64dfe8/tiny/examples")
    command("build", "--examples", cut_outs, "--negatives", "album", "--device", "cpu", *ON_OWL)
    assert vocal.Detector(bank="bank.pt", checkpoint=CHECKPOINT).names == ["mug", "part-7"]


def test_each_export_has_its_files_and_columns():
    for form in ("yolo", "parquet", "csv"):
        command("detect", "album/", *NAMED, "--format", form, "--out", f"as-{form}")
    table = pl.read_parquet("as-parquet/detections.parquet")
    assert table.columns == ["file_name", "width", "height", "name", "score", *CORNERS]
    counts = pl.read_csv("as-csv/counts.csv")
    assert (counts.columns, counts["file_name"].to_list()) == (["file_name", "mug", "stapler"], PHOTOS)
    assert counts["mug"].sum() + counts["stapler"].sum() == len(table) > 0
    names = read_yaml("as-yolo/data.yaml")["names"]
    assert [names[0], names[1]] == ["mug", "stapler"]
    assert sum(len(np.loadtxt(path, ndmin=2)) for path in Path("as-yolo/labels").iterdir()) == len(table)
    listed = [line for split in ("train", "val") for line in Path(f"as-yolo/{split}.txt").read_text().split()]
    assert {Path(line).name for line in listed} == {path.name for path in Path("as-yolo/images").iterdir()}


def test_a_video_gives_a_drawing_tracks_and_counts():
    command("detect", "clip.mp4", *NAMED, "--every", "2", "--out", "filmed")
    tracks = pl.read_parquet("filmed/tracks/clip.mp4.parquet")
    assert set(tracks.columns) >= {"frame", "time", "track_id", "name", "score", *CORNERS, "track_name"}
    assert set(tracks["frame"]) == {0, 2}
    header, row = csv.reader(Path("filmed/objects.csv").read_text().splitlines())
    assert (header[1:], row[0]) == (["mug", "stapler"], "clip.mp4")
    assert Path("filmed/drawn/clip.mp4").stat().st_size


def test_masks(detector, sam):  # noqa: F811
    found = detector.detect(DESK, 0, masks=sam)
    assert {(one.mask.shape, one.mask.dtype) for one in found} == {((72, 96), np.dtype(bool))}
    command("detect", DESK, *NAMED, "--masks", "--mask-model", sam)
    assert read_json("detections/detections.json")["annotations"][0]["segmentation"]["size"] == [72, 96]


@pytest.mark.parametrize("form", ["coco", "yolo", "voc"])
def test_a_dataset_gives_examples_and_is_scored(form):
    objects = scenes.labelled(Path("labelled"), form, {"train": [1, 2, 3], "val": [7, 8]})
    command("detect", DESK, "--examples", "labelled/", *ON_OWL)
    categories = read_json("detections/detections.json")["categories"]
    assert {category["name"] for category in categories} >= {name for _, name, _ in objects["train"]}

    command(
        "evaluate", "labelled/", "--shots", "5", "--seed", "1", "--format", form, "--out", "scored", *ON_OWL
    )
    figures = read_json("scored/evaluation.json")
    keys = {"AP", "AP50", "AP50_all_labels", "precision", "recall", "F1", "boxes_per_object", "objects"}
    assert set(figures) >= keys and set(figures["classes"][objects["val"][0][1]]) >= keys
    assert figures["objects"] == len(objects["val"])
    assert "AP50" in Path("scored/evaluation.html").read_text(encoding="utf-8")


def test_teach_starts_from_labels_and_leaves_a_bank_and_a_dataset():
    objects = scenes.labelled(Path("labelled"), "coco", {"train": [1, 2]})["train"]
    shutil.copytree("labelled/train/images", "pictures")
    with teaching("pictures/", "--labels", "labelled", "--classes", "nut", "--port", "0", *ON_OWL) as page:
        page.wait_until_idle()
        page("POST", "export/coco")
    header = Path("pictures-taught/answers.jsonl").read_text().splitlines()[0]
    assert json.loads(header)["kind"] == "VOCAL answers"
    annotations = read_json("pictures-taught/coco/annotations.json")["annotations"]
    assert sum(box["attributes"]["confirmed"] for box in annotations) == len(objects)
    command("detect", "album/", "--bank", "pictures-taught/bank.pt", *ON_OWL)
    assert "nut" in [category["name"] for category in read_json("detections/detections.json")["categories"]]
