"""`vocal evaluate` puts a warning beside the figure that it concerns. The networks are stand-ins."""

import html
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

import vocal
from tests import scenes
from tests.releases.running import command

SPLITS = {"train": range(1, 8), "valid": range(101, 107)}


@pytest.fixture
def warned(tmp_path, monkeypatch, owl_checkpoint):
    """The warnings of each class that has one, and of all, which the page must show in their places."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        command("evaluate", "data", *arguments, "--checkpoint", str(owl_checkpoint))
        figures = json.loads(Path("evaluation/evaluation.json").read_text())
        page = html.unescape(Path("evaluation/evaluation.html").read_text())
        rows = dict(re.findall(r"<tr[^>]*><th>(.*?)</th>(.*?)</tr>", page.split("</table>")[0], re.S))
        assert all(text in rows[name] for name, row in figures["classes"].items() for text in row["warnings"])
        assert all(text in page.split("<table>")[0] for text in figures["warnings"])
        assert ("warnings" in rows["all classes"]) == bool(figures["warnings"])
        by_class = {name: " ".join(row["warnings"]) for name, row in figures["classes"].items()}
        return {name: text for name, text in by_class.items() if text}, " ".join(figures["warnings"])

    return run


def test_a_sound_evaluation_has_none_and_a_copy_of_a_scored_photo_is_noticed(warned):
    scenes.labelled(Path("data"), "yolo", SPLITS)
    assert warned("--shots", "2") == ({}, "")
    for folder, suffix in (("images", "png"), ("labels", "txt")):
        shutil.copy(f"data/valid/{folder}/101.{suffix}", f"data/train/{folder}/copy.{suffix}")
    Image.open(copy := "data/train/images/copy.png").resize((192, 144)).save(copy)
    by_class, overall = warned()
    assert len(by_class) == 2 and "copies of scored photos, so the figures are too high" in overall


def test_a_bank_with_a_hand_drawn_box_in_a_scored_photo_and_without_some_classes(warned, owl_checkpoint):
    file, name, box = scenes.labelled(Path("data"), "coco", SPLITS)["valid"][0]
    examples = {name: [(f"data/valid/images/{file}", [box[0] + 2, box[1] + 1, *box[2:]])]}
    vocal.Detector(examples=examples, checkpoint=owl_checkpoint).save("bank.pt")
    by_class, overall = warned("--bank", "bank.pt")
    assert "too high" in by_class.pop(name) and "too high" in overall
    assert len(by_class) == 5 and all("the bank lacks it" in text for text in by_class.values())


def test_classes_without_an_example_or_an_object_and_labels_that_are_left_out(warned):
    scenes.labelled(Path("data"), "coco", SPLITS)
    for split, dropped in (("train", 1), ("valid", 4)):
        content = json.loads((path := Path("data", split, "labels/boxes.json")).read_text())
        content["annotations"] = [row for row in content["annotations"] if row["category_id"] != dropped]
        content["annotations"].append(content["annotations"][0] | {"id": 0, "bbox": [500, 500, 9, 9]})
        content["categories"][0]["name"] = "自行车"
        scenes.write_json(path, content)
    by_class, overall = warned("--shots", "1")
    assert by_class.keys() == {"自行车", "bench"}
    assert "no example" in by_class["自行车"] and "cannot read its name" in by_class["自行车"]
    assert "a mean of the other classes" in by_class["bench"] and "outside their photo" in overall
