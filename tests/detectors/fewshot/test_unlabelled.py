"""Learning from unlabelled photos: on generated vectors, and through `Detector` on a stand-in OWL-ViT."""

import json
import pickle
from functools import partial

import pytest
import torch
from torch.nn.functional import normalize, one_hot

import vocal
from tests import scenes
from tests.detectors.fewshot.test_library import LEFT, pair
from tests.releases.running import command
from vocal.detectors.fewshot.fitting.clusters import cluster_heads

PHOTO = pair("red", "blue")


@pytest.mark.parametrize("seed", range(3))
def test_clusters_correct_names_that_are_often_wrong_on_one_box(seed):
    torch.manual_seed(seed)
    classes, looks = torch.randint(3, (400,)), torch.randn(3, 32)
    vectors = normalize(looks[classes] + 0.7 * torch.randn(400, 32))
    logits = one_hot(classes) + torch.randn(400, 3)
    boxes = torch.arange(5.0)[:, None] + torch.tensor([0, 0, 1, 1])
    weights, bias = cluster_heads((boxes, logits[rows], vectors[rows]) for rows in torch.arange(200).split(5))
    before, after = (
        (scores.argmax(1) == classes)[200:].float().mean()
        for scores in (logits, logits + vectors @ weights.T + bias)
    )
    assert before < 0.7
    assert after > 0.85


@pytest.fixture
def folder(tmp_path):
    scenes.scenes(tmp_path / "photos", range(1, 13), "{}.png")
    return tmp_path / "photos"


@pytest.fixture
def detector(owl_checkpoint):
    return partial(vocal.Detector, checkpoint=owl_checkpoint)


def scores(detector, name):
    return [one.score for one in detector.detect(PHOTO, 0, all_labels=True) if one.name == name]


def test_what_is_learnt_is_in_the_bank_however_the_photos_came(detector, folder, tmp_path):
    plain, learnt = detector("mug, cup"), detector("mug, cup", unlabelled=folder)
    expected = learnt.detect(PHOTO, 0)
    assert expected != plain.detect(PHOTO, 0)
    plain.save(tmp_path / "plain.pt")
    learnt.save(tmp_path / "learnt.pt")
    plain.add(unlabelled=iter(sorted(folder.iterdir(), key=lambda path: path.name)))
    others = (
        plain,
        detector(bank=tmp_path / "plain.pt", unlabelled=folder),
        pickle.loads(pickle.dumps(learnt)),
    )
    folder.rename(tmp_path / "gone")
    for other in (*others, detector(bank=tmp_path / "learnt.pt")):
        assert other.detect(PHOTO, 0) == expected
    assert next(learnt.detect_many([PHOTO, pair("green", "white")], 0)) == expected


def test_a_loaded_bank_keeps_it_until_the_class_gets_examples(detector, folder, tmp_path):
    (learnt := detector("mug, cup", unlabelled=folder)).save(tmp_path / "bank.pt")
    loaded, examples = detector(bank=tmp_path / "bank.pt"), {"cup": (PHOTO, LEFT)}
    loaded.add("bowl", examples=examples)
    plain = detector("mug, cup, bowl", examples=examples)
    assert scores(loaded, "mug") == pytest.approx(scores(learnt, "mug"), abs=1e-4)
    assert scores(loaded, "mug") != pytest.approx(scores(plain, "mug"), abs=1e-4)
    assert scores(loaded, "bowl") == pytest.approx(scores(plain, "bowl"), abs=1e-4)
    assert scores(loaded, "cup") == pytest.approx(scores(plain, "cup"), abs=1e-4)


def test_photos_that_cannot_serve_are_named(detector, folder, checkpoint, capsys):
    with pytest.raises(vocal.VocalError, match="unlabelled photos are too few"):
        detector("mug", unlabelled=[PHOTO] * 9)
    with pytest.raises(vocal.VocalError, match="cannot learn from unlabelled photos"):
        vocal.Detector("mug", unlabelled=folder, checkpoint=checkpoint)
    detector(examples={"cup": (PHOTO, LEFT)}, unlabelled=folder)
    assert "every class has examples" in capsys.readouterr().err
    (folder / "broken.png").write_bytes(b"no photo")
    detector("mug", unlabelled=folder)
    assert "broken.png" in capsys.readouterr().err


def test_the_three_commands_take_them(detector, folder, owl_checkpoint, tmp_path):
    options = "--unlabelled", folder, "--checkpoint", owl_checkpoint
    learnt = detector("mug, cup", unlabelled=folder)
    command("build", "--classes", "mug, cup", "--out", tmp_path / "bank.pt", *options)
    assert detector(bank=tmp_path / "bank.pt").detect(PHOTO, 0) == learnt.detect(PHOTO, 0)
    command(
        "detect",
        folder / "1.png",
        "--classes",
        "mug, cup",
        "--threshold",
        0,
        "--out",
        tmp_path / "found",
        *options,
    )
    found = json.loads((tmp_path / "found/detections.json").read_text())["annotations"]
    assert found[0]["score"] == pytest.approx(learnt.detect(folder / "1.png", 0)[0].score, abs=1e-3)
    scenes.labelled(tmp_path / "set", "coco", {"train": [1, 2, 3], "valid": [4, 5]})
    command("evaluate", tmp_path / "set", "--shots", 0, "--out", tmp_path / "scored", *options)
    assert "names alone and unlabelled photos" in (tmp_path / "scored/evaluation.html").read_text()


def test_a_failing_model_is_an_error_and_no_skipped_photo(detector, folder, monkeypatch):
    def fail(*_):
        raise vocal.VocalError("cannot load the model")

    monkeypatch.setattr("vocal.encoders.appearance.Dino.__call__", fail)
    with pytest.raises(vocal.VocalError, match="cannot load the model"):
        detector("mug", unlabelled=folder)
