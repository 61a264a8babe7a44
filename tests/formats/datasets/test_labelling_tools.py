"""The files that LabelMe, X-AnyLabeling, Label Studio and CVAT keep for themselves."""

import base64
import io
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.formats.datasets.files import (
    BOX,
    CVAT_BOX,
    NAMES,
    PHOTO,
    REGION,
    ROW,
    annotation,
    cvat,
    labelme,
    photos,
    task,
    write,
)
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.examples import classes_shown
from vocal.formats.photos import open_photo
from vocal.params import DataParams
from vocal.support.errors import VocalError
from vocal.teach.labels import take_labels
from vocal.teach.project import Project

DIAMOND = [[100, 40], [120, 50], [100, 60], [80, 50]]
EMBEDDED = base64.b64encode(PHOTO.getvalue()).decode()
TOOLS = {
    "labelme": ("a.json", labelme("a.png", {})),
    "label-studio": ("project.json", json.dumps([task("/data/upload/1/0a1b2c3d-a.png", annotation(REGION))])),
    "cvat": ("annotations.xml", cvat({"a.png": CVAT_BOX})),
}


@pytest.mark.parametrize("form", TOOLS)
def test_each_is_found_and_serves_the_pipeline_and_the_teach_page(read, tmp_path, form):
    name, text = TOOLS[form]
    files = {"ds/images/a.png": None, f"ds/labels/{name}": text}
    assert read(files, given="ds") == read({}, given=f"ds/labels/{name}") == {"ds/images/a.png": [BOX]}
    assert len(read_own_dataset(DataParams(dataset="mine", format=form, root=tmp_path / "ds"), 0).boxes) == 1
    apart = write(tmp_path / "downloads/new", {name: text}) / name
    with closing(Project(tmp_path / "ds/images", tmp_path / "taught")) as project:
        take_labels(project, apart)
        assert [(b.photo, *b.box) for b in project.answers.said.boxes.values()] == [("a.png", *BOX[1:])]


def test_an_export_goes_before_the_tools_files_beside_it(read):
    files = photos("a.png") | NAMES | {"a.txt": ROW, "a.json": labelme("a.png", {"label": "old"})}
    assert read(files, "those in yolo are used") == {"a.png": [BOX]}


@pytest.mark.parametrize(
    "shapes",
    [
        [{"points": [[80, 40], [120, 40], [120, 60], [80, 60]]}],
        *([{"shape_type": kind, "points": DIAMOND}] for kind in ("polygon", None, "rotation")),
        [{"shape_type": "oriented_rectangle", "points": DIAMOND}],
        [{"shape_type": "mask", "mask": "iVBOR"}],
        [{"shape_type": "ellipse", "points": [[120, 40], [120, 60], [80, 60], [80, 40]]}],
        [{"shape_type": "polygon", "points": half, "group_id": 0} for half in (DIAMOND[:3], DIAMOND[1:])],
    ],
)
def test_labelme_shapes(read, shapes):
    assert read(photos("a.png") | {"a.json": labelme("a.png", *shapes)}) == {"a.png": [BOX]}


def test_a_labelme_circle_is_its_middle_and_a_point_on_it(read):
    circle = {"shape_type": "circle", "points": [[100, 50], [106, 58]]}
    assert read(photos("a.png") | {"a.json": labelme("a.png", circle)}) == {
        "a.png": [("bolt", 90, 40, 110, 60)]
    }


@pytest.mark.parametrize("stated", ["..\\images\\a.png", "D:\\old\\a.png", "renamed.png", "a.jpg"])
def test_labelmes_photo_is_found(read, stated):
    files = photos("images/a.png") | {"labels/a.json": labelme(stated, {}, imageData=EMBEDDED)}
    assert read(files) == {"images/a.png": [BOX]}


@pytest.mark.parametrize("others", [{}, photos("x/a.png") | {"x/a.json": labelme("a.png")}])
def test_a_photo_that_is_gone_comes_from_image_data(tmp_path, others):
    write(tmp_path, others | {"y/a.json": labelme("a.png", {}, imageData=EMBEDDED)})
    (example,) = classes_shown(tmp_path)[0][0].examples
    assert tmp_path not in Path(example.photo).parents
    assert Path(example.photo).read_bytes() == PHOTO.getvalue()


def test_the_name_of_a_photos_own_file_is_no_split(read):
    files = {f"{stem}.json": labelme(f"{stem}.png", {}) for stem in ("train_1", "test_1")}
    read(files | photos("train_1.png", "test_1.png"))
    assert read.sides[0] == read.sides[1]


@pytest.mark.parametrize(
    ("values", "box"),
    [
        ([REGION | {"rotation": 90}], ("bolt", 60, 40, 80, 80)),  # about its first corner, in pixels
        ([{"points": [[x / 2, y] for x, y in DIAMOND], "polygonlabels": ["bolt"]}], BOX),
        ([{"x": 50, "y": 50, "radiusX": 5, "radiusY": 20, "rotation": 90, "ellipselabels": ["bolt"]}], BOX),
        ([REGION | {"rectanglelabels": []} | more for more in ({}, {"labels": ["bolt"]})], BOX),
        ([REGION, REGION | {"rectanglelabels": [], "choices": ["rusty"]}, {}], BOX),
    ],
)
def test_label_studio_regions(read, values, box):
    assert read(photos("a.png") | {"p.json": json.dumps([task("a.png", annotation(*values))])}) == {
        "a.png": [box]
    }


@pytest.mark.parametrize(
    ("photo", "stated"),
    [
        ("my shot (1).png", "/data/upload/3/0a1b2c3d-my_shot_1.png"),
        ("0a1b2c3d-a.png", "/data/upload/3/0a1b2c3d-a.png"),
        ("up/é 1.png", "/data/local-files/?d=up/%C3%A9%201.png"),
        ("upload/1/a.png", "/data/local-files/?d=x/upload/1/a.png"),
        ("a.png", "/photos/a"),
        ("a.png", "s3://bucket/a.png?signature=x/y"),
        ("a.png", "/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-a.png"),
        ("é.png", "https://ls.example/storage-data/uploaded?x=1&filepath=upload%2F3%2F0a1b2c3d-%C3%A9.png"),
        ("a.png", "/tasks/1/resolve/?fileuri=czM6Ly9iL2EucG5n"),
        ("a.png", "/tasks/1/presign/?fileuri=gs://bucket/a.png"),
    ],
)
def test_label_studios_photo_is_found(read, photo, stated):
    files = photos(photo, "3/other.png") | {"p.json": json.dumps([task(stated, annotation(REGION))])}
    assert read(files) == {photo: [BOX]}


@pytest.mark.parametrize(
    ("flags", "difficult"), [({"Difficult": True}, True), ({"difficult": False, "wet": True}, False)]
)
def test_labelmes_flags(read, flags, difficult):
    files = photos("a.png", "b.png", "c.png") | {
        "a.json": labelme("a.png", {"flags": flags}, flags={"Bolt": True}),
        "b.json": labelme("b.png", flags={"bolt": True}),
        "c.json": labelme("c.png", flags={"bolt": False}),
    }
    assert read(files, "may show an object: b.png") == {"a.png": [BOX], "c.png": []}
    assert (read.crowds, read.classes) == ([difficult], ["bolt"])


def test_only_submitted_annotations_count(read, tmp_path):
    wrong = REGION | {"x": 1}
    tasks = [
        task("1.png", annotation(REGION, updated_at="2025-02"), annotation(wrong, updated_at="2025-01")),
        task("2.png", annotation(REGION, ground_truth=True), annotation(wrong)),
        task("3.png", annotation()),
        task("4.png", annotation(wrong, was_cancelled=True)),
        task("gone.png", predictions=[annotation(wrong)]),
    ]
    files = photos("1.png", "2.png", "3.png", "4.png") | {"p.json": json.dumps(tasks)}
    assert read(files, "left out 2 tasks") == {"1.png": [BOX], "2.png": [BOX], "3.png": []}
    assert [(one.label, one.presumed) for one in classes_shown(tmp_path)[1]] == [("3.png", False)]


def test_json_min(read):
    records = [
        {"image": "1.png", "id": 1, "label": [REGION], "annotator": 1, "annotation_id": 5},
        {"image": "2.png", "id": 2, "annotator": None, "annotation_id": None},
    ]
    assert read(photos("1.png", "2.png") | {"p.json": json.dumps(records)}, "1 tasks") == {"1.png": [BOX]}


@pytest.mark.parametrize("form", TOOLS)
@pytest.mark.parametrize("labelled_upright", [True, False])
def test_a_phone_photo_is_cut_where_it_was_labelled(tmp_path, form, labelled_upright):
    photo, exif = Image.new("L", (200, 100)), Image.Exif()
    photo.paste(255, (80, 40, 120, 60))
    exif[ExifTags.Base.Orientation] = 6
    (photo.rotate(90, expand=True) if labelled_upright else photo).save(
        stored := io.BytesIO(), "PNG", exif=exif
    )
    (example,) = classes_shown(write(tmp_path, dict([TOOLS[form], ("a.png", stored.getvalue())])))[0][
        0
    ].examples
    assert np.asarray(open_photo(example.photo, example.labelled_size).crop(example.box)).min() == 255


@pytest.mark.parametrize(
    "shapes",
    [
        '<box label="bolt" xtl="90" ytl="30" xbr="110" ybr="70" rotation="270.00"/>',
        '<ellipse label="bolt" cx="100" cy="50" rx="10" ry="20" rotation="90"/>',
        '<mask label="bolt" rle="0, 800" left="80" top="40" width="40" height="20"/>',
        '<polygon label="bolt" points="80,40;90,40;90,50" group_id="1"/>'
        '<polygon label="bolt" points="120.00,60.00;110,60;110,50" group_id="1"/>',
    ],
)
def test_cvat_shapes(read, shapes):
    assert read(photos("a.png") | {"annotations.xml": cvat({"a.png": shapes})}) == {"a.png": [BOX]}


def test_a_cvat_project_has_subsets_and_declares_its_classes(read):
    types = {"nut": "any", "night": "tag", "bolt": "rectangle"}
    declared = "".join(
        f"<label><name>{name}</name><type>{kind}</type></label>" for name, kind in types.items()
    )
    images = "".join(f'<image name="1.png" subset="{s}">{CVAT_BOX}</image>' for s in ("Train", "Validation"))
    text = cvat({}, f"<meta><project><labels>{declared}</labels></project></meta>{images}")
    read(photos("images/Train/1.png", "images/Validation/1.png") | {"annotations.xml": text})
    assert (read.classes, read.sides) == (
        ["nut", "bolt"],
        [{"images/Train/1.png"}, {"images/Validation/1.png"}],
    )


TRACK = "".join(
    CVAT_BOX.replace('label="bolt"', f'frame="{frame}" outside="{int(frame == 2)}"') for frame in range(3)
)
TRACKED = {"annotations.xml": cvat({}, f'<track id="0" label="bolt">{TRACK}</track>')}


def test_a_track_labels_the_frames_in_which_it_is_seen(read):
    frames = [f"images/frame_00000{frame}.PNG" for frame in range(3)]
    assert read(photos(*frames) | TRACKED) == {frame: [BOX] for frame in frames[:2]}


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": labelme("a.png", {"score": 0.8})},
        {"annotations.xml": cvat({"a.png": CVAT_BOX.replace("/>", ' source="auto"/>')})},
    ],
)
def test_a_models_boxes_are_not_taken_in_silence(read, files):
    assert read(photos("a.png") | files, "1 labels were made by a model") == {"a.png": [BOX]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (TRACKED, "has tracks, but there is no photo frame_000000"),
        ({"annotations.xml": cvat({"b.png": CVAT_BOX})}, "there is no photo b.png"),
        ({"annotations.xml": cvat({"a.png": '<box label="bolt"/>'})}, "a.png: the box of bolt has no xtl"),
        ({"annotations.xml": "<annotations>"}, "not valid XML"),
        ({"a.json": labelme("a.png", {"shape_type": "spline"})}, "shape 1: cannot read a 'spline'"),
        ({"b.json": labelme("b.png", {})}, "there is no photo b.png .* and no imageData"),
        (
            {"p.json": json.dumps([task("", annotation(REGION), data={"video": "a.mp4"})])},
            "task 1 must have one photo",
        ),
        ({"p.json": json.dumps([task("a.png", annotation(REGION | {"x": "left"}))])}, r"p.json: .*\$\.x"),
        ({"p.json": json.dumps([task("a.png")])}, "no photo is labelled yet"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(read, files, message):
    with pytest.raises(VocalError, match=message):
        read(photos("a.png") | files)
