"""The user's dataset in each format, and the project that `vocal init` writes for it."""

import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import ExifTags, Image

from tests import scenes
from tests.projects import Project, stages_run
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.tables import CORNERS, photo_of
from vocal.params import DataParams
from vocal.support.errors import VocalError

VOC = """<annotation><filename>old name.jpg</filename><object><name>Café</name>
<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>70,0</xmax><ymax>60</ymax></bndbox></object></annotation>"""
COCO = {
    "images": [
        {"id": 0, "file_name": "C:\\export\\é 1.JPG", "width": 50, "height": 100},
        {"id": 7, "file_name": "empty.png", "width": 50, "height": 100},
    ],
    "categories": [{"id": 0, "name": "Café"}],
    "annotations": [{"id": 0, "image_id": 0, "category_id": 0, "bbox": [10, 20, 60, 40]}],
}
LABELS = {
    "coco": {"labels.json": json.dumps(COCO)},
    "voc": {"é 1.xml": VOC, "empty.XML": "<annotation/>"},
    "yolo": {"é 1.txt": "\n0 0.8 0.4 1.2 0.4\n", "classes.txt": "Café\n"},
}


def read(root, form, **settings):
    return read_own_dataset(DataParams(dataset="mine", format=form, root=root, **settings), 0)


def named_boxes(dataset):
    rows = dataset.boxes.join(dataset.images, on="image_id").select("path", "class_id", *CORNERS).rows()
    return [(path.rpartition("/")[2], dataset.vocabulary[i].name, *box) for path, i, *box in rows]


def write(root, labels):
    """A phone photo that is stored on its side, and one that shows nothing."""
    (root / "images").mkdir()
    (root / "labels").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo = Image.new("RGB", (50, 100))
    photo.paste("white", (10, 20, 50, 60))
    photo.rotate(90, expand=True).save(root / "images/é 1.JPG", exif=exif)
    Image.new("RGB", (50, 100)).save(root / "images/empty.png")
    (root / "images/Thumbs.db").write_text("stray")
    for name, text in labels.items():
        (root / "labels" / name).write_text(text, "utf-8-sig", newline="\r\n")
    return root


@pytest.mark.parametrize("form", LABELS)
def test_labels_as_people_have_them(tmp_path, form):
    dataset = read(write(tmp_path, LABELS[form]), form)
    ((photo, name, *box),) = named_boxes(dataset)
    assert (photo, name, len(dataset.images)) == ("é 1.JPG", "Café", 2)
    assert box == pytest.approx([10, 20, 50, 60])  # cut at the photo's edge
    upright = photo_of(dataset.images.row(dataset.boxes["image_id"][0], named=True))
    assert np.asarray(upright.crop(box)).mean() > 240


@pytest.mark.parametrize(
    ("form", "changed", "message"),
    [
        ("yolo", {"é 1.txt": "0 10 20 30 40"}, "1.txt: line 1: the numbers must be shares"),
        ("yolo", {"é 1.txt": "1 .5 .5 .1 .1"}, "1.txt: line 1: class 1 is not among the 1 names"),
        ("yolo", {"classes.txt": ""}, "has no list of class names"),
        ("voc", {"é 1.xml": VOC[:-5]}, "1.xml: not valid XML"),
        ("voc", {"é 1.xml": VOC.replace("60", "nan")}, "1.xml: object 1: 'nan' is not a number"),
        ("voc", {"lost.xml": VOC}, "lost.xml: there is no photo of that name"),
        ("coco", {"copy.json": json.dumps(COCO)}, "is listed twice"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, form, changed, message):
    with pytest.raises(VocalError, match=message):
        read(write(tmp_path, LABELS[form] | changed), form)


def test_the_four_forms_of_voc100_give_the_same_boxes_and_split(shared):
    forms = {
        "pascalvoc_format": "voc",
        "yolo_format": "yolo",
        "coco_format_v1": "coco",
        "coco_format_v2": "coco",
    }
    first, *others = (read(shared / "data/voc100", form, annotations=name) for name, form in forms.items())
    expected = sorted(named_boxes(first))
    assert len(expected) == 273
    for other in others:
        found = sorted(named_boxes(other), key=lambda row: (*row[:2], *map(round, row[2:])))
        assert [row[:2] for row in found] == [row[:2] for row in expected]
        np.testing.assert_allclose([row[2:] for row in found], [row[2:] for row in expected], atol=0.01)
        assert set(other.images.filter("scored")["path"]) == set(first.images.filter("scored")["path"])
    assert first.images["scored"].sum() == 30


def test_a_datasets_own_split_and_captions_are_kept(tmp_path):
    dataset = read(scenes.coco_mini(tmp_path), "coco", novel=["Dog"])
    assert dataset.images.select(pl.col("train", "scored").sum()).row(0) == (18, 8)
    assert len(dataset.captions) == 36
    assert [entry.name for entry in dataset.vocabulary if entry.group == "novel"] == ["dog"]


@pytest.mark.slow
def test_a_new_project_runs_on_a_small_dataset_and_its_page_keeps_names_as_text(
    tmp_path, siglip, dino, owl, instruct_model
):
    content = scenes.scenes(tmp_path / "my data", range(1, 13))
    content["categories"] = [c | {"name": f"<script>{c['name']} {{{{ 7 }}}}"} for c in content["categories"]]
    scenes.write_json(tmp_path / "my data/labels.json", content)
    project = Project(tmp_path)
    shutil.rmtree(project.root)
    project.root.mkdir()
    values = {
        "data": {"dataset": "shapes", "format": "coco", "root": "../my data"},
        "describe": {"model": instruct_model},
        "backtranslate": {"pivots": []},
        "encoder": {"model": siglip, "image_size": 64, "appearance": dino},
        "regions": {"model": owl},
        "train_vision": {"steps": 2},
        "frozen": {"steps": 2},
    }
    pairs = [f"{section}.{k}={json.dumps(v)}" for section, keys in values.items() for k, v in keys.items()]
    project.run("vocal", "init", *(part for pair in pairs for part in ("-S", pair)))
    assert len(stages_run(project.run("dvc", "repro"))) == 16
    figures = project.metrics["shapes"]["multimodal"]
    assert figures["AP50"] == figures["AP50_base"] is not None
    assert figures["AP50_novel"] is figures["synonyms"]["mean"] is None
    page = (project.root / "reports/report.html").read_text()
    assert "&lt;script&gt;dog {{ 7 }}" in page
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(data:|.)', page)) == {"data:", "#"}
    project.run("vocal", "detect", "../my data", "--bank", "data/bank.pt", "--checkpoint", "data/detector.pt")
    assert len(json.loads((project.root / "detections/detections.json").read_text())["images"]) == 12
