"""What undo means for the starts, for answers that are set aside, and for files of version 1."""

import shutil
from contextlib import closing

import pytest
from PIL import Image

from tests import ROOT, scenes
from tests.detectors.fewshot.test_library import LEFT
from vocal.teach import edits
from vocal.teach.labels import take_labels
from vocal.teach.project import Project
from vocal.teach.records import Box, Class
from vocal.teach.start import take_words

SIZE = 96, 72


def opened(photos, folder=None):
    return closing(Project(photos, folder))


@pytest.mark.parametrize("named", [True, False])
def test_a_start_that_was_undone_can_be_taken_again(tmp_path, named):
    scenes.labelled(root := tmp_path / "set", "coco", {"train": [1, 2]})
    taken = []
    for _ in range(2):
        with opened(root) as project:
            take_words(project, "rivet", None)
            take_labels(project, root if named else None)
            said = project.answers.said
            taken.append((list(said.classes.values()), [box.box for box in said.boxes.values()]))
            project.answers.take("undo"), project.answers.take("undo")
            assert not project.answers.said.classes
    assert taken[0] == taken[1] and all(taken[0])


def test_answers_that_are_set_aside_go_with_their_class_and_return_with_their_photo(photos):
    with opened(photos) as project:
        project.edit(edits.add_classes, [Class("red")])
        project.edit(edits.add_boxes, [Box("1.png", SIZE, 1, box, True) for box in (LEFT, (0, 0, 2, 2))])
        project.edit(edits.mark_complete, "1.png", SIZE, True)
        before, original = project.answers.said, (photos / "1.png").read_bytes()
    Image.new("RGB", (24, 18)).save(photos / "1.png")
    with opened(photos) as project:
        answers = project.answers
        assert not answers.said.by_photo and "another size" in project.problems()["1.png"]
        project.edit(edits.scale_aside, "1.png", (24, 18))
        assert [box.box for box in answers.said.boxes.values()] == [(1, 4, 11, 14)]
        assert len(answers.said.boxes_aside) == 1 and not answers.said.is_complete("1.png")
        project.edit(edits.remove_class, 1)
    with opened(photos) as project:
        project.answers.take("undo"), project.answers.take("undo")
        (photos / "1.png").write_bytes(original)
        project.photo_set.size("1.png")
        assert project.answers.said == before and not project.problems()


@pytest.mark.parametrize("saved_again", [False, True])
def test_version_1_keeps_its_history_in_which_a_threshold_is_no_step(photos, tmp_path, saved_again):
    shutil.copytree(ROOT / "tests/releases/answers1", folder := tmp_path / "project")
    file = folder / "answers.jsonl"
    # The release undid the mark here, and kept both the threshold and what there was to redo.
    old = file.read_bytes() + (
        b'{"what":"set the threshold","threshold":0.3}\n'
        b'{"what":"mark 1.png as complete","step":"undo","complete":{"1.png":null}}\n'
        b'{"what":"set the threshold","threshold":0.6}\n'
    )
    file.write_bytes(old := b"\xef\xbb\xbf" + old.replace(b"\n", b"\r\n").rstrip() if saved_again else old)
    with opened(photos, folder) as project:
        answers = project.answers
        assert (answers.next_to("undo"), answers.next_to("redo")) == ("2 answers", "mark 1.png as complete")
        assert answers.threshold == 0.6 and file.read_bytes() == old
        said = answers.said
        project.edit(edits.set_threshold, 0.7)
    assert file.read_bytes().startswith(old.replace(b'"version":1', b'"version":3'))
    with opened(photos, folder) as project:
        answers = project.answers
        assert (answers.said, answers.threshold) == (said, 0.7)
        answers.take("undo")
        assert (answers.said, answers.threshold) == (said, 0.6)
        answers.take("undo")
        assert (answers.said.boxes, answers.threshold) == ({}, 0.6)


def test_version_2_opens_and_becomes_3_with_a_classs_threshold(tmp_path):
    for name in ("album", "album-taught"):
        shutil.copytree(ROOT / "tests/releases/f12b909/tiny" / name, tmp_path / name)
    old = (file := tmp_path / "album-taught/answers.jsonl").read_bytes()
    with opened(tmp_path / "album") as project:
        said, common = project.answers.said, project.answers.threshold
        assert said.boxes and not project.answers.thresholds and file.read_bytes() == old
        project.edit(edits.set_class_threshold, class_id := min(said.classes), 0.7)
    assert file.read_bytes().startswith(old.replace(b'"version":2', b'"version":3')) and b'"version":2' in old
    with opened(tmp_path / "album") as project:
        answers = project.answers
        assert (answers.said, answers.threshold, answers.thresholds) == (said, common, {class_id: 0.7})
