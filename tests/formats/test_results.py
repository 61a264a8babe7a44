"""What `detect` returns, and the detector as a stream, a growing thing and a pickle, on stand-in networks."""

import copy
import dataclasses
import io
import json
import pickle
import shlex
import sys
import tomllib
from collections import deque
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import vocal
from tests import ROOT
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair, score_at
from tests.detectors.test_library import noise
from vocal.detectors import loading
from vocal.encoders.owl import Owl
from vocal.formats import results
from vocal.formats.detections import MaskedDetection
from vocal.formats.lazy_photo import Photo
from vocal.formats.masks import encoded
from vocal.support import extras, runtime

PLAIN = [vocal.Detection("cup", 0.75, (10.0, 30.0, 60.0, 70.0)), vocal.Detection("cup", 0.5, (1, 2, 3, 4))]
PHOTO = pair("red", "blue")


def found_in(source, found=PLAIN):
    return vocal.Detections(found, ["mug", "cup"], Photo.of(source))


@pytest.fixture
def detector(owl_checkpoint):
    return partial(vocal.Detector, checkpoint=owl_checkpoint)


def test_a_slice_and_a_filter_keep_the_photo_and_the_classes():
    found = found_in(PHOTO)
    for part in (found[:1], found.filter(threshold={"cup": 0.6}), found.filter("cup", where=PLAIN[0].__eq__)):
        assert (part, part.size, part.counts()) == (PLAIN[:1], PHOTO.size, {"mug": 0, "cup": 1})
        assert part._repr_jpeg_()
    assert (found.filter(["mug"]), found.filter(threshold=0.8), found[1]) == ([], [], PLAIN[1])
    with pytest.raises(vocal.VocalError, match="no class 'cups'"):
        found.filter("cups")


def test_a_result_does_all_that_a_plain_list_did():
    found, holder = found_in(PHOTO), dataclasses.make_dataclass("Holder", ["found"])
    assert (found, found[:1], found + found, repr(found)) == (PLAIN, PLAIN[:1], PLAIN * 2, repr(PLAIN))
    for convert in (dataclasses.asdict, dataclasses.astuple):
        assert json.dumps(convert(holder(found))) == json.dumps(convert(holder(PLAIN)))
    assert dataclasses.astuple(found[0]) == ("cup", 0.75, (10, 30, 60, 70))
    pickled = [pickle.loads(pickle.dumps(found, protocol)) for protocol in (0, pickle.HIGHEST_PROTOCOL)]
    for twin in (copy.copy(found), copy.deepcopy(found), *pickled):
        assert (twin, twin.counts(), twin.size) == (PLAIN, {"mug": 0, "cup": 2}, (96, 72))
    assert len(pickle.dumps(found)) < len(pickle.dumps(PLAIN)) + 200
    found.append(vocal.Detection("cat", 0.1, (0, 0, 1, 1)))
    assert found.counts() == {"mug": 0, "cup": 2, "cat": 1}
    assert found.to_supervision().class_id.tolist() == [1, 1, 2]


@pytest.mark.parametrize("count", [0, 2])
def test_tables_hold_the_same_detections(count):
    found = found_in(PHOTO, PLAIN[:count])
    table, theirs = found.to_polars(), found.to_supervision()
    assert table.columns == ["name", "score", "x1", "y1", "x2", "y2"]
    assert table.rows() == [("cup", 0.75, 10, 30, 60, 70), ("cup", 0.5, 1, 2, 3, 4)][:count]
    assert theirs.box_area.tolist() == [2000, 4][:count]
    assert theirs[theirs.confidence > 0.6]["class_name"].tolist() == ["cup"][:count]
    assert theirs.mask is None


def test_masks_reach_supervision():
    mask = np.zeros((72, 96), bool)
    mask[30:40, 10:15] = True
    found = found_in(PHOTO, [MaskedDetection("mug", 0.5, (10, 30, 60, 70), (96, 72), encoded(mask))])
    np.testing.assert_array_equal(found.to_supervision().mask, [mask])


def test_a_notebook_gets_the_drawing_at_a_modest_size_while_the_photo_lasts(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_previews", deque(maxlen=1))
    (photo := Image.new("RGB", (2880, 1440), "white")).save(path := tmp_path / "a.png")
    boxed = [vocal.Detection("mug", 0.5, (600, 600, 1800, 1200))]
    both = [found_in(source, boxed) for source in (path, photo)]
    for found in both:
        shown = Image.open(io.BytesIO(found._repr_jpeg_()))
        assert shown.size == (960, 480)
        assert shown.getpixel((200, 300))[1] < 128 < shown.getpixel((400, 300))[1]
    path.unlink()
    found_in(PHOTO)
    assert [found._repr_jpeg_() for found in both] == [None, None]


def test_a_folder_or_an_endless_stream_gives_what_single_photos_do(detector, tmp_path):
    finder, taken = detector("mug, cup"), []
    for seed in range(3):
        noise(seed).save(tmp_path / f"{seed}.png")
    expected = [finder.detect(noise(seed), 0) for seed in range(3)]
    found = list(finder.detect_many(tmp_path, 0))
    assert (found, [one.path.name for one in found]) == (expected, ["0.png", "1.png", "2.png"])

    def camera():
        while True:
            taken.append(len(taken))
            yield np.asarray(noise(taken[-1]))

    stream = finder.detect_many(camera(), 0)
    assert [next(stream), next(stream)] == expected[:2]
    assert len(taken) <= finder.batch_size + 1
    found[0].names.clear()
    assert finder.names == ["mug", "cup"]


def test_batches_as_a_gpu_takes_them_give_what_single_photos_do(detector, monkeypatch, tmp_path):
    finder, sizes, run = detector("cup", examples={"mug": (PHOTO, LEFT)}), [], Owl.__call__
    photos = [noise(seed) for seed in range(5)]
    expected = [finder.detect(photo, 0)[0] for photo in photos]
    monkeypatch.setenv("VOCAL_CACHE", str(tmp_path))
    monkeypatch.setattr(runtime.Runtime, "batch_size", 3)
    monkeypatch.setattr(Owl, "__call__", lambda owl, batch: sizes.append(len(batch)) or run(owl, batch))
    found = [one[0] for one in finder.detect_many(photos, 0)]
    assert sizes == [3, 2]
    assert [one.score for one in found] == pytest.approx([one.score for one in expected], abs=0.01)


def test_adding_is_giving_all_at_once_and_an_error_changes_nothing(detector):
    grown, other = detector("cat", examples={"a": (PHOTO, LEFT)}), pair("blue", "red")
    grown.add("dog", examples={"b": (PHOTO, RIGHT)})
    grown.add(negatives={"cat": (PHOTO, LEFT)})
    whole = detector(
        "cat", examples={"a": (PHOTO, LEFT), "b": (PHOTO, RIGHT)}, negatives={"cat": (PHOTO, LEFT)}
    )
    for name in whole.names:
        assert score_at(grown, other, name, LEFT) == pytest.approx(score_at(whole, other, name, LEFT), 0.02)
    before = grown.detect(other, 0)
    with pytest.raises(vocal.VocalError, match="covers no pixel"):
        grown.add("eel", examples={"a": (PHOTO, (200, 0, 300, 9))})
    grown.add()
    assert (grown.names, grown.detect(other, 0)) == (["cat", "a", "dog", "b"], before)


def test_a_loaded_bank_learns_more_and_keeps_what_it_knew(detector, tmp_path):
    detector("cat", examples={"a": (PHOTO, LEFT)}).save(path := tmp_path / "bank.pt")
    loaded, other, green = detector(bank=path), pair("blue", "red"), pair("green", "yellow")
    knew = [score_at(loaded, other, name, RIGHT) for name in ("cat", "a")]
    loaded.add("dog, Cat")
    assert loaded.names == ["cat", "a", "dog"]
    assert [score_at(loaded, other, name, RIGHT) for name in ("cat", "a")] == pytest.approx(knew, abs=1e-5)
    assert score_at(loaded, other, "dog", LEFT) == pytest.approx(
        score_at(detector("dog"), other, "dog", LEFT), abs=1e-3
    )
    loaded.add(examples={"b": (PHOTO, RIGHT)})
    assert score_at(loaded, other, "a", RIGHT) > score_at(loaded, other, "b", RIGHT)
    assert score_at(loaded, other, "b", LEFT) > score_at(loaded, other, "a", LEFT)
    loaded.add(examples={"cat": (green, LEFT)})
    assert (learnt := score_at(loaded, green, "cat", LEFT)) > score_at(loaded, green, "cat", RIGHT)
    loaded.add(negatives={"cat": (pair("darkgreen", "yellow"), LEFT)})
    assert score_at(loaded, green, "cat", LEFT) < learnt
    loaded.save(path)
    assert detector(bank=path).detect(other, 0) == loaded.detect(other, 0)


@pytest.mark.parametrize("stored", ["owl_checkpoint", "checkpoint"])
@pytest.mark.parametrize("examples", [None, {"a": (PHOTO, LEFT)}], ids=["named", "shown"])
def test_a_pickle_is_small_loads_networks_late_and_can_grow(stored, examples, request, monkeypatch, tmp_path):
    monkeypatch.chdir((path := request.getfixturevalue(stored)).parent)
    built = vocal.Detector("mug", examples=examples, checkpoint=path.name)
    expected, content = built.detect(noise(0), 0), pickle.dumps(built)
    assert len(content) < (650_000 if examples else 20_000)  # an example brings its maps and crops
    monkeypatch.chdir(tmp_path)
    loading._load.cache_clear()
    landed = pickle.loads(content)
    assert (landed.names, loading._load.cache_info().currsize) == (built.names, 0)
    assert landed.detect(noise(0), 0) == expected
    landed.add("cup", examples={"mug": (PHOTO, RIGHT)})
    assert "cup" not in built.names
    assert "cup" in {found.name for found in landed.detect(noise(0), 0, all_labels=True)}


def test_a_device_is_chosen_or_refused(detector, monkeypatch):
    assert detector("mug", device=" CPU").device == "cpu"
    with pytest.raises(vocal.VocalError, match=r"the device cannot be 'cuda:99'; this machine has .*cpu"):
        detector("mug", device="cuda:99")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    apple = runtime.Runtime(device=runtime.device_named(None))
    assert (apple.device.type, apple.dtype, apple.int8) == ("mps", torch.float32, False)
    assert runtime.best_device().type == "cpu"


def test_a_missing_extra_gets_the_command_that_installs_it(monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["optional-dependencies"]
    lines = [f"{package}; extra == '{name}'" for name, packages in listed.items() for package in packages]
    monkeypatch.setattr(extras.metadata, "requires", lambda _: project["dependencies"] + lines)
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(vocal.VocalError, match="this needs supervision; install it with: ") as refused:
        found_in(PHOTO).to_supervision()
    command = shlex.split(str(refused.value).partition("with: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", *listed["supervision"]]
