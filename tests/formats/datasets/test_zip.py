"""Datasets that are still in their ZIP file."""

import stat
import zipfile
from contextlib import closing

import pytest

from tests.formats.datasets.files import BOX, CVAT_BOX, NAMES, contents, cvat, photos, write, yolo
from vocal.formats.datasets.own import unpack
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.examples import classes_shown
from vocal.params import DataParams
from vocal.support.cache import cache_folder
from vocal.support.errors import VocalError
from vocal.teach.labels import take_labels
from vocal.teach.project import Project

DATASET = yolo("é 1") | NAMES


def zipped(folder, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path := folder / "My set.ZIP", "w", method) as archive:
        for name, content in contents(files).items():
            archive.writestr(name, content)
    return path


def unpacked_files():
    return [path for path in cache_folder().rglob("*") if path.is_file()]


@pytest.mark.parametrize("spelt", [str, "set/{}".format, lambda name: name.replace("/", "\\")])
def test_a_zip_is_read_as_its_folder_is_and_unpacked_once(tmp_path, spelt):
    path = zipped(tmp_path, {spelt(name): text for name, text in DATASET.items()} | {"__MACOSX/._a.txt": "x"})
    (example,) = classes_shown(path)[0][0].examples
    assert example.label == "é 1.jpg [80, 40, 120, 60]"
    stamps = {file: file.stat().st_mtime_ns for file in unpacked_files()}
    dataset = read_own_dataset(DataParams(dataset="mine", format="yolo", root=path), 0)
    assert dataset.images["path"].to_list() == [example.photo]
    assert stamps == {file: file.stat().st_mtime_ns for file in unpacked_files()}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "entry", ["/", "./", ".", "\\", "//", "/images/", "images", "images\\", "./classes.txt"]
)
def test_an_entry_that_adds_no_file_is_passed_over(tmp_path, entry):
    path = zipped(tmp_path, {entry: "bolt" * entry.endswith(".txt")} | DATASET)
    assert len(classes_shown(path)[0][0].examples) == 1


def test_a_slash_before_every_name_is_the_archives_top(tmp_path):
    path = zipped(tmp_path, {f"/{name}": text for name, text in DATASET.items()})
    assert classes_shown(path)[0][0].examples[0].photo.startswith(str(cache_folder()))


def test_a_replaced_zip_is_read_anew(tmp_path):
    for name in ("nut", "pin"):
        assert classes_shown(zipped(tmp_path, DATASET | {"classes.txt": name}))[0][0].name == name


@pytest.mark.parametrize("above", ["", "cut-outs/"])
def test_zipped_cut_outs(tmp_path, above):
    assert [given.name for given in classes_shown(zipped(tmp_path, photos(f"{above}nut/1.jpg")))[0]] == [
        "nut"
    ]


@pytest.mark.parametrize("inside", [{}, photos("images/a.png")])
def test_the_teach_page_starts_from_a_zip_with_or_without_the_photos(tmp_path, inside):
    path = zipped(tmp_path, inside | {"annotations.xml": cvat({"a.png": CVAT_BOX})})
    with closing(Project(write(tmp_path / "photos", photos("a.png")), None)) as project:
        take_labels(project, path)
        assert [(b.photo, *b.box) for b in project.answers.said.boxes.values()] == [("a.png", *BOX[1:])]


LINK = zipfile.ZipInfo("link")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "outside the ZIP") for name in ("../a.txt", "a/../../a.txt", "..\\a.txt", "C:\\a.txt")),
        (LINK, "is a link"),
        ("a/" * 60 + "a.txt", "deeper than the limit"),
        ("./classes.txt", "twice"),
    ],
)
def test_an_unsafe_member_is_refused_and_nothing_stays(tmp_path, name, message):
    with pytest.raises(VocalError, match=message):
        classes_shown(zipped(tmp_path, DATASET | {name: "x"}))
    assert not unpacked_files()


def test_an_absolute_path_is_refused(tmp_path):
    with pytest.raises(VocalError, match="outside the ZIP"):
        classes_shown(zipped(tmp_path, DATASET | {str(tmp_path / "a.txt"): "x"}))
    assert not (tmp_path / "a.txt").exists()


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_BYTES", 10**5), ("MAX_FILES", 3), ("_ANY_RATIO_BYTES", 0)]
)
def test_a_zip_past_a_limit_is_not_unpacked(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(unpack, limit, value)
    with pytest.raises(VocalError, match="the limit is"):
        classes_shown(zipped(tmp_path, DATASET | {"zeros": bytes(10**6)}))
    assert not unpacked_files()


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data.replace(b"bolt", b"boat")])
def test_a_damaged_zip_is_refused_and_nothing_stays(tmp_path, damage):
    path = zipped(tmp_path, DATASET, zipfile.ZIP_STORED)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(VocalError, match="not a whole ZIP file"):
        classes_shown(path)
    assert not unpacked_files()
