"""Datasets as labelling tools and trainers lay them out. Photos are 200 x 100."""

import json
from pathlib import Path

import pytest
from PIL import Image

from tests.formats.datasets.files import (
    BOX,
    NAMES,
    OTHER_BOX,
    OTHER_ROW,
    ROW,
    beside,
    coco,
    photos,
    voc,
    yolo,
)
from vocal.formats.datasets.own import photo_index
from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.examples import classes_shown
from vocal.formats.exports import yolo_files
from vocal.formats.given import Given
from vocal.support.errors import VocalError

LISTS = {"one.txt": "./images/a/1.jpg\n", "two.txt": "./images/b/1.jpg\n"}


@pytest.mark.parametrize(
    ("splits", "more"),
    [
        ("train: images/a\nval: images/b", {}),
        ("path: ../datasets/moved\ntrain: [images/a]\nvalidation: Images\\B\ntest:", {}),
        ("train: ../images/a\nval: ../images/b\ntest: ../test/images", {}),
        ("train: /content/ds/images/a\nval: /content/ds/images/a\ntest: C:/ds/images/b/", {}),
        ("path: .\ntrain: one.txt\nval: two.txt", LISTS),
        ("Train: x.txt\nValidation: y.txt", {"x.txt": "data/images/a/1.jpg", "y.txt": "data/images/b/1.jpg"}),
        (
            "train: one.txt\nval: two.txt",
            LISTS | {"train.txt": LISTS["two.txt"], "val.txt": LISTS["one.txt"]},
        ),
        ("", {"autosplit_train.txt": LISTS["one.txt"], "autosplit_val.txt": LISTS["two.txt"]}),
        ("", {"train.txt": "D:\\ds\\images\\a\\1.jpg\r\n", "valid.txt": "D:\\ds\\images\\b\\1.jpg\r\n"}),
    ],
)
def test_the_stated_split_counts(read, splits, more):
    read(yolo("a/1", "b/1") | {"data.yaml": f"names: [bolt]\n{splits}"} | more)
    assert read.sides == [{"images/a/1.jpg"}, {"images/b/1.jpg"}]


@pytest.mark.parametrize(
    ("splits", "warning", "trained", "scored"),
    [
        ("train: images/val\nval: images/train", "in no split are not used: 3.jpg", ["val/2"], ["train/1"]),
        ("train: images\nval: images/x", "in two splits are not trained on", ["train/1", "val/2"], ["x/3"]),
        (
            "train: images/train\nval: empty.txt",
            "`val` is empty.txt, but no such photos",
            ["train/1"],
            ["val/2"],
        ),
        ("train: images/train\nval: lost", "`val` is lost, but no such photos", ["train/1"], ["val/2"]),
    ],
)
def test_an_odd_split_is_followed_with_a_warning(read, splits, warning, trained, scored):
    read(
        yolo("train/1", "val/2", "x/3") | {"data.yaml": f"names: [bolt]\n{splits}", "empty.txt": ""}, warning
    )
    assert read.sides == [{f"images/{stem}.jpg" for stem in side} for side in (trained, scored)]


def test_a_given_yaml_is_followed_to_its_dataset(read):
    files = {
        f"sets/ds/{name}": text for name, text in (yolo("a/1", "b/1") | {"data.yaml": "names: [x]"}).items()
    }
    mine = "path: ../../sets/ds\ntrain: images/a\nval: images/b\nnames: [bolt]"
    read(files | {"work/cfg/mine.yaml": mine} | photos("work/cfg/plot.png"), given="work/cfg/mine.yaml")
    assert (read.classes, read.sides[1]) == (["bolt"], {"sets/ds/images/b/1.jpg"})


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        ("obj_train_data", "obj_valid_data"),
        ("Train2017", "test-dev"),
        ("tools_train", "tools_val"),
        ("train/test_tube", "val/train_station"),
        ("beaker", "test"),
    ],
)
def test_a_folders_name_may_give_the_split(read, trained, scored):
    read(beside(f"{trained}/1", f"{scored}/1") | NAMES)
    assert read.sides == [{f"{trained}/1.jpg"}, {f"{scored}/1.jpg"}]


@pytest.mark.parametrize(
    "folders", [("beaker", "test_tube"), ("crash test", "car"), ("toy_train", "test_tube")]
)
def test_a_word_in_a_folders_name_is_no_split(read, folders):
    boxes = read(beside(*(f"{name}/1" for name in folders)) | {"classes.txt": "test tube\ntoy train"})
    assert read.sides == [set(boxes)] * 2


def test_a_coco_files_name_goes_before_its_photos_folder(read):
    files = {"train.json": coco("val2017/1.jpg"), "val.json": coco("train2017/2.jpg")}
    read(files | photos("val2017/1.jpg", "train2017/2.jpg"))
    assert read.sides == [{"val2017/1.jpg"}, {"train2017/2.jpg"}]


@pytest.mark.parametrize(
    ("lists", "warning"),
    [
        ({"coco8.yaml": "names: [person]", "data.yaml": "names: [bolt]", "broken.yaml": "names: ["}, ""),
        ({"a/old.yaml": "names: [person]", "mine.yml": "names: {0: bolt}"}, ""),
        ({"data.yaml": "names: [bolt]", "labels/classes.txt": "nut"}, "list different classes"),
        ({"data.yaml": "nc: 2\nnames: [bolt]"}, "`nc` is 2"),
        ({"config/obj.names": "bolt", "args.yaml": "epochs: 3"}, ""),
        ({"_darknet.labels": "bolt"}, ""),
        (NAMES | {"notes.json": '{"categories": [{"id": 0, "name": "bolt"}], "info": {}}'}, ""),
    ],
)
def test_which_list_names_the_classes(read, lists, warning):
    assert read(yolo("1") | lists, warning) == {"images/1.jpg": [BOX]}


def test_each_folder_has_its_own_list(read):
    boxes = read(beside("a/1", "b/1") | {"a/classes.txt": "cat\ndog", "b/classes.txt": "dog\ncat"})
    assert [boxes[f"{folder}/1.jpg"][0][0] for folder in "ab"] == read.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("shape", "rest"),
    [
        ("kpt_shape: [2, 3]", ".4 .4 2 .6 .6 1"),
        ("kpt_shape: [3, 2]", ".1 .1 .9 .9 .5 .5"),
        ("kpt_shape: [17, 3]", ".5 .5 2 " * 17 + ".87"),
        ("", ".4 .4 2 .6 .6 0"),
    ],
)
def test_keypoints_are_no_polygon(read, shape, rest):
    files = yolo("1", row=f"{ROW.strip()} {rest}") | {"data.yaml": f"names: [bolt]\n{shape}"}
    assert read(files) == {"images/1.jpg": [BOX]}


def test_a_polygon_on_the_photos_edge_is_no_pose(read):
    boxes = read(yolo("1", row="0 .4 .4 .6 .4 .8 .5 1 .6 .5 1") | NAMES)
    assert boxes == {"images/1.jpg": [("bolt", 80, 40, 200, 100)]}


@pytest.mark.parametrize(
    ("more", "backgrounds", "warning"),
    [
        ({"data.yaml": "train: images\nval: images\nnames: [bolt]"}, ["images/none/1.jpg"], ""),
        (NAMES, ["images/none/1.jpg"], ""),
        (
            NAMES | {"train.txt": "images/some/1.jpg\nx/2.jpg"} | photos("x/2.jpg"),
            ["images/none/1.jpg", "x/2.jpg"],
            "",
        ),
        (NAMES | photos("images/test/2.jpg"), ["images/none/1.jpg"], "left out images/test/2.jpg"),
        (NAMES | photos("images/some/1.png"), ["images/none/1.jpg"], "left out images/some/1.png"),
        (NAMES | photos("runs/plot.png"), ["images/none/1.jpg"], "left out runs/plot.png"),
        (
            NAMES | {"labels/lost/1.txt": ROW, "labels/lost/2.txt": ROW} | photos("images/lost/2.jpg"),
            None,
            "labels/lost/1.txt",
        ),
    ],
)
def test_a_photo_without_a_label_file_shows_nothing(read, more, backgrounds, warning):
    boxes = read(yolo("some/1") | photos("images/none/1.jpg") | more, warning)
    assert [name for name, found in boxes.items() if not found] == (backgrounds or ["images/none/1.jpg"])
    assert boxes["images/some/1.jpg"] == [BOX]


@pytest.mark.parametrize(
    ("photo", "label"),
    [("images/{}/1", "labels/{}/1"), ("{}/1", "{}/1"), ("{}/rgb/1", "{}/boxes/1"), ("raw/{}/1", "yolo/{}/1")],
)
@pytest.mark.parametrize("folders", [("cam", "cam/night"), ("a/b", "b/a")])
def test_frames_of_one_name_get_their_own_labels(read, photo, label, folders):
    first, second = names = [photo.format(folder) + ".jpg" for folder in folders]
    labels = {
        label.format(folder) + ".txt": row for folder, row in zip(folders, (ROW, OTHER_ROW), strict=True)
    }
    assert read(photos(*names) | labels | NAMES) == {first: [BOX], second: [OTHER_BOX]}


@pytest.mark.parametrize(
    ("photo", "files"),
    [
        ("images/écrou 1.png", NAMES | {"labels/%C3%A9crou%201.txt": ROW}),
        ("images/50%25.png", NAMES | {"labels/50%25.txt": ROW}),
        ("images/a.png", NAMES | {"labels/0a1b2c3d-a.txt": ROW}),
        ("images/a.jpg.png", NAMES | {"labels/a.jpg.txt": ROW}),
        ("images/deep/a.png", NAMES | {"labels/a.png.txt": ROW}),
        ("up/é 1.png", {"result.json": coco("/data/local-files/?d=up/%C3%A9%201.png")}),
        ("images/a.png", {"a.json": coco("a.png"), "preview/a.jpg": None}),
        ("images/a.png", {"Annotations/a.xml": voc("a.png"), "preview/a.jpg": None}),
        ("images/a.jpg", {"Annotations/a.xml": voc("a.jpg"), "preview/a.jpg": None}),
        ("raw/a.jpg", {"xml/a.xml": voc("a.jpg", more="<folder>raw</folder>"), "small/a.jpg": None}),
        ("JPEGImages/a.jpg", {"Annotations/a.xml": voc("a"), "SegmentationClass/a.png": None}),
        ("shot.jpg", {"label 1.xml": voc("shot.jpg")}),
    ],
)
def test_the_photo_that_a_label_means(read, photo, files):
    assert read(photos(photo) | files) == {photo: [BOX]}


def test_photos_whose_labels_were_not_chosen_are_no_backgrounds(read):
    files = yolo("a/1", "b/1") | photos("images/none/1.jpg") | NAMES
    assert read(files, annotations=Path("labels/a")) == {"images/a/1.jpg": [BOX], "images/none/1.jpg": []}


def test_short_names_of_cut_outs_may_differ_in_case_alone():
    pictures = {name: Image.new("L", (9, 9)) for name in ("K", "k", "Mug", "mug")}
    assert [given.name for given in Given().plus(None, pictures, None, None).classes] == ["K", "k", "Mug"]


def test_the_yolo_export_reads_back(read):
    names = ["1.jpg", "a/1.jpg", "a/images/1.jpg", "labels/1.jpg"]
    found = [PhotoResult(name, 200, 100, [Detection("bolt", 0.9, BOX[1:])]) for name in names]
    files = {name: text.decode() for name, text in yolo_files(found, ["bolt"]).items()}
    files |= photos(*(f"{folder}/{name}" for name in names for folder in ("images", "drawn")))
    assert read(files) == {f"images/{name}": [BOX] for name in names}
    assert read.sides == [{line[2:] for line in files[f"{side}.txt"].split()} for side in ("train", "val")]


def test_a_copied_xml_file_labels_the_photo_of_its_name(read):
    files = photos("a.jpg", "copy.jpg") | {"a.xml": voc("a.jpg"), "copy.xml": voc("a.jpg")}
    assert read(files, "copy.xml: <filename> is another photo's") == {"a.jpg": [BOX], "copy.jpg": [BOX]}


@pytest.mark.parametrize(
    ("files", "classes", "warning"),
    [
        (yolo("1") | {"data.yaml": "names: [King, king, red_cell]"}, ["King", "king", "red_cell"], ""),
        (yolo("1") | {"data.yaml": json.dumps({"names": ["tea 🍵"]})}, ["tea 🍵"], ""),
        (
            {"1.json": coco("1.jpg", categories=[{"id": 1, "name": "K"}, {"id": 2, "name": "k"}])},
            ["K", "k"],
            "",
        ),
        ({"1.xml": voc("1.jpg", "K"), "2.xml": voc("2.jpg", "k")}, ["K", "k"], ""),
        ({"1.xml": voc("1.jpg", "King", "king")}, ["King", "king"], ""),
        ({"1.xml": voc("1.jpg", "Bolt"), "2.xml": voc("2.jpg", "bolt")}, ["Bolt"], "one class: Bolt, bolt"),
    ],
)
def test_names_stay_as_typed(read, tmp_path, files, classes, warning):
    read(files if "data.yaml" in files else files | photos("1.jpg", "2.jpg"), warning)
    assert (
        read.classes == [given.name for given in Given().plus(None, tmp_path, None, None).classes] == classes
    )


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"1.txt": ROW + "0 0.50 0.50 0.20 0.20"} | NAMES, "1 boxes that are duplicates, in 1.jpg"),
        ({"1.xml": voc("1.jpg", "bolt", "bolt")}, "1 boxes that are duplicates, in 1.jpg"),
        ({"a.json": coco("1.jpg", boxes=[{}, {}])}, "1 boxes that are duplicates, in 1.jpg"),
        ({"a.json": coco("1.jpg", boxes=[{"bbox": [120, 60, -40, -20]}])}, "backwards, in 1.jpg"),
        ({"a.json": coco("1.jpg", boxes=[{"bbox": [80, 60, 40, -20], "area": -800}])}, "backwards"),
        ({"a.json": coco("1.jpg", image={"id": "cam_7"}, boxes=[{"image_id": "cam_7"}])}, ""),
        ({"a.json": coco("1.jpg", boxes=[{"image_id": "0", "category_id": 1.0, "iscrowd": 0.0}])}, ""),
        ({"a.json": coco("1.jpg", image={"id": 10**30}, boxes=[{"image_id": 10**30, "iscrowd": "0"}])}, ""),
        (
            {"a.json": coco("1.jpg", categories=[{"id": "b", "name": "bolt"}], boxes=[{"category_id": "b"}])},
            "",
        ),
        ({"a.json": coco("1.jpg", image={"width": None, "height": None}), "b.json": coco()}, ""),
        ({"a.json": coco("1.jpg", boxes=[{"iscrowd": 1}])}, "`iscrowd` boxes of bolt are taken for masks"),
    ],
)
def test_one_plain_box_however_it_is_written(read, files, warning):
    assert read(photos("1.jpg") | files, warning) == {"1.jpg": [BOX]}
    assert read.crowds == [False]


def test_a_crowd_among_objects_stays_one_unless_cvat_wrote_it(read):
    mask = {"iscrowd": 1, "bbox": [1, 1, 9, 9], "attributes": {"occluded": False}}
    read(photos("1.jpg") | {"a.json": coco("1.jpg", boxes=[{}, {"iscrowd": 1.0}, mask])}, "masks")
    assert read.crowds == [False, True, False]


@pytest.mark.parametrize(
    ("parent", "used", "classes"), [("tools", 1, []), ("Bolt", 1, []), ("tools", 0, ["tools"])]
)
def test_roboflows_parent_is_a_class_only_if_it_has_a_box(read, parent, used, classes):
    named = [(parent, "none"), ("bolt", parent), ("nut", parent), ("person", "person")]
    categories = [{"id": i, "name": name, "supercategory": above} for i, (name, above) in enumerate(named)]
    read(photos("1.jpg") | {"a.json": coco("1.jpg", categories=categories, boxes=[{"category_id": used}])})
    assert read.classes == [*classes, "bolt", "nut", "person"]


GUESS = {"attributes": {"confirmed": False}, "score": 0.4, "bbox": [1, 1, 9, 9]}
TAUGHT = photos("images/1.jpg", "images/2.jpg", "images/3.jpg")
SUGGESTED = {"data.yaml": "train: images\nval: images\nnames: [bolt]", "suggested/2.txt": OTHER_ROW}


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.json": coco(
                *TAUGHT, boxes=[{"attributes": {"confirmed": True}}, GUESS, GUESS | {"image_id": 1}]
            )
        },
        SUGGESTED | {"labels/1.txt": ROW, "suggested/1.txt": OTHER_ROW},
        SUGGESTED | {"labels/1.txt": ROW, "labels/2.txt": "", "labels/3.txt": "", "suggested/3.txt": ""},
    ],
)
def test_a_models_guess_is_neither_a_label_nor_makes_a_negative(read, tmp_path, files):
    assert read(TAUGHT | files, "left out") == {"images/1.jpg": [BOX], "images/3.jpg": []}
    assert [Path(example.photo).name for example in classes_shown(tmp_path)[1]] == ["3.jpg"]


@pytest.mark.parametrize("record", [{}, {".vocal-detect.jsonl": ""}])
def test_drawings_and_other_versions_are_not_part_of_a_stated_dataset(read, record):
    files = yolo("a/1", "b/1") | LISTS | {"data.yaml": "train: one.txt\nval: two.txt\nnames: [bolt]"}
    files |= photos("drawn/a/1.jpg", "drawn/b/1.jpg") | {"old/a/1.txt": OTHER_ROW} | record
    assert read(files, "old/a/1.txt") == {"images/a/1.jpg": [BOX], "images/b/1.jpg": [BOX]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            yolo("1") | {"a.yaml": "names: [a]", "b.yaml": "names: [b]"},
            r"a\.yaml and .*b\.yaml list different",
        ),
        (beside("a/1", "b/2", "c/3") | {"a/x.names": "a", "b/x.names": "b"}, "list different classes"),
        (yolo("1") | NAMES | {"old/1.txt": OTHER_ROW}, "label one photo"),
        (photos("a/1.jpg", "b/1.jpg") | NAMES | {"labels/1.txt": ROW}, "could be any of"),
        (yolo("1", row=ROW.strip() + " .1 .1") | {"data.yaml": "names: [a]\nkpt_shape: [2, 3]"}, "6 numbers"),
        (photos("a/1.jpg", "b/2.jpg") | {"x.json": coco("b/1.jpg")}, "photos that do not exist"),
        (
            photos("1.jpg") | {"x.json": coco("1.jpg", boxes=[{"image_id": "x"}])},
            "image_id 'x', which is not",
        ),
        (photos("1.jpg") | {"x.json": coco("1.jpg", boxes=[GUESS])}, "none of its 1 boxes is confirmed"),
        (TAUGHT | SUGGESTED, "none of its boxes is confirmed"),
        (TAUGHT | {"annotations.xml": "<annotations/>"}, "no annotations in the format cvat"),
    ],
)
def test_what_stays_unclear_is_refused(read, files, message):
    with pytest.raises(VocalError, match=message):
        read(files)


def test_the_work_of_pairing_grows_with_the_frames_alone(monkeypatch):
    calls, parts_of = [], photo_index.parts_of
    monkeypatch.setattr(photo_index, "parts_of", lambda path: calls.append(path) or parts_of(path))

    def work(clips):
        calls.clear()
        frames = {f"{side}/{clip}/0": None for side in "ab" for clip in range(clips)}
        index = photo_index.PhotoIndex(Path("/ds"), [Path(f"/ds/raw/{frame}.jpg") for frame in frames])
        for frame in frames:
            assert index.find("0.txt", Path(f"/ds/yolo/{frame}.txt")) == Path(f"/ds/raw/{frame}.jpg")
        return len(calls)

    assert work(400) <= 4 * work(100)
