"""The stages in this process, on a user's dataset: the first release's params.yaml with other values."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import torch
from PIL import Image
from ruamel.yaml import YAML

import vocal
from tests import scenes
from tests.projects import ROOT
from tests.releases.running import force_float32, read_yaml, rows, train
from tests.releases.test_c64dfe8 import RELEASE, assert_same
from vocal.bank.bank import Bank
from vocal.classes import load_vocabulary
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.fitting.fit_bank import HeadFitter
from vocal.detectors.runs import DetectionStore
from vocal.formats.datasets.tables import CORNERS
from vocal.params import DETR, OWL_VIT, RegionParams

DVC = ROOT / "dvc.yaml"


def run(values, first="check", last="detect"):
    params = read_yaml("params.yaml")
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (params.setdefault(section, {}) if section else params)[name] = value
    YAML().dump(params, Path("params.yaml"))
    train(DVC, first, last)


def detections():
    store = DetectionStore(Path("data/detections"))
    (folder,) = store.runs().filter(dataset="tools", classifier="multimodal", wording="names")["folder"]
    return store.scan(folder).collect()


@pytest.fixture(scope="module")
def finished(tmp_path_factory, siglip, dino, owl):
    root = tmp_path_factory.mktemp("stages")
    shutil.copytree(RELEASE / "tiny/inputs", root / "project/inputs")
    shutil.copy(RELEASE / "tiny/pipeline/params.yaml", root / "project")
    (root / "project/inputs/synonyms.txt").write_text("bicycle: bike, cycle\nbench: seat, pew\n")
    descriptions = {name: [f"It is {colour}, with corners."] for name, colour, *_ in scenes.CLASSES}
    scenes.write_json(root / "project/inputs/descriptions.json", descriptions)
    values = {
        "data.root": str(scenes.coco_mini(root / "scenes")),
        "data.novel": ["dog"],
        "data.examples_per_class": 3,
        "encoder.model": siglip,
        "encoder.appearance": dino,
        "regions.model": owl,
        "regions.image_size": None,
        "synonyms.held_out_share": 0,
        "frozen.steps": 4,
        "detect.classifiers": ["multimodal", "text", "vision"],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOCAL_CACHE", str(root / "cache"))
        patch.chdir(root / "project")
        force_float32(patch)
        run(values)
    return root


@pytest.fixture(autouse=True)
def project(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("VOCAL_CACHE", str(finished / "cache"))
    monkeypatch.chdir(shutil.copytree(finished / "project", tmp_path / "project"))
    force_float32(monkeypatch)


def assert_the_library_finds_what_the_run_found(all_labels=False):
    detector = vocal.Detector(
        bank=Path("data/bank.pt").absolute(), checkpoint=Path("data/detector.pt").absolute()
    )
    photos = pl.read_parquet("data/images.parquet").filter("scored", dataset="tools")
    for image_id, path in photos["image_id", "path"].rows()[:3]:
        stored = detections().filter(image_id=image_id)["class_id", "score", *CORNERS].rows()
        found = rows(detector.detect(path, 0, all_labels=all_labels)[: len(stored)])
        assert_same(found, [[detector.names[class_id], *rest] for class_id, *rest in stored])


def test_the_bank_and_the_detector_give_what_the_run_found():
    assert_the_library_finds_what_the_run_found()
    one = detections()
    run({"detect.all_labels": True, "detect.max_detections": 1000}, "detect")
    assert_the_library_finds_what_the_run_found(all_labels=True)
    assert len(detections()) > len(one)


@pytest.mark.parametrize("fitted", [True, False])
def test_every_classifier_with_examples_has_a_head_or_none_has(fitted):
    run({"align.fitted_head": fitted}, "align", "report")
    classifiers = Bank.load(Path("data/bank.pt")).classifiers
    with_head = {name for name, one in classifiers.items() if one.linear}
    assert with_head == {name for name, one in classifiers.items() if one.vision.any() and fitted}
    metrics = json.loads(Path("reports/metrics.json").read_text())
    aligned, equal = (metrics["tools"][name]["AP50"] for name in ("multimodal", "equal_weights"))
    assert metrics["alignment"]["gain"]["AP50"] == pytest.approx(aligned - equal, abs=0.011)
    assert "told from zero" in Path("reports/summary.md").read_text().splitlines()[2]


def test_without_a_network_for_appearance():
    run({"encoder.appearance": None}, "embed")
    assert Bank.load(Path("data/bank.pt")).classifiers["multimodal"].vision.shape[1] == 32
    assert_the_library_finds_what_the_run_found()


def test_a_transfer_dataset_is_scored_and_leaves_the_first_ones_heads_alone(tmp_path, monkeypatch):
    before, found = Bank.load(Path("data/bank.pt")).classifiers["multimodal"], detections()
    monkeypatch.setenv("VOCAL_DATA", str(scenes.objects365(scenes.coco(tmp_path / "datasets"))))
    described = json.loads(Path("inputs/descriptions.json").read_text()) | {"basket": ["It is woven."]}
    scenes.write_json(Path("inputs/descriptions.json"), described)
    run({"data.transfer": ["coco", "objects365"]}, last="report")
    metrics = json.loads(Path("reports/metrics.json").read_text())
    assert all(metrics[name]["text"]["AP50"] is not None for name in ("tools", "coco", "objects365"))
    after = Bank.load(Path("data/bank.pt")).classifiers["multimodal"]
    assert len(after.text) == len(load_vocabulary(Path("data/vocabulary.parquet"))) == 18
    torch.testing.assert_close(after.linear.weights[:6], before.linear.weights, atol=1e-3, rtol=0)
    assert_same(*(table["class_id", "score", *CORNERS].rows() for table in (detections(), found)))


@pytest.mark.parametrize(
    ("key", "value", "first"),
    [
        ("alpha", 0.1, "align"),
        ("align.fitted_head", False, "align"),
        ("align.name_weight", 0.2, "align"),
        ("align.text", "elements", "align"),
        ("detector.strategy", "enriched", "train_detector"),
        ("detector.classifier", "text", "train_detector"),
        ("frozen.steps", 0, "train_detector"),
        ("frozen.learning_rate", 0.01, "train_detector"),
        ("frozen.caption_weight", 5.0, "train_detector"),
        ("frozen.projection_penalty", 2000.0, "train_detector"),
        ("regions.image_size", 64, "regions"),
        ("regions.extra_boxes", 40, "regions"),
        ("regions.training_photos", 4, "regions"),
    ],
)
@pytest.mark.slow
def test_a_key_of_the_release_changes_the_detections(key, value, first):
    before = detections()
    run({key: value}, first)
    assert not detections().equals(before)


def test_with_no_key_changed_the_detections_stay_and_alignment_loads_no_network(monkeypatch):
    before = detections()
    run({}, "regions", "regions")
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", None)
    run({}, "align")
    assert detections().equals(before)


def test_templates_and_tiles_follow_their_keys():
    """The examples become specks in a large photo, which the stand-in's boxes miss."""
    Image.effect_noise((480, 360), 60).convert("RGB").save(large := Path("large.png").absolute())
    images = pl.read_parquet("data/images.parquet").head(1)
    images.with_columns(path=pl.lit(str(large)), width=480, height=360, scored=True).cast(
        images.schema
    ).write_parquet("data/images.parquet")
    examples = pl.read_parquet("data/examples.parquet").head(1)
    examples.with_columns(image_id=images["image_id"][0], x1=50, y1=50, x2=63, y2=63).cast(
        examples.schema
    ).write_parquet("data/examples.parquet")
    for templates, tiles in ((True, None), (False, 1)):
        run({"regions.templates": templates, "regions.tiles": tiles}, "regions", "regions")
        ((_, training),) = HeadFitter.load(Path("data/support.pt")).groups
        fitter = HeadFitter.load(Path("data/support.pt"))
        assert fitter.scorer.networks["regions"]["templates"] == (training.tiles > 1) == templates


def test_auto_means_detr_where_a_key_needs_it():
    assert RegionParams().network == OWL_VIT
    assert RegionParams(box_head_steps=1).network == RegionParams(centernet2="a.pt").network == DETR
    with pytest.raises(SystemExit, match="add to DETR's boxes"):
        run({"regions.box_head_steps": 4}, last="check")


def test_a_box_head_trained_on_the_datasets_boxes_travels_in_detrs_detector(detr):
    def boxes():
        detector = vocal.Detector("mug", checkpoint=Path("data/detector.pt").absolute())
        return {found.box for found in detector.detect(Image.effect_noise((96, 64), 60), 0)}

    run({"regions.model": detr, "regions.image_size": 64, "regions.extra_boxes": None}, last="train_detector")
    before = boxes()  # the shipped head does not fit the stand-in DETR
    run({"regions.box_head_steps": 4}, "train_boxes")
    assert_the_library_finds_what_the_run_found()
    assert CosineScorer.load(Path("data/detector.pt")).box_head
    assert len(boxes()) > len(before) + 5
