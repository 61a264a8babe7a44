"""Readers and downloads."""

import io
import json
import random
import tarfile
import zipfile

import pytest

from tests import scenes
from tests.servers import file_server
from vocal.formats.datasets.archives import Archive
from vocal.formats.datasets.coco_mini import fetch_coco_mini, read_coco_mini
from vocal.formats.datasets.download import download
from vocal.formats.datasets.lvis import read_lvis
from vocal.formats.datasets.sample import unpack_sample
from vocal.support.errors import VocalError


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize(
    ("held", "asked"), [(b"", [0]), (b"0123", [4]), (b"0123456789", [10]), (b"x" * 11, [11, 0])]
)
def test_a_download_goes_on_from_where_it_stopped(tmp_path, held, asked):
    (tmp_path / "file.partial").write_bytes(held)
    with file_server({"/file": b"0123456789"}, ranges := []) as url:
        assert download(f"{url}/file", tmp_path / "file").read_bytes() == b"0123456789"
    assert ranges == asked


def test_an_archive_is_unpacked_once_and_a_damaged_one_leaves_nothing(tmp_path):
    files = {"/good.zip": zipped({"photos/a.jpg": "a", "other.txt": "b"}), "/bad.zip": b"no archive"}
    with file_server(files, ranges := []) as url:
        for _ in range(2):
            Archive(f"{url}/good.zip", "set", ("photos",)).fetch(tmp_path)
        assert len(ranges) == 1
        with pytest.raises(VocalError, match="damaged"):
            Archive(f"{url}/bad.zip", "set", ("more",)).fetch(tmp_path)
        with pytest.raises(VocalError, match="404"):
            Archive(f"{url}/absent.zip", "set", ("more",)).fetch(tmp_path)
    assert sorted(path.name for path in (tmp_path / "set").rglob("*")) == ["a.jpg", "photos"]


def test_a_tar_archive_is_unpacked_and_one_that_is_cut_short_leaves_nothing(tmp_path):
    (tmp_path / "a.jpg").write_bytes(photo := random.Random(0).randbytes(50_000))
    with tarfile.open(tmp_path / "patch.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.jpg", "patch/a.jpg")
    whole = (tmp_path / "patch.tar.gz").read_bytes()
    with file_server({"/whole.tar.gz": whole, "/cut.tar.gz": whole[:30_000], "/page.tar.gz": b"<p>"}) as url:
        for name in ("cut", "page"):
            with pytest.raises(VocalError, match="damaged"):
                Archive(f"{url}/{name}.tar.gz", "set", ("patch",)).fetch(tmp_path)
        assert not list((tmp_path / "set").iterdir())
        Archive(f"{url}/whole.tar.gz", "set", ("patch",)).fetch(tmp_path)
    assert (tmp_path / "set/patch/a.jpg").read_bytes() == photo


def test_coco_mini_is_cut_out_of_cocos_files(tmp_path):
    coco = scenes.coco(tmp_path) / "coco"
    scenes.write_json(coco / "annotations/captions_val2017.json", {"images": [], "annotations": []})
    files = {f"/{path.relative_to(coco)}": path.read_bytes() for path in coco.glob("*/*.jpg")}
    annotations = {f"annotations/{path.name}": path.read_bytes() for path in coco.glob("annotations/*")}
    with file_server(files | {"/annotations/annotations_trainval2017.zip": zipped(annotations)}) as url:
        ids = {"train": {"train2017": [2, 3], "val2017": [101]}, "val": {"val2017": [103]}}
        fetch_coco_mini(tmp_path / "mini", ids, url)
    dataset = read_coco_mini(tmp_path / "mini")
    assert dataset.images.select("source_id", "scored").rows() == [
        (2, False),
        (3, False),
        (101, False),
        (103, True),
    ]
    assert (len(dataset.boxes), len(dataset.captions)) == (8, 4)


def test_a_wheel_with_another_hash_is_not_unpacked(tmp_path):
    (wheel := tmp_path / "sample.whl").write_bytes(
        zipped({"nrtk_explorer/test_data/coco-od-2017/a.jpg": "a"})
    )
    with pytest.raises(VocalError, match="SHA-256"):
        unpack_sample(wheel, tmp_path / "sample")
    assert not (tmp_path / "sample").exists()


def test_lvis_finds_photos_by_url_and_calls_rare_classes_novel(tmp_path):
    dataset = read_lvis(scenes.lvis(tmp_path))
    assert [entry.name for entry in dataset.vocabulary if entry.group == "novel"] == ["dog", "cake"]
    assert dataset.vocabulary[0].synonyms == ("toy bicycle",)
    assert {path.split("/")[-2] for path in dataset.images.filter("scored")["path"]} == {
        "train2017",
        "val2017",
    }


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"category_id": 99}, "category_id 99, which is not listed"),
        ("annotations", {"bbox": [1, 2, -3, 4]}, "is not \\[x, y, width, height\\]"),
        ("annotations", {"bbox": [1, 2, 3]}, "annotations\\[0\\].bbox"),
        ("images", {"file_name": "lost.jpg"}, "photos that do not exist"),
        ("images", {"id": 102}, "more than one image has the id 102"),
    ],
)
def test_a_faulty_annotation_file_is_named_with_its_fault(tmp_path, part, change, message):
    path = scenes.coco_mini(tmp_path) / "annotations/instances_val.json"
    content = json.loads(path.read_text())
    content[part][0] |= change
    path.write_text("\ufeff" + json.dumps(content))
    with pytest.raises(VocalError, match=f"instances_val.json.*{message}"):
        read_coco_mini(tmp_path)
