"""A bank's file is the whole detector: its support set, its threshold and its settings."""

import pickle
from dataclasses import replace
from functools import partial

import pytest
from PIL import Image

import vocal
from tests import ROOT
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from tests.releases.running import force_float32, rows
from tests.releases.test_c64dfe8 import assert_same
from vocal.bank.bank import Bank
from vocal.detectors import loading
from vocal.detectors.fewshot import model
from vocal.detectors.fewshot.settings import Settings

PHOTO = pair("blue", "tomato")


@pytest.fixture
def detector(owl_checkpoint):
    return partial(vocal.Detector, checkpoint=owl_checkpoint)


@pytest.mark.parametrize("kind", ["owl_checkpoint", "checkpoint"])
def test_adding_to_a_loaded_bank_is_as_if_all_had_been_given_at_once(request, tmp_path, monkeypatch, kind):
    detector = partial(vocal.Detector, checkpoint=request.getfixturevalue(kind))
    pair("red", "blue").save(first := tmp_path / "first.png")
    second, cut_out = pair("darkred", "green"), Image.new("RGB", (30, 30), "navy")
    early, late = (
        {"mug": [(first, LEFT)], "cup": [cut_out]},
        {"mug": [(second, LEFT)], "x": [(second, RIGHT)]},
    )
    barred = [(first, RIGHT), pair("yellow", "white")] if kind == "owl_checkpoint" else []
    everything = {name: early.get(name, []) + late.get(name, []) for name in early | late}
    at_once = detector("mug, cup, cat", examples=everything, negatives=barred)
    detector("mug, cup", examples=early, negatives=barred[:1]).save(tmp_path / "bank.pt")

    first.unlink()
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path / "elsewhere"))
    loaded = detector(bank=tmp_path / "bank.pt")
    loaded.add("cat", examples=late, negatives=barred[1:])
    loaded.save(tmp_path / "bank.pt")
    for added in (loaded, detector(bank=tmp_path / "bank.pt")):
        assert (added.names, added.examples) == (at_once.names, at_once.examples)
        found = (rows(one.detect(PHOTO, 0, all_labels=True)) for one in (added, at_once))
        # On DETR, a class keeps its stored template.
        assert_same(*([row for row in one if kind == "owl_checkpoint" or row[0] != "mug"] for one in found))


def test_the_threshold_is_saved_pickled_and_kept_when_classes_are_added(detector, tmp_path):
    built = detector("mug")
    everything = built.detect(PHOTO, 0)
    built.threshold = threshold = (everything[2].score + everything[3].score) / 2
    built.save(tmp_path / "bank.pt")
    for copy in (built, detector(bank=tmp_path / "bank.pt"), pickle.loads(pickle.dumps(built))):
        assert copy.detect(PHOTO) == everything[:3]
        copy.add("cup")
        assert copy.threshold == threshold
    with pytest.raises(vocal.VocalError, match="a number from 0 to 1"):
        built.threshold = 25


def test_a_banks_own_settings_decide_its_scores_also_after_adding(detector, tmp_path):
    built, path = detector("mug"), tmp_path / "bank.pt"
    built.save(path)
    bank = Bank.load(path)
    assert bank.settings == Settings().model_dump()
    settings = bank.settings | {"score": bank.settings["score"] | {"bias": -3.0}}
    replace(bank, settings=settings).save(path)
    loaded = detector(bank=path)
    assert loaded.detect(PHOTO, 0)[0].score < built.detect(PHOTO, 0)[0].score
    assert loaded.fingerprint() != built.fingerprint()
    loaded.add("cup")
    loaded.save(path)
    assert Bank.load(path).settings == settings


def test_a_bank_of_version_2_gets_its_releases_settings_whatever_the_defaults(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/releases/version2")
    force_float32(monkeypatch)
    bank = Bank.load(ROOT / "tests/releases/version2/built.pt")
    assert (bank.threshold, bank.support) == (0.25, None)
    assert (bank.settings["score"]["gain"], bank.settings["nms_iou"]) == (0.55, 0.4)
    # A setting that it lacked would take today's default, so a new one needs its old value in the data.
    assert bank.classifiers["multimodal"].dense is bank.classifiers["multimodal"].crops is None
    assert Settings(**bank.settings).model_dump(exclude={"dense", "crops", "context"}) == bank.settings

    monkeypatch.setattr(model, "THRESHOLD", 0.9)
    monkeypatch.setattr(loading, "_load", loading._load.__wrapped__)
    assert vocal.Detector(bank="built.pt", checkpoint="detector.pt").threshold == 0.25
