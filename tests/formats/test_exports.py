"""Other tools read the exports as they were meant."""

import csv
import io
import json
import re
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import pytest
import supervision
from PIL import Image
from pycocotools import mask as coco_mask

from vocal.formats.detections import Detection, MaskedDetection, PhotoResult
from vocal.formats.exports import coco_files, csv_files, export_names, parquet_files, yolo_files
from vocal.formats.masks import encoded
from vocal.formats.photos import open_photo
from vocal.formats.portable_names import portable_names
from vocal.formats.yolo_images import image_files
from vocal.support.errors import VocalError
from vocal.support.files import write_bytes

MUG = Detection("mug", 0.5, (1, 2, 30, 40))
ROWS, COLUMNS = np.mgrid[:120, :200]
DISC = np.hypot(ROWS - 60, COLUMNS - 50) < 40
MASKS = [DISC, DISC | ((abs(ROWS - 30) < 20) & (abs(COLUMNS - 160) < 25)), np.zeros_like(DISC)]
MASKED = [MaskedDetection("mug", 0.5, (10, 10, 190, 100), (200, 120), encoded(mask)) for mask in MASKS]


def written(folder, files):
    Image.new("RGB", (200, 120)).save(folder / "a.png")
    for name, content in files.items():
        write_bytes(folder / name, content)
    return str(folder)


def test_coco_has_the_keys_that_cvat_requires():
    content = json.loads(coco_files([PhotoResult("a.png", 50, 50, [MUG])], ["mug"])["detections.json"])
    assert content["licenses"] == content["annotations"][0]["segmentation"] == []


def test_masks_come_back_whole_from_coco_and_parquet(tmp_path):
    results = [PhotoResult("a.png", 200, 120, MASKED)]
    folder = written(tmp_path, coco_files(results, ["mug"]) | parquet_files(results, ["mug"]))
    ((_, _, read),) = supervision.DetectionDataset.from_coco(folder, f"{folder}/detections.json")
    np.testing.assert_array_equal(read.mask, MASKS)
    rows = json.loads((tmp_path / "detections.json").read_text())["annotations"]
    assert [row["area"] for row in rows] == [mask.sum() for mask in MASKS]
    for runs, mask in zip(pl.read_parquet(tmp_path / "detections.parquet")["mask"], MASKS, strict=True):
        np.testing.assert_array_equal(coco_mask.decode({"size": [120, 200], "counts": runs}), mask)


def test_a_yolo_outline_holds_all_parts_of_a_mask_or_else_the_box(tmp_path):
    folder = written(tmp_path, yolo_files([PhotoResult("a.png", 200, 120, MASKED)], ["mug"]))
    ((_, _, read),) = supervision.DetectionDataset.from_yolo(
        folder, f"{folder}/labels", f"{folder}/data.yaml"
    )
    for found, mask in zip(read.mask[:2], MASKS[:2], strict=True):
        assert (found & mask).sum() / (found | mask).sum() > 0.93
    np.testing.assert_allclose(read.xyxy[2], MASKED[2].box, atol=0.01)


@pytest.mark.parametrize(("count", "sizes"), [(1, (1, 1)), (2, (1, 1)), (20, (16, 4))])
def test_both_splits_get_detections_and_share_no_photo(count, sizes):
    files = yolo_files([PhotoResult(f"{i}.png", 50, 50, [MUG] * (i < 2)) for i in range(count)], ["mug"])
    train, val = (set(files[name].decode().split()) for name in ("train.txt", "val.txt"))
    assert (len(train), len(val)) == sizes
    assert train | val == {f"./images/{i}.png" for i in range(count)}
    assert all(part & {"./images/0.png", "./images/1.png"} for part in (train, val))


def test_a_photo_from_a_folder_named_images_has_its_labels_where_trainers_look():
    files = yolo_files([PhotoResult("a/images/b.png", 50, 50, [MUG])], ["mug"])
    assert files["labels/a/images/b.txt"] == files["images/a/labels/b.txt"] != b""
    assert sorted(files) == sorted(export_names("yolo", ["a/images/b.png"]))
    with pytest.raises(VocalError, match="line break"):
        export_names("yolo", ["a\nb.png"])


@pytest.mark.parametrize("name", ["plain.jpg", "turned.JPG", "turned.tif", "turned.webp", "a.heic", "a.gif"])
def test_opencv_sees_in_images_what_the_detector_saw(tmp_path, name):
    (exif := Image.Exif())[274] = 6 if "turned" in name else 1
    Image.fromarray(np.uint8(DISC * 200)).convert("RGB").save(photo := tmp_path / name, exif=exif)
    ((file, content),) = image_files(name, photo, tmp_path).items()
    assert yolo_files([PhotoResult(name, 1, 1, [])], [])["train.txt"].decode() == f"./{file}\n"
    seen = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    assert np.abs(seen - np.asarray(open_photo(photo), float)).mean() < 1
    assert (content == Path(photo).read_bytes()) == (name == "plain.jpg")


def test_counts_have_zeros_and_no_formula():
    names = ["mug", "=1+1", 'a,"b"', "кружка"]
    results = [
        PhotoResult("@a.png", 9, 9, [MUG, MUG, Detection("=1+1", 1, MUG.box)]),
        PhotoResult("b", 9, 9, []),
    ]
    assert list(csv.reader(io.StringIO(csv_files(results, names)["counts.csv"].decode("utf-8-sig")))) == [
        ["file_name", "mug", "'=1+1", 'a,"b"', "кружка"],
        ["'@a.png", "2", "1", "0", "0"],
        ["b", "0", "0", "0", "0"],
    ]


def test_the_columns_of_counts_are_distinct():
    names = ["file_name", "file_name_2", "=a", "'=a"]
    results = [PhotoResult("a.png", 9, 9, [Detection("file_name", 1, MUG.box)])]
    assert pl.read_csv(csv_files(results, names)["counts.csv"]).to_dicts() == [
        {"file_name": "a.png", "file_name_3": 1, "file_name_2": 0, "'=a": 0, "'=a_2": 0}
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["a/console.jpg", "a/console.png", "crème 1.JPG"],
            ["a/console.jpg", "a/console.png", "crème 1.JPG"],
        ),
        (["CON.jpg", "nul.x.jpg", "com1/a.jpg"], ["_CON~.jpg", "_nul.x~.jpg", "_com1/a~.jpg"]),
        (["a:b.jpg", "a?b.jpg", "a\\b\n.jpg"], ["a_b~.jpg", "a_b~.jpg", "a_b_~.jpg"]),
        (["a./b.jpg", "a /b.jpg"], ["a_/b~.jpg", "a_/b~.jpg"]),
        (["A.jpg", "a.jpg", "a.png"], ["A.jpg", "a~.jpg", "a~.png"]),
        (["A/b.jpg", "a/b.jpg", "a/c.jpg"], ["A/b.jpg", "a/b~.jpg", "a/c.jpg"]),
        (["e\u0301.jpg", "\xe9.jpg"], ["e\u0301.jpg", "\xe9~.jpg"]),
        (["a.png", "a.png.jpg"], ["a.png", "a.png~.jpg"]),
        (["folder/" * 30 + "a.jpg", "猫" * 80 + ".png"], ["a~.jpg", "猫" * 50 + "~.png"]),
    ],
)
def test_only_names_that_another_system_cannot_hold_are_changed(names, expected):
    portable = portable_names(names)
    assert [re.sub("~[0-9a-f]{8}", "~", portable[name]) for name in names] == expected
    assert len({name.casefold() for name in portable.values()}) == len(names)
    assert portable_names(reversed(names)) == portable
