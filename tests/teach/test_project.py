"""A project's answers on disk, and what it can start from. No network runs here."""

import os
import random
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import ROOT, scenes
from tests.detectors.fewshot.test_library import LEFT, pair
from tests.teaching import folder_of_pairs
from vocal import VocalError
from vocal.formats.photos import open_photo
from vocal.teach import edits
from vocal.teach.labels import take_labels
from vocal.teach.project import Project
from vocal.teach.records import Box, Class, Complete
from vocal.teach.start import take_words

SIZE = 96, 72


@pytest.fixture
def photos(tmp_path):
    return folder_of_pairs(tmp_path / "photos", 3)


def opened(photos, folder=None):
    return closing(Project(photos, folder))


def with_a_box(photos):
    with opened(photos) as project:
        project.edit(edits.add_classes, [Class("écrou")])
        project.edit(edits.add_boxes, [Box("1.png", SIZE, 1, LEFT, True)])
        return project.folder / "answers.jsonl", project.answers.said


def random_edit(project, rng):
    said, name = project.answers.said, str(rng.random())
    class_id, box_id = (rng.choice([*table] or [0]) for table in (said.classes, said.boxes))
    box, photo = (rng.random() * 40, 0, 60, 60), rng.choice(project.photo_set.names)
    options = [lambda: project.edit(edits.add_classes, [Class(name)])]
    if class_id:
        options += [
            lambda: project.edit(edits.add_boxes, [Box(photo, SIZE, class_id, box, rng.random() < 0.5)])
        ] * 3
        options += [
            lambda: project.edit(edits.edit_class, class_id, name=name),
            lambda: project.edit(edits.remove_class, class_id),
            lambda: project.edit(edits.mark_complete, photo, SIZE, photo not in said.complete),
        ]
    if box_id:
        options += [lambda: project.edit(edits.edit_box, box_id, box=box, class_id=class_id)]
        options += [lambda: project.edit(edits.remove_box, box_id)]
    rng.choice(options)()


@pytest.mark.parametrize("seed", range(3))
def test_any_edits_can_be_undone_and_redone_across_restarts(photos, seed):
    rng = random.Random(seed)
    with opened(photos) as project:
        states = [project.answers.said]
        for _ in range(40):
            random_edit(project, rng)
            states.append(project.answers.said)
    for step, wanted in (("undo", states[-2::-1]), ("redo", states[1:])):
        with opened(photos) as project:
            for state in wanted:
                project.answers.take(step)
                assert project.answers.said == state


def test_a_kill_within_any_write_loses_only_that_unacknowledged_answer(photos):
    file, _ = with_a_box(photos)
    whole = file.read_bytes()
    for length in range(0, len(whole), 3):
        file.write_bytes(whole[:length])
        with opened(photos) as project:
            assert bool(project.answers.said.classes) == (length >= whole.index(b"}\n{", 40) + 1)
            project.edit(edits.add_classes, [Class("next")])
            expected = project.answers.said
        with opened(photos) as project:
            assert project.answers.said == expected


def test_a_file_that_an_editor_saved_again_reads_the_same(photos):
    file, said = with_a_box(photos)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    with opened(photos) as project:
        assert project.answers.said == said


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version":3', b'"version":4', "format 4.*upgrade"),
        (b"VOCAL answers", b"my notes", "not a file of VOCAL's answers"),
        (b'"classes":', b'"classes"', "line 2"),
        (b'"class":1', b'"class":7', "class 7"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_alone(photos, old, new, cause):
    file, _ = with_a_box(photos)
    file.write_bytes(content := file.read_bytes().replace(old, new))
    with pytest.raises(VocalError, match=cause):
        Project(photos, None)
    assert file.read_bytes() == content


def test_an_answer_that_the_disk_refuses_is_not_acknowledged(photos, monkeypatch):
    _, said = with_a_box(photos)

    def full(_):
        raise OSError(28, "No space left on device")

    with opened(photos) as project:
        with monkeypatch.context() as patch, pytest.raises(VocalError, match="not saved: No space"):
            patch.setattr(os, "fsync", full)
            project.edit(edits.remove_class, 1)
        assert project.answers.said == said
        project.edit(edits.add_classes, [Class("nut")])
    with opened(photos) as project:
        assert project.answers.said.boxes == said.boxes


def test_the_first_format_still_opens(photos, tmp_path):
    shutil.copytree(ROOT / "tests/releases/answers1", tmp_path / "project")
    with opened(photos, tmp_path / "project") as project:
        said = project.answers.said
        assert said.classes == {1: Class("nut", ("écrou",), ("a steel hexagon",)), 2: Class("bolt")}
        assert said.boxes == {1: Box("1.png", SIZE, 1, LEFT, True), 2: Box("2.png", SIZE, 2, LEFT, False)}
        assert (said.complete, project.answers.threshold) == ({"1.png": Complete(SIZE, (1, 2))}, 0.4)
        assert project.answers.next_to("redo") == "delete a box of bolt"


def test_places_that_would_change_the_users_files_are_refused(photos, tmp_path):
    with pytest.raises(VocalError, match="never changed"):
        Project(photos, photos / "inside")
    (tmp_path / "bank.pt").write_text("mine")
    with pytest.raises(VocalError, match=r"bank\.pt: not recorded as VOCAL's"):
        Project(photos, tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(VocalError, match="has 0 photos"):
        Project(tmp_path / "empty", None)


def test_the_same_command_again_undoes_nothing_that_was_done_on_the_page(photos, tmp_path):
    (words := tmp_path / "classes.yaml").write_text(
        "- name: nut\n  synonyms: [hex nut]\n  examples: [photos/1.png]\n"
    )
    with opened(photos) as project:
        take_words(project, "bolt, washer", words)
        project.edit(edits.edit_class, 1, synonyms=())
        project.edit(edits.edit_class, 2, name="screw")
        project.edit(edits.remove_class, 3)
    words.write_text(words.read_text().replace("hex nut", "hex nut, fastener"))
    with opened(photos) as project:
        take_words(project, "Bolt, washer, rivet", words)
        classes = [(c.name, c.synonyms, len(c.pictures)) for c in project.answers.said.classes.values()]
    assert classes == [("nut", ("fastener",), 1), ("screw", (), 0), ("rivet", (), 0)]


@pytest.mark.parametrize("form", ["coco", "yolo", "voc"])
@pytest.mark.parametrize("whole", [True, False])
def test_labels_are_taken_once(tmp_path, form, whole):
    objects = scenes.labelled(root := tmp_path / "set", form, {"train": [1, 2], "val": [3]})
    wanted = objects["train"] + objects["val"] * whole
    with opened(root if whole else root / "train/images", tmp_path / "project") as project:
        take_labels(project, None if whole else root)
        said = project.answers.said
        found = [
            (Path(b.photo).name, said.classes[b.class_id].name, list(b.box)) for b in said.boxes.values()
        ]
        assert sorted(found) == [(*row[:2], pytest.approx(row[2], abs=1)) for row in sorted(wanted)]
        project.edit(edits.remove_box, 1)
        take_labels(project, root)
        assert len(project.answers.said.boxes) == len(wanted) - 1


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_of_an_unturned_phone_photo_turn_with_it(tmp_path, orientation):
    (folder := tmp_path / "photos").mkdir()
    (exif := Image.Exif())[274] = orientation
    pair("red", "grey", boxes=((4, 10, 33, 29), (90, 0, 91, 1))).save(folder / "a.png", exif=exif)
    image, box = {"id": 1, "file_name": "a.png", "width": 96, "height": 72}, [4, 10, 30, 20]
    rows = [{"id": 1, "image_id": 1, "category_id": 1, "bbox": box}]
    scenes.write_json(
        file := tmp_path / "apart/a.json",
        {"images": [image], "annotations": rows, "categories": [{"id": 1, "name": "red"}]},
    )
    with opened(folder) as project:
        take_labels(project, file)
        (taken,) = project.answers.said.boxes.values()
    ys, xs = np.nonzero(np.asarray(open_photo(folder / "a.png"))[..., 1] == 0)
    assert taken.box == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
