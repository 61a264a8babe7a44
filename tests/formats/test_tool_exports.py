"""The layouts for Roboflow, Label Studio and CVAT. Their own importers read them too, where installed."""

import json
import zipfile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest
from PIL import Image

from tests.releases.running import command
from vocal.formats.datasets.own.find import find_dataset
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.tables import CORNERS
from vocal.formats.detections import Detection, PhotoResult
from vocal.formats.tool_exports import TOOL_FILES, ExportedPhoto, write_for_tool
from vocal.support.errors import VocalError
from vocal.support.outputs import OutputFolder

NAMES = ["mug", 'écrou <"M8"> & co']
# Each is known by its width. Their names or formats would mislead one of the tools.
FILES = ["a/1.png", "b/1.png", "a_1.jpg", "invalid #2 é.png", "scan.tif", "train.webp"]
SPLITS = ["train", "val", "train", "train", None, "test"]
EXPECTED = {100 + i: [(NAMES[i % 2], (10 + i, 20, 50, 40))] for i in range(len(FILES))}


def exported(tmp_path, tool, complete=True, names=NAMES):
    photos = []
    for file, split, (width, ((name, box),)) in zip(FILES, SPLITS, EXPECTED.items(), strict=True):
        (path := tmp_path / "photos" / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, 50)).save(path)
        result = PhotoResult(file, width, 50, [Detection(name, 0.5, box)])
        photos.append(ExportedPhoto(path, result, int(complete), complete, split))
    write_for_tool(tool, photos, names, OutputFolder(tmp_path / "out", "detect"), tool)
    return tmp_path / "out" / tool


def width_of(path):
    with Image.open(path) as photo:
        assert photo.format in ("JPEG", "PNG")
        return photo.width


def from_bbox(x, y, width, height):
    return x, y, x + width, y + height


@pytest.mark.parametrize("tool", TOOL_FILES)
def test_vocal_reads_back_each_box_in_its_own_photo(tmp_path, tool):
    out = exported(tmp_path, tool)
    assert (out / TOOL_FILES[tool]).is_file()
    dataset = read_own_dataset(find_dataset(out / "dataset.zip" if tool == "cvat" else out), 0, scoring=False)
    rows = dataset.boxes.join(dataset.images, on="image_id")["path", "class_id", *CORNERS].rows()
    found = {width_of(path): [(dataset.vocabulary[i].name, tuple(map(round, box)))] for path, i, *box in rows}
    assert found == EXPECTED


def test_roboflow_gets_distinct_names_that_spell_no_other_split(tmp_path):
    out = exported(tmp_path, "roboflow")
    photos = [path.relative_to(out) for path in out.glob("*/*") if path.suffix != ".json"]
    assert len({path.stem for path in photos}) == len(FILES)
    spelt = [next(word for word in ("valid", "train", "test") if word in str(path)) for path in photos]
    assert spelt == [str(path.parent) for path in photos]


def test_roboflows_own_parser_finds_each_photos_boxes_and_split(tmp_path):
    parser, found, splits = pytest.importorskip("roboflow.util.folderparser"), {}, {}
    for image in parser.parsefolder(str(out := exported(tmp_path, "roboflow")))["images"]:
        sent, width = json.loads(image["annotationfile"]["rawText"]), width_of(f"{out}{image['file']}")
        names = {category["id"]: category["name"] for category in sent["categories"]}
        found[width] = [(names[row["category_id"]], from_bbox(*row["bbox"])) for row in sent["annotations"]]
        splits[width] = image["split"]
    assert found == EXPECTED
    assert [splits[width] for width in EXPECTED] == ["train", "valid", "train", "train", "train", "test"]


def test_datumaro_reads_the_zip_as_cvat_has_it_do(tmp_path):
    datumaro, folder = pytest.importorskip("datumaro"), tmp_path / "unpacked"
    with zipfile.ZipFile(exported(tmp_path, "cvat", complete=False) / "dataset.zip") as zipped:
        zipped.extractall(folder)
    dataset = datumaro.Dataset.import_from(str(folder), "coco_instances")
    labels = dataset.categories()[datumaro.AnnotationType.label]
    assert {
        width_of(item.media.path): [(labels[box.label].name, tuple(box.points)) for box in item.annotations]
        for item in dataset
    } == EXPECTED
    assert set(dataset.subsets()) == {"train", "val", "test", "default"}
    assert {box.attributes["source"] for item in dataset for box in item.annotations} == {"auto"}


def test_label_studio_gets_guesses_as_predictions_and_addresses_that_lead_to_the_photos(tmp_path):
    out = exported(tmp_path, "label-studio", complete=False)
    tasks = json.loads((out / "tasks.json").read_text())
    assert [width_of(out / parse_qs(urlsplit(t["data"]["image"]).query)["d"][0]) for t in tasks] == [
        *EXPECTED
    ]
    assert all(task.keys() == {"data", "predictions"} for task in tasks)
    assert [label.get("value") for label in ElementTree.parse(out / "config.xml").iter("Label")] == NAMES
    with pytest.raises(VocalError, match=r"\$5 bill for a variable"):
        exported(tmp_path / "again", "label-studio", names=[*NAMES, "$5 bill"])


@pytest.mark.parametrize("complete", [True, False])
def test_label_studios_sdk_accepts_the_tasks_for_the_configuration(tmp_path, complete):
    sdk, out = (
        pytest.importorskip("label_studio_sdk.label_interface"),
        exported(tmp_path, "label-studio", complete),
    )
    interface = sdk.LabelInterface((out / "config.xml").read_text(encoding="utf-8"))
    interface.validate()
    check = interface.validate_annotation if complete else interface.validate_prediction
    for task in json.loads((out / "tasks.json").read_text()):
        (boxes,) = task["annotations" if complete else "predictions"]
        assert interface.validate_task({"data": task["data"]}) and check(boxes)
        boxes["result"][0]["value"]["rectanglelabels"] = ["another class"]
        assert not check(boxes)


def test_detect_adds_each_layout_to_its_run_and_searches_none_of_the_copies(
    tmp_path, monkeypatch, owl_checkpoint, capsys
):
    monkeypatch.chdir(tmp_path)
    for name in ("1.png", "2.tif"):
        Image.new("RGB", (96, 72), "red").save(name)
    for tool in [*TOOL_FILES, *TOOL_FILES]:
        command("detect", ".", "--classes", "mug", "--checkpoint", str(owl_checkpoint), "--format", tool)
        assert f"in 2 photos: detections/{tool}," in capsys.readouterr().out
        assert Path("detections", tool, TOOL_FILES[tool]).is_file()
    assert not list(Path().glob("*earlier*"))
