"""`vocal train` for a few steps, with the real trained networks and a bank on stand-in ones."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import vocal
from tests import ROOT, scenes
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from tests.jobs.test_onnx import assert_agree, scene
from tests.releases.running import command, force_float32
from vocal.detectors import loading
from vocal.detectors.trained.file import TrainedDetector
from vocal.training import fit, plan, prototypes, report, scale


def quickly(patch, folder):
    patch.chdir(folder)
    patch.setattr(plan, "steps_for", lambda *_: 2)
    patch.setattr(fit, "BATCH", 1)
    patch.setattr(prototypes, "_CROPS", 0)
    patch.setattr(prototypes, "_FEWEST_A_CLASS", 1)
    patch.setattr(report, "milliseconds", lambda *_: 1)
    patch.setattr(scale, "_USUAL_SIDE", 140)


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    quickly(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def large(tmp_path_factory, owl_checkpoint):
    with pytest.MonkeyPatch.context() as patch:
        quickly(patch, folder := tmp_path_factory.mktemp("large"))
        patch.setenv("VOCAL_CACHE", str(folder / "cache"))
        scenes.labelled(folder / "set", "yolo", {"train": [1, 2], "valid": list(range(3, 14))})
        command("train", "set", "--classes=cat", f"--checkpoint={owl_checkpoint}")
    return folder


def test_a_large_detector_is_a_file_of_its_own_kind_that_serves_as_a_bank(large, owl_checkpoint, tmp_path):
    content = torch.load(large / "model.pt")
    assert (content["kind"], content["version"], content["architecture"]) == (
        "trained detector",
        1,
        "dinov2-small",
    )
    detector, photo = vocal.Detector(bank=large / "model.pt", checkpoint=owl_checkpoint), pair("red", "blue")
    found = detector.detect(photo, 0)
    assert "cat" in {one.name for one in found}  # by its name alone
    assert pickle.loads(pickle.dumps(detector)).detect(photo, 0) == found
    detector.save("again.pt")
    assert vocal.Detector(bank="again.pt", checkpoint=owl_checkpoint).fingerprint() == detector.fingerprint()
    with pytest.raises(vocal.VocalError, match="cannot take new classes"):
        detector.add("dog")


def test_its_summary_has_the_figures_that_evaluate_gives_on_the_datasets_own_photos(large, owl_checkpoint):
    command("evaluate", large / "set", "--bank", large / "model.pt", "--checkpoint", owl_checkpoint)
    figures = json.loads(Path("evaluation/evaluation.json").read_text())
    title, own, banks, *_ = vocal.Detector(
        bank=large / "model.pt", checkpoint=owl_checkpoint
    ).summary.splitlines()
    assert title == f"On 11 held-out photos with {figures['objects']} boxes:" and banks.split()[0] == "bank"
    assert [float(word) for word in own.split()[2:5:2]] == pytest.approx(
        [figures["AP50"], figures["AP"]], abs=0.2
    )
    assert figures["AP50"] > 10


def test_the_library_trains_from_pictures_in_memory_and_says_when_it_cannot_tell(
    owl_checkpoint, capsys, monkeypatch
):
    photo = pair("red", "blue")
    examples, negatives = {"nut": (photo, LEFT), "bolt": (photo, RIGHT)}, [pair("grey", "grey")]
    monkeypatch.setattr(plan, "steps_for", lambda *_: 8)
    monkeypatch.setattr(fit, "BATCH", 2)
    detector = vocal.train(examples=examples, negatives=negatives, size="Small", checkpoint=owl_checkpoint)
    said = capsys.readouterr().err
    assert said.startswith("This takes about") and "too few labelled photos to tell its accuracy" in said
    detector.save("small.pt")
    assert Path("small.pt").stat().st_size < 30 * 10**6
    found = vocal.Detector(bank="small.pt").detect(pair("blue", "red"), 0)
    assert [next(one.box[0] < 48 for one in found if one.name == name) for name in examples] == [False, True]


def test_a_teach_project_trains_with_the_photos_beside_it():
    for name in ("album", "album-taught"):
        shutil.copytree(ROOT / "tests/releases/f12b909/tiny" / name, name)
    shutil.copytree(ROOT / "tests/releases/67bfd62/tiny/owl", "owl")  # its starting bank's networks
    shutil.copytree(ROOT / "tests/releases/version2/networks", "networks")
    command("train", "album-taught", "--size=nano", "--minutes=5", "--checkpoint=owl/detector.pt")
    assert vocal.Detector.names_in("model.pt") == vocal.Detector.names_in("album-taught/bank.pt")
    shutil.rmtree("album")
    with pytest.raises(AssertionError, match="its photos are not beside it"):
        command("train", "album-taught")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": "huge"}, "it accepts large, small, nano"),
        ({}, "there is no photo to train on"),
        ({"examples": {"mug": (pair("red", "blue"), LEFT)}, "minutes": 0}, "the minutes cannot be 0"),
        ({"out": __file__}, "so it is not replaced"),
    ],
)
def test_bad_input_is_named_before_any_work(arguments, message):
    with pytest.raises(vocal.VocalError, match=message):
        vocal.train("mug", **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("size", ["small", "large"])
def test_an_export_finds_what_the_library_does(owl_checkpoint, monkeypatch, size):
    force_float32(monkeypatch)
    loading._load.cache_clear()
    examples = {"a": (scene((640, 480)), (100, 100, 200, 220))}
    detector = vocal.train(examples=examples, size=size, checkpoint=owl_checkpoint, out="model.pt")
    command("export", "--bank=model.pt", *[f"--checkpoint={owl_checkpoint}"] * (size == "large"))
    loading._load.cache_clear()
    session = onnxruntime.InferenceSession("model.onnx")
    for shape in [(640, 480)] + [(300, 500)] * (size == "small"):
        boxes, scores, labels = session.run(None, {"image": np.asarray(photo := scene(shape, 1))})
        assert_agree(detector.detect(photo, 0.02), *(part[scores > 0.02] for part in (boxes, scores, labels)))
    assert size == "large" or Path("model.onnx").stat().st_size < 30 * 10**6


@pytest.mark.slow
def test_int8_rounds_the_transformer_of_a_small_detector_too(large):
    replace(TrainedDetector.load(large / "model.pt"), bank=None).save(Path("small.pt"))
    command("export", "--bank=small.pt", "--layout=yolo", f"--int8={large / 'set'}")
    assert Path("model.onnx").stat().st_size < 30 * 10**6
