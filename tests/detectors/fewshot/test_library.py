"""`vocal.Detector` and its commands on a stand-in OWL-ViT, whose scenes are coloured rectangles."""

import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torchvision.ops import box_iou

import vocal
from tests import scenes, tiny_models
from tests.detectors.test_library import noise
from tests.releases.running import command
from vocal.bank import align
from vocal.bank.bank import Bank
from vocal.detectors import loading
from vocal.detectors.cosine import scorer
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.formats.examples import classes_shown
from vocal.params import DETR, EncoderParams

LEFT, RIGHT = (4, 16, 44, 56), (52, 16, 92, 56)


def pair(left, right, size=(96, 72), boxes=(LEFT, RIGHT)):
    photo = Image.new("RGB", size, "grey")
    for box, colour in zip(boxes, (left, right), strict=True):
        ImageDraw.Draw(photo).rectangle(box, colour)
    return photo


def score_at(detector, photo, name, box):
    found = [one for one in detector.detect(photo, 0, all_labels=True) if one.name == name]
    overlaps = box_iou(torch.tensor([box]), torch.tensor([one.box for one in found]))[0]
    return max((one.score for one, overlap in zip(found, overlaps, strict=True) if overlap > 0.3), default=0)


@pytest.fixture
def detector(owl_checkpoint):
    return partial(vocal.Detector, checkpoint=owl_checkpoint)


@pytest.fixture
def shipped(monkeypatch, checkpoint):
    """The stand-in encoder and its rivals in place of the shipped ones."""
    encoder = EncoderParams(**CosineScorer.load(checkpoint).networks["encoder"])
    monkeypatch.setattr(scorer, "CALIBRATION", checkpoint)
    monkeypatch.setattr(loading, "EncoderParams", lambda: encoder)
    loading._shipped.cache_clear()
    yield
    loading._shipped.cache_clear()


def test_boxed_examples_in_any_form_teach_the_same_and_a_bank_keeps_it(detector, tmp_path):
    photo, other = pair("red", "blue"), pair("blue", "red")
    photo.save(path := tmp_path / "a.png")
    built = detector(examples={"a": (photo, LEFT), "b": (photo, RIGHT)})
    expected = built.detect(other, 0)
    assert score_at(built, other, "a", RIGHT) > score_at(built, other, "b", RIGHT)
    assert score_at(built, other, "b", LEFT) > score_at(built, other, "a", LEFT)
    forms = {"a": [{"image": path, "box": LEFT}], "b": [[str(path), np.array(RIGHT)]]}
    assert detector(examples=forms).detect(other, 0) == expected
    built.save(tmp_path / "bank.pt")
    assert detector(bank=tmp_path / "bank.pt").detect(other, 0) == expected


def test_cut_outs_alone_or_among_boxes_teach_their_class(detector):
    red, blue, photo = (
        Image.new("RGB", (30, 30), "red"),
        Image.new("RGB", (1, 1), "blue"),
        pair("red", "blue"),
    )
    for shown in ([blue], [blue, (photo, RIGHT)]):
        finder = detector("cat", examples={"a": red, "b": shown})
        assert score_at(finder, photo, "a", LEFT) > score_at(finder, photo, "a", RIGHT)
        assert score_at(finder, photo, "b", RIGHT) > score_at(finder, photo, "b", LEFT)


@pytest.mark.parametrize("form", ["coco", "yolo", "voc"])
@pytest.mark.parametrize("splits", [{"train": [1, 2, 3], "valid": [4], "test": [5]}, {"all": [1, 2, 3]}])
def test_a_dataset_gives_the_boxes_of_its_training_photos(tmp_path, form, splits):
    expected = sorted(next(iter(scenes.labelled(tmp_path, form, splits).values())))
    classes, negatives = classes_shown(tmp_path)
    found = sorted((e.photo.rpartition("/")[2], c.name, e.box) for c in classes for e in c.examples)
    assert [row[:2] for row in found] == [row[:2] for row in expected]
    np.testing.assert_allclose([row[2] for row in found], [row[2] for row in expected], atol=1.01)
    assert not negatives


def test_a_coco_file_names_its_dataset_and_its_empty_photos_are_negatives(tmp_path):
    content = scenes.scenes(tmp_path / "images", [1, 2], "{}.png")
    scenes.write_json(tmp_path / "annotations/a.json", content | {"annotations": content["annotations"][:2]})
    scenes.write_json(tmp_path / "annotations/b.json", content)
    classes, negatives = classes_shown(tmp_path / "annotations/a.json")
    assert [given.name for given in classes if given.examples] == ["bench", "horse"]
    assert [negative.label for negative in negatives] == ["2.png"]


@pytest.mark.parametrize("examples", [None, {"mug": (pair("red", "green"), LEFT)}], ids=["named", "shown"])
def test_negatives_in_any_form_lower_what_they_show(detector, examples):
    wrong, photo = pair("darkred", "yellow"), pair("darkred", "green")
    plain = detector("mug, cup", examples=examples)
    for negatives in ({"Mug": (wrong, LEFT)}, {"image": wrong, "box": LEFT}, [wrong], {"image": wrong}):
        finder = detector("mug, cup", examples=examples, negatives=negatives)
        assert score_at(finder, photo, "mug", LEFT) < score_at(plain, photo, "mug", LEFT)
        cups = [score_at(one, photo, "cup", LEFT) for one in (finder, plain)]
        assert (cups[0] == pytest.approx(cups[1], abs=1e-4)) == ("Mug" in negatives)


def test_a_negative_on_no_box_changes_nothing_and_is_named(detector, capsys):
    found = detector("mug", negatives=(noise(1), (0, 0, 2, 2))).detect(noise(0), 0)
    assert "the negative picture [0, 0, 2, 2] lies on no box" in capsys.readouterr().err
    plain = detector("mug").detect(noise(0), 0)
    assert [one.score for one in found] == pytest.approx([one.score for one in plain], abs=1e-5)


def test_negatives_from_files_and_the_command_line_are_those_from_python(detector, owl_checkpoint, tmp_path):
    (folder := tmp_path / "none").mkdir()
    pair("yellow", "blue").save(folder / "a.png")
    (tmp_path / "v.yaml").write_text("mug: {negatives: [{image: none/a.png, box: [52, 16, 92, 56]}]}")
    (tmp_path / "v.csv").write_text("name,negative,box\nmug,none/a.png,52 16 92 56")
    expected = detector("mug", negatives={"mug": (folder / "a.png", RIGHT)}).detect(noise(0), 0)
    for name in ("v.yaml", "v.csv"):
        assert detector(vocabulary=tmp_path / name).detect(noise(0), 0) == expected
    options = f"--negatives={folder}", f"--checkpoint={owl_checkpoint}", f"--out={tmp_path / 'bank.pt'}"
    command("build", "--classes=mug", *options)
    found = detector(bank=tmp_path / "bank.pt").detect(noise(0), 0)
    assert (
        found == detector("mug", negatives=folder).detect(noise(0), 0) != detector("mug").detect(noise(0), 0)
    )


def test_all_labels_gives_more_and_a_job_is_not_resumed_across_it(detector, owl_checkpoint, tmp_path):
    noise(0).save(photo := tmp_path / "a.png")
    counts = []
    for flags in ([], ["--all-labels"]):
        options = f"--checkpoint={owl_checkpoint}", "--threshold=0", f"--out={tmp_path / 'out'}"
        command("detect", str(photo), "--classes=mug,cup", *options, *flags)
        counts.append(len(json.loads((tmp_path / "out/detections.json").read_text())["annotations"]))
    one, every = (detector("mug, cup").detect(photo, 0, all_labels=flag) for flag in (False, True))
    assert counts == [len(one), len(every)]
    assert len({found.box for found in one}) == len(one) < len(every)


def test_a_wrong_example_is_named_when_it_is_given(detector, tmp_path, capsys):
    pair("red", "blue").save(good := tmp_path / "good.png")
    pair("blue", "red").save(bad := tmp_path / "bad.png")
    finder = detector(examples={"a": [(good, LEFT)] * 5 + [(bad, LEFT)], "b": [(good, RIGHT)] * 5})
    (doubt,) = finder.doubts
    assert doubt.startswith("a: the example bad.png [4, 16, 44, 56] looks like b")
    assert doubt in capsys.readouterr().err


def test_small_examples_that_the_network_misses_bring_tiles_and_are_found_in_windows(detector, tmp_path):
    shown, moved = [(100, 100, 112, 112), (500, 300, 512, 312)], [(200, 380, 212, 392), (420, 90, 432, 102)]
    photo = pair("red", "red", (640, 480), shown)
    finder = detector("cat", examples={"dot": [(photo, box) for box in shown]})
    finder.save(tmp_path / "bank.pt")
    bank, other = Bank.load(tmp_path / "bank.pt"), pair("red", "red", (640, 480), moved)
    assert bank.tiles > 1
    found = finder.detect(other, 0)
    small = [one for one in found if one.box[2] - one.box[0] < 15]
    assert {one.name for one in small} == {"dot"}
    assert box_iou(torch.tensor(moved), torch.tensor([one.box for one in small[:6]])).amax(1).min() > 0.1
    assert detector(bank=tmp_path / "bank.pt").detect(other, 0) == found


def test_many_examples_are_aligned_in_groups_that_all_count(detector, tmp_path, monkeypatch):
    photo, banks = pair("red", "blue"), []
    examples = {"mug": [(photo, (4 + i / 50, 16, 44, 56)) for i in range(130)]}
    for size in (align._EXAMPLES_PER_GROUP, 1000):
        monkeypatch.setattr(align, "_EXAMPLES_PER_GROUP", size)
        detector("mug", examples=examples).save(tmp_path / "bank.pt")
        banks.append(Bank.load(tmp_path / "bank.pt"))
    grouped, whole = ([weight for _, weight in bank.input_weights[0]["examples"]] for bank in banks)
    assert (len(grouped), sum(grouped)) == (130, pytest.approx(1))
    assert grouped == pytest.approx(whole, rel=0.1)
    torch.testing.assert_close(*(bank.classifiers["multimodal"].weights for bank in banks), atol=0.01, rtol=0)


@pytest.mark.parametrize("size", [(1, 1), (400, 30), (30, 400), (1700, 900)])
def test_owlv2s_boxes_stay_inside_a_photo_of_any_shape(shipped, owlv2, size):
    photo = noise(0, size)
    found = vocal.Detector(examples={"a": (photo, (0, 0, *size))}, model=owlv2).detect(photo, 0)
    assert found
    assert all(
        0 <= x1 < x2 <= size[0] and 0 <= y1 < y2 <= size[1] for x1, y1, x2, y2 in (d.box for d in found)
    )


def test_a_bank_loads_the_network_that_it_names_and_no_other(shipped, owl, owlv2, checkpoint, tmp_path):
    built, path = vocal.Detector("mug", model=owlv2), tmp_path / "bank.pt"
    built.save(path)
    assert vocal.Detector(bank=path).detect(noise(0), 0) == built.detect(noise(0), 0)
    assert vocal.Detector("mug", model=owl).detect(noise(0), 0) != built.detect(noise(0), 0)
    for other in ({"model": owl}, {"model": DETR}, {"checkpoint": checkpoint}):
        with pytest.raises(vocal.VocalError, match="the bank was made for"):
            vocal.Detector(bank=path, **other)
    vocal.Detector("mug", model=DETR).save(path)
    assert vocal.Detector(bank=path).names == ["mug"]
    with pytest.raises(vocal.VocalError, match="the bank was made for"):
        vocal.Detector(bank=path, model=owl)


@pytest.mark.parametrize("named", [False, True])
def test_a_bank_keeps_the_sizes_that_it_was_made_with(shipped, siglip, dino, owl, tmp_path, named):
    head = CosineScorer.load(tiny_models.owl_detector(tmp_path / "own.pt", siglip, dino, owl, image_size=64))
    head.networks["encoder"]["image_size"] = 96
    head.starting_calibration.mul_(20)
    head.save(tmp_path / "own.pt")
    built = vocal.Detector("mug", checkpoint=tmp_path / "own.pt")
    built.save(tmp_path / "bank.pt")
    found = vocal.Detector(bank=tmp_path / "bank.pt", model=owl if named else None).detect(noise(0), 0)
    assert [one.score for one in found] == pytest.approx(
        [one.score for one in built.detect(noise(0), 0)], 1e-3
    )


def test_a_bank_of_another_encoder_asks_for_its_checkpoint(shipped, owl, tmp_path):
    vocal.Detector("mug", model=owl).save(path := tmp_path / "bank.pt")
    bank = Bank.load(path)
    networks = bank.networks | {"encoder": bank.networks["encoder"] | {"model": "other"}}
    replace(bank, encoder="transformers:other", networks=networks).save(path)
    with pytest.raises(vocal.VocalError, match=r"encoder transformers:other, .*checkpoint"):
        vocal.Detector(bank=path)


def test_a_model_that_cannot_serve_is_named(shipped, owl, dino, owl_checkpoint, tmp_path):
    (shutil.copytree(owl, tmp_path / "bare") / "model.safetensors").unlink()
    for arguments, message in (
        ({"model": dino}, "it accepts an OWL-ViT, an OWLv2 or"),
        ({"model": tmp_path / "bare"}, "cannot load the model"),
        ({"model": " "}, "the model cannot be"),
        ({"model": owl, "checkpoint": owl_checkpoint}, "a model or a checkpoint, not both"),
    ):
        with pytest.raises(vocal.VocalError, match=message):
            vocal.Detector("mug", **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"examples": {"mug": (noise(0), (9, 9, 1, 1))}}, "mug: a box must be four numbers"),
        ({"examples": {"mug": (noise(0), (1, 2, 3))}}, "mug: a box must be four numbers"),
        ({"examples": {"mug": (noise(0), (0.1, 0.1, 0.6, 0.6))}}, "covers no pixel"),
        ({"examples": {"mug": (noise(0), (200, 0, 300, 9))}}, "covers no pixel"),
        ({"examples": {"mug": (noise(0), [LEFT, RIGHT])}}, "mug: a picture is"),
        ({"examples": {"mug": (noise(0), np.array([LEFT]))}}, "mug: a picture is"),
        ({"examples": {"mug": ("nowhere.jpg", LEFT)}}, "nowhere.jpg"),
        ({"examples": {"mug": {"photo": noise(0)}}}, "has the keys image and box"),
        ({"examples": {"mug": None}}, "mug: a picture is"),
        ({"examples": [(noise(0), LEFT)]}, "examples must be"),
        ({"examples": __file__}, "a dataset is a folder, a ZIP file"),
        ({"negatives": {"cup": noise(0)}}, "negatives for cup, but no class"),
        ({"negatives": {7: noise(0)}}, "negatives for 7, but no class"),
        ({"negatives": "nowhere"}, "nowhere"),
        ({"negatives": (noise(0), (200, 0, 300, 9))}, "covers no pixel"),
        ({"negatives": [noise(0)] * 4001}, "more negatives than the limit"),
    ],
)
def test_bad_input_is_named(detector, arguments, message):
    with pytest.raises(vocal.VocalError, match=message):
        detector("mug", **arguments)


def test_more_than_two_thousand_examples_of_a_class_all_count(detector):
    photo = pair("red", "blue")
    assert len(detector(examples={"mug": [(photo, LEFT)] * 2100}).examples["mug"]) == 2100
