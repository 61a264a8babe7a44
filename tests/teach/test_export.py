"""A project's exports: what a trainer gets, and what a new project takes from them."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import scenes
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from vocal import VocalError
from vocal.formats.examples import classes_shown
from vocal.teach import edits, export
from vocal.teach.labels import take_labels
from vocal.teach.project import Project
from vocal.teach.records import Box, Class

SIZE = 96, 72


def exported(project, form):
    return export.dataset(project, form, None)


def lists_in(folder):
    return {
        path.stem: {Path(line).name for line in path.read_text().splitlines()}
        for path in folder.glob("*.txt")
    }


def answers_of(project):
    """A photo is known by its first character, since its copy may have another name."""
    said = project.answers.said
    names = {class_id: entry.name for class_id, entry in said.classes.items()}
    return (
        list(said.classes.values()),
        sorted(
            (b.photo.removeprefix("images/")[0], names[b.class_id], tuple(round(c, 1) for c in b.box), b.yes)
            for b in said.boxes.values()
        ),
        {photo.removeprefix("images/")[0]: {names[i] for i in said.closed(photo)} for photo in said.complete},
    )


@pytest.fixture
def taught(photos):
    """1 and 2 are complete, and 3 for red. 4 and the turned 7 have a yes and a no, and 5 only a no."""
    (exif := Image.Exif())[274] = 3
    pair("red", "blue").save(photos / "7:turned.jpg", exif=exif)
    with closing(Project(photos, None)) as project:
        project.edit(edits.add_classes, [Class("red", ("rouge",), ("A red square.",))])
        project.edit(edits.mark_complete, "3.png", SIZE, True)
        project.edit(edits.add_classes, [Class("blue"), Class("unused")])
        boxes = [Box(name, SIZE, 1, LEFT, True) for name in ("1.png", "3.png", "4.png", "7:turned.jpg")]
        boxes += [Box(name, SIZE, 1, RIGHT, False) for name in ("1.png", "4.png", "5.png", "7:turned.jpg")]
        project.edit(edits.add_boxes, [*boxes, Box("1.png", SIZE, 2, RIGHT, True)])
        for name in ("1.png", "2.png"):
            project.edit(edits.mark_complete, name, SIZE, True)
        yield project


@pytest.mark.parametrize(("form", "file"), [("coco", "annotations.json"), ("yolo", "data.yaml")])
def test_a_round_trip_keeps_every_answer(taught, photos, tmp_path, form, file):
    folder = Path(shutil.move(exported(taught, form)["path"], tmp_path / "moved"))
    zipped = Path(shutil.make_archive(tmp_path / "sent", "zip", folder))
    expected = answers_of(taught)
    for number, (root, labels) in enumerate(
        [(photos, folder), (photos, folder / file), (photos, zipped), (folder, None)]
    ):
        with closing(Project(root, tmp_path / f"project{number}")) as project:
            take_labels(project, labels)
            assert answers_of(project) == expected and not project.answers.said.offered


def test_labels_that_were_edited_count_and_other_photos_of_the_same_names_get_no_answer(
    taught, photos, tmp_path
):
    folder = Path(exported(taught, "yolo")["path"])
    (folder / "labels/4.txt").write_text("1 0.5 0.5 0.5 0.5\n")
    pair("green", "green").save(photos / "5.png")
    with closing(Project(photos, tmp_path / "project")) as project:
        take_labels(project, folder)
        boxes = [row for row in answers_of(project)[1] if row[0] in "45"]
    assert boxes == [("4", "blue", (24, 18, 72, 54), True), ("4", "red", RIGHT, False)]


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_an_export_of_nothing_but_a_no_is_a_start_too(photos, tmp_path, form):
    with closing(Project(photos, None)) as first, closing(Project(photos, tmp_path / "second")) as second:
        first.edit(edits.add_classes, [Class("red")])
        first.edit(edits.add_boxes, [Box("2.png", SIZE, 1, RIGHT, False)])
        take_labels(second, Path(exported(first, form)["path"]))
        assert answers_of(second) == answers_of(first)


def test_a_trainer_gets_only_complete_photos_but_vocal_learns_from_the_others_too(taught):
    told = exported(taught, "yolo")
    lists, roboflow = lists_in(Path(told["path"])), Path(exported(taught, "roboflow")["path"])
    assert (lists["train"], lists["val"]) == ({"1.png"}, {"2.png"})
    assert told["training"] == {"train": 1, "val": 1, "partial": 3}
    assert sorted(str(path.relative_to(roboflow)) for path in roboflow.rglob("*.png")) == [
        "train/1.png",
        "valid/2.png",
    ]
    assert not list(roboflow.rglob("*.jsonl"))  # Roboflow's importer would read it as labels
    classes, negatives = classes_shown(told["path"])
    assert [len(entry.examples) for entry in classes] == [4, 1, 0] and not negatives


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_a_dataset_keeps_its_own_split_also_through_an_export(tmp_path, form):
    splits = {"train": [1, 2], "val": [3, 4, 5], "test": [6]}
    scenes.labelled(root := tmp_path / "set", form, splits)
    pair("red", "blue").save(root / "new.png")
    expected = {split: {f"{i}.png" for i in ids} for split, ids in splits.items()} | {"partial": set()}
    with closing(Project(root, None)) as project:
        take_labels(project, None)
        assert exported(project, "yolo")["training"] == {"train": 0, "val": 0, "partial": 6}
        with pytest.raises(VocalError, match="no photo is complete"):
            exported(project, "roboflow")
        project.edit(edits.complete_imported)
        project.edit(edits.mark_complete, "new.png", SIZE, True)
        expected["train"].add("new.png")
    with closing(Project(root, None)) as project, closing(Project(root, tmp_path / "next")) as again:
        take_labels(again, Path(exported(project, form)["path"]))
        for one in (project, again):
            assert lists_in(folder := Path(exported(one, "yolo")["path"])) == expected
            assert "test: test.txt" in (folder / "data.yaml").read_text()


def test_a_photo_that_is_merely_listed_is_not_taken_for_background(tmp_path):
    content = scenes.scenes(root := tmp_path / "set", [1, 2, 4, 5], "{}.png")
    content["annotations"] = [row for row in content["annotations"] if row["image_id"] in (1, 5)]
    content["images"][2]["complete"], content["images"][3]["complete"] = True, False
    scenes.write_json(root / "labels.json", content)
    with closing(Project(root, None)) as project:
        take_labels(project, None)
        said = project.answers.said
        assert (said.complete.keys(), said.offered.keys()) == ({"4.png"}, {"1.png", "2.png"})


@pytest.mark.parametrize(
    ("edit", "cause"),
    [({"version": 3}, "format 3.*upgrade"), ({"classes": []}, "blue is not among its classes")],
)
def test_a_record_that_cannot_be_trusted_is_refused(taught, photos, tmp_path, edit, cause):
    record = Path(exported(taught, "coco")["path"], "taught.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | edit))
    with closing(Project(photos, tmp_path / "next")) as project, pytest.raises(VocalError, match=cause):
        take_labels(project, record.parent)


def test_near_identical_photos_stay_on_one_side_of_the_split(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for scene in range(10):
        pixels = np.random.default_rng(scene).integers(0, 250, (12, 16, 3), np.uint8)
        for frame in range(2):
            Image.fromarray(pixels + frame).resize(SIZE).save(folder / f"{scene}-{frame}.png")
    with closing(Project(folder, None)) as project:
        project.edit(edits.add_classes, [Class("red")])
        for name in project.photo_set.names:
            project.edit(edits.mark_complete, name, SIZE, True)
        lists = lists_in(Path(exported(project, "yolo")["path"]))
    assert len(lists["val"]) == 4 and not {name[0] for name in lists["val"]} & {n[0] for n in lists["train"]}


def test_a_record_of_version_1_gives_its_answers_and_no_threshold(taught, photos, tmp_path):
    record = Path(exported(taught, "coco")["path"], "taught.json")
    content = json.loads(record.read_text()) | {"version": 1}
    del content["threshold"]
    record.write_text(json.dumps(content))
    with closing(Project(photos, tmp_path / "next")) as project:
        take_labels(project, record.parent)
        assert answers_of(project) == answers_of(taught) and project.answers.threshold is None
