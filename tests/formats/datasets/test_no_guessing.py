"""Labels that are easily misread: turned boxes, further columns, no box at all, or an unknown format."""

import json

import pytest

from tests.formats.datasets.files import (
    BOX,
    CVAT_BOX,
    NAMES,
    REGION,
    ROW,
    annotation,
    coco,
    cvat,
    labelme,
    photos,
    task,
    voc,
    write,
    yolo,
)
from vocal.formats.examples import classes_shown
from vocal.support.errors import VocalError

ON_END = [90, 30, 20, 40]  # BOX, before a quarter turn


def negatives(root):
    return {example.label: example.presumed for example in classes_shown(root)[1]}


def voc_object(inside):
    return f"<annotation><object><name>bolt</name>{inside}</object></annotation>"


def tags(**values):
    return "".join(f"<{key}>{value}</{key}>" for key, value in values.items())


@pytest.mark.parametrize(
    "files",
    [
        {"x.json": coco("1.jpg", boxes=[{"bbox": ON_END, "attributes": {"rotation": turn}}])}
        for turn in (90.0, "-90")
    ]
    + [
        {"x.json": coco("1.jpg", boxes=[{"attributes": {"rotation": 30}, "segmentation": outline}])}
        for outline in ({"size": [100, 200], "counts": "0"}, [[100, 40, 120, 50, 100, 60, 80, 50]])
    ]
    + [
        {"x.json": coco("1.jpg", boxes=[{"bbox": [], "segmentation": [[80, 40, 120, 40, 99, 60]]}])},
        {"1.xml": voc_object(tags(robndbox=tags(cx=100, cy=50, w=20, h=40, angle=1.5708)))},
        {
            "1.xml": voc_object(
                tags(bndbox=tags(xmin=90, ymin=30, xmax=110, ymax=70))
                + tags(attributes=tags(attribute=tags(name="rotation", value=90.0)))
            )
        },
        NAMES | {"1.txt": "0 .5 .4 .6 .5 .5 .6 .4 .5"},
    ],
)
def test_a_turned_box_or_an_outline_becomes_the_box_around_it(read, files):
    assert read(photos("1.jpg") | files) == {"1.jpg": [BOX]}


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ("0 .5 .5 .2 .2 0.91", "taken for a confidence"),
        ("0 .5 .5 .2 .2 0.91 1", "not for a triangle"),
        ("0 .5 .5 .2 .2 0.91 2", ""),
        ("0 .5 .5 .2 .2 0.91 7.0", ""),
        ("0 .5 .4 .6 .5 .5 .6 .4 .5 0.91 7", ""),
        ("0 .4 .4 .6 .4 .5 .6", ""),
    ],
)
def test_columns_after_a_yolo_shape(read, row, warning):
    assert read(yolo("1", row=row) | NAMES, warning) == {"images/1.jpg": [BOX]}


def test_among_polygons_a_triangle_may_end_on_the_edge(read):
    boxes = read(yolo("1", row="0 .4 .4 .6 .4 .5 1\n0 .4 .4 .6 .4 .6 .6 .4 .6") | NAMES)
    assert boxes == {"images/1.jpg": [("bolt", 80, 40, 120, 100), BOX]}


@pytest.mark.parametrize(
    "more", ["90", "-90", "-0.5", "1.57", "3", "90 0.9", "1.57 0.9", "-.7 .9", ".9 .1 .3"]
)
def test_unclear_columns_are_refused_by_line(read, more):
    with pytest.raises(VocalError, match=r"1\.txt: line 2"):
        read(yolo("1", row=f"{ROW}0 .5 .5 .4 .05 {more}") | NAMES)


CAMERA_TRAP = [{"id": 1, "name": "bolt"}, {"id": 2, "name": "empty"}, {"id": 3, "name": "fox"}]
FOUR = photos("1.jpg", "2.jpg", "3.jpg", "4.jpg")
POINT = {"shape_type": "point", "points": [[9, 9]]}
SAID = {"2.jpg": "empty", "3.jpg": "bolt", "4.jpg": "fox"}


@pytest.mark.parametrize(
    "files",
    [
        {
            "x.json": coco(
                *FOUR,
                categories=CAMERA_TRAP,
                boxes=[
                    {},
                    *({"image_id": i, "category_id": c, "bbox": None} for i, c in enumerate((2, 1, 3), 1)),
                ],
            )
        },
        {"annotations.xml": cvat({"1.jpg": CVAT_BOX} | {p: f'<tag label="{n}"/>' for p, n in SAID.items()})},
        {"1.json": labelme("1.jpg", {})}
        | {f"{p}.json": labelme(p, POINT | {"label": n}) for p, n in SAID.items()},
        {
            "p.json": json.dumps(
                [task("1.jpg", annotation(REGION))]
                + [task(p, annotation({"choices": [n]})) for p, n in SAID.items()]
            )
        },
    ],
)
def test_a_label_without_a_box_makes_no_class_and_no_negative(read, tmp_path, files):
    assert read(FOUR | files, "3 labels that have no box") == {"1.jpg": [BOX], "2.jpg": []}
    assert (read.classes, negatives(tmp_path)) == (["bolt"], {"2.jpg": False})


def test_labels_that_all_lack_a_box_are_refused(read):
    with pytest.raises(VocalError, match="no label has a box"):
        read(photos("1.jpg") | {"x.json": coco("1.jpg", boxes=[{"bbox": None}])})


def test_a_photo_whose_box_is_unusable_is_no_negative(read):
    text = coco("1.jpg", "2.jpg", boxes=[{}, {"image_id": 1, "bbox": [0, 0, 0, 0]}])
    assert read(photos("1.jpg", "2.jpg") | {"x.json": text}, "are empty") == {"1.jpg": [BOX]}


def with_marks(marks, boxes):
    content = json.loads(coco(*FOUR, boxes=boxes))
    content["images"] = [
        image | {"complete": mark} for image, mark in zip(content["images"], marks, strict=True)
    ]
    return FOUR | {"x.json": json.dumps(content)}


def test_complete_marks_decide_which_photos_are_negatives(read, tmp_path):
    guess = {"image_id": 1, "attributes": {"confirmed": False}}
    read(with_marks([False, True, False, None], [{}, guess]), "may show an object: 3.jpg")
    assert negatives(tmp_path) == {"2.jpg": False, "4.jpg": True}


@pytest.mark.parametrize(
    ("last", "scored", "warning"), [(True, {"4.jpg"}, "are not scored"), (False, set(FOUR), "false alarm")]
)
def test_partly_labelled_photos_are_scored_only_for_lack_of_others(read, last, scored, warning):
    read(with_marks([False, False, False, last], None), warning)
    assert read.sides == [set(FOUR), scored]


@pytest.mark.parametrize(
    ("files", "presumed"),
    [
        ({"1.txt": ROW, "2.txt": ""} | NAMES, True),
        ({"1.xml": voc("1.jpg"), "2.xml": "<annotation/>"}, True),
        ({"1.xml": voc("1.jpg"), "2.xml": '<annotation verified="yes"/>'}, False),
        ({"1.json": labelme("1.jpg", {}), "2.json": labelme("2.jpg")}, True),
        ({"1.json": labelme("1.jpg", {}), "2.json": labelme("2.jpg", checked=True)}, False),
        ({"annotations.xml": cvat({"1.jpg": CVAT_BOX, "2.jpg": ""})}, True),
    ],
)
def test_a_negative_is_presumed_unless_a_file_declares_it(tmp_path, files, presumed):
    assert negatives(write(tmp_path, photos("1.jpg", "2.jpg") | files)) == {"2.jpg": presumed}


@pytest.mark.parametrize(
    "files",
    [
        {"1.xml": voc("1.jpg"), "2.xml": voc("2.jpg").replace("</name>", "</name><difficult>1</difficult>")},
        {"1.json": labelme("1.jpg", {"difficult": False}), "2.json": labelme("2.jpg", {"difficult": True})},
        {
            "x.json": coco(
                "1.jpg", "2.jpg", boxes=[{"ignore": 0}, {"image_id": 1, "attributes": {"difficult": True}}]
            )
        },
    ],
)
def test_a_difficult_object_is_no_example_and_its_photo_no_negative(read, tmp_path, files):
    read(photos("1.jpg", "2.jpg") | files)
    (bolt,), unwanted = classes_shown(tmp_path)
    assert read.crowds == [False, True]
    assert ([example.label for example in bolt.examples], unwanted) == (["1.jpg [80, 40, 120, 60]"], [])


@pytest.mark.parametrize(
    ("name", "declared", "codec"),
    [
        ("螺母", "gb2312", "gbk"),
        ("ナット", "Shift_JIS", "cp932"),
        ("ナット", "cp932", "cp932"),
        ("écrou", "ISO-8859-1", "latin-1"),
        ("螺母", "UTF-16", "utf-16"),
        ("螺母", "gb2312", "utf-8-sig"),
    ],
)
def test_xml_is_read_in_the_encoding_that_it_declares(read, name, declared, codec):
    text = f'<?xml version="1.0" encoding="{declared}"?>' + voc("1.jpg", name)
    assert read(photos("1.jpg") | {"1.xml": text.encode(codec)}) == {"1.jpg": [(name, *BOX[1:])]}


CUT_OUTS = photos("bolt/shot.jpg", "nut/other.jpg")


@pytest.mark.parametrize(
    "files",
    [
        {"bolt/shot.txt": ROW},
        {"ann/shot.jpg.json": '{"objects": []}'},
        {"_annotations.csv": "filename,class\nshot.jpg,bolt"},
        {"table.csv": "id;x;y;w;h\n7;80;40;40;20".encode("utf-16")},
        {"via.json": '{"shot.jpg1234": {"filename": "shot.jpg", "regions": []}}'},
        {"createml.json": '[{"image": "shot.jpg", "annotations": []}]'},
        {"dlib.xml": "<dataset><images><image file='bolt/shot.jpg'/></images></dataset>"},
        {"labels.zip": "PK"},
        {"train.parquet": "PAR1"},
        photos("images/1.jpg", "masks/1.png"),
    ],
)
def test_a_folder_with_unknown_labels_is_not_one_of_cut_outs(tmp_path, files):
    with pytest.raises(VocalError, match="may hold labels"):
        classes_shown(write(tmp_path, CUT_OUTS | files))


def test_notes_beside_cut_outs_are_no_labels(tmp_path):
    notes = {
        "README.txt": "shot.jpg is mine",
        "notes.txt": "Taken 2024-05-01 12:30",
        "classes.yaml": "bolt:\nnut:",
    }
    assert [given.name for given in classes_shown(write(tmp_path, CUT_OUTS | notes))[0]] == ["bolt", "nut"]
