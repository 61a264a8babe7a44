"""What the predictor and the feature cache promise for every model."""

import numpy as np
import pytest
import torch
from PIL import Image

import vocal
from tests.detectors.fewshot.test_library import LEFT, RIGHT, pair
from tests.detectors.test_library import noise
from tests.releases.running import rows
from tests.releases.test_c64dfe8 import assert_same
from vocal.bank.bank import Bank
from vocal.detectors import feature_cache
from vocal.detectors.model import Head, Instances, Model, ModelInfo, SearchPlan
from vocal.detectors.predictor import Predictor
from vocal.encoders.owl import Owl
from vocal.formats.detections import Detection
from vocal.formats.lazy_photo import Photo
from vocal.support.memory_cache import MemoryCache
from vocal.support.runtime import Runtime

SPECKS = [(100, 100, 112, 112), (500, 300, 512, 312)]
EXAMPLES = {
    "names": None,
    "boxes": {"mug": (pair("red", "blue"), LEFT)},
    "tiles": {"mug": [(noise(5, (640, 480)), box) for box in SPECKS]},
}
PHOTOS = [
    noise(1),
    noise(2, (500, 60)),
    noise(4, (640, 480)),  # not flat, or its windows would tie
    noise(1),
    noise(3, (50, 90)),
]


@pytest.fixture
def batched(monkeypatch):
    """As on a GPU. In float32, since int8 rounds a picture by the others in its batch."""
    monkeypatch.setattr(Runtime, "batch_size", 4)
    monkeypatch.setattr("vocal.detector.Runtime", lambda device: Runtime("float32", device))


@pytest.fixture(params=[("owl_checkpoint", case) for case in EXAMPLES] + [("checkpoint", "boxes")], ids=str)
def detector(request, batched):
    checkpoint, case = request.param
    return vocal.Detector("mug, cup", examples=EXAMPLES[case], checkpoint=request.getfixturevalue(checkpoint))


def test_a_batch_gives_what_each_photo_gives_alone(detector, monkeypatch):
    together = list(detector.detect_many(PHOTOS, 0, cache=False))
    monkeypatch.setattr(Runtime, "batch_size", 1)
    for found, alone in zip(together, detector.detect_many(PHOTOS, 0, cache=False), strict=True):
        assert_same(rows(found), rows(alone), rel=0.01)


def test_the_cache_changes_no_result_and_saves_the_networks_work(detector, monkeypatch):
    monkeypatch.setattr(Runtime, "batch_size", 1)
    expected = list(detector.detect_many(PHOTOS[:3], 0, cache=False))
    detector.prefetch(PHOTOS[0])  # with DINOv2's part, which names alone do not need
    assert list(detector.detect_many(PHOTOS[:3], 0)) == expected
    monkeypatch.setattr(type(detector._model), "extract_features", None)
    assert list(detector.detect_many(PHOTOS[:3], 0)) == expected
    monkeypatch.setattr(feature_cache, "_recent", MemoryCache(0))  # from the disk, then
    assert list(detector.detect_many(PHOTOS[:3], 0)) == expected


def test_the_networks_get_whole_batches(batched, owl_checkpoint, monkeypatch):
    sizes, run = [], Owl.__call__
    monkeypatch.setattr(Owl, "__call__", lambda owl, batch: sizes.append(len(batch)) or run(owl, batch))
    list(vocal.Detector("mug", checkpoint=owl_checkpoint).detect_many(map(noise, range(6))))
    assert sizes == [4, 2]


@pytest.mark.parametrize("form", ["array", "image"])
def test_a_camera_may_fill_one_buffer_again_and_again(batched, owl_checkpoint, form):
    frames, detector = list(map(noise, range(3))), vocal.Detector("mug", checkpoint=owl_checkpoint)

    def camera():
        array, image = np.zeros((72, 96, 3), np.uint8), Image.new("RGB", (96, 72))
        for frame in frames:
            array[:] = frame
            image.paste(frame)
            yield array if form == "array" else image

    found = list(detector.detect_many(camera(), 0, cache=False))
    assert found == list(detector.detect_many(frames, 0, cache=False))
    assert found[0] != found[1] != found[2]


def test_the_pages_of_a_tiff_are_photos_of_their_own(owl_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("vocal.formats.lazy_photo._SETTLED_SECONDS", -1)  # a file is then known by its stamp
    pages, path = [pair("red", "blue"), pair("green", "yellow")], tmp_path / "stack.tif"
    pages[0].save(path, save_all=True, append_images=pages[1:])
    stored, given = (
        vocal.Detector(examples={"a": (first, LEFT), "b": (second, LEFT)}, checkpoint=owl_checkpoint)
        for first, second in ([f"{path}#1", f"{path}#2"], pages)
    )
    expected = list(given.detect_many(pages, 0, cache=False))
    assert list(stored.detect_many(path, 0)) == expected
    assert stored.detect(f"{path}#2", 0) == expected[1] != expected[0]
    with pytest.raises(vocal.VocalError, match="has 2 pages"):
        stored.detect(path)


class ChannelModel(Model):
    """A toy that boxes the pixels in which a channel is full. Its classes are R, G and B."""

    info = ModelInfo(Runtime(), "channels", space=None, key=lambda: "channels")

    def extract_features(self, photos, plan):
        full = [[band.point(lambda v: v == 255) for band in photo.image.split()] for photo in photos]
        return [torch.tensor([band.getbbox() or (0, 0, 0, 0) for band in bands]).float() for bands in full]

    def fit(self, given, base, extract):
        return Bank("channels", [entry.name for entry in given.classes], {}, [], 0.5, [])

    def prepare(self, bank):
        return Head(torch.eye(3)[:, ["RGB".index(name) for name in bank.names]], SearchPlan())

    def predict(self, features, head, photo):
        return Instances(features, head.weights * torch.tensor([[0.875], [0.75], [0.25]]))


def test_a_new_kind_of_detector_needs_only_the_members_of_a_model(monkeypatch):
    monkeypatch.setattr("vocal.detector.default_model", lambda *_: ChannelModel())
    detector, photo = vocal.Detector("B, R"), pair("red", "blue")
    red, blue = (
        Detection(name, score, (x1, y1, x2 + 1, y2 + 1))
        for name, score, (x1, y1, x2, y2) in (("R", 0.875, LEFT), ("B", 0.25, RIGHT))
    )
    assert list(detector.detect_many([photo, pair("grey", "grey")], 0.1)) == [[red, blue], []]
    assert detector.detect(photo) == [red]
    detector.add("G")
    assert detector.detect(pair("lime", "grey")).counts() == {"B": 0, "R": 0, "G": 1}

    # Its parts are searched too, and their boxes come back in its pixels, once.
    long = Photo.of(pair("red", "grey", (900, 72), [(600, 16, 640, 56), LEFT]))
    ((_, found),) = Predictor(ChannelModel(), Bank("channels", ["R"], {}, [], 0.5, []))([long], 0.1)
    assert found == [Detection("R", 0.875, (600, 16, 641, 57))]
