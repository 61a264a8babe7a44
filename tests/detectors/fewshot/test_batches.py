"""All classes go through inference together, and get what each would get alone."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import box_iou, nms

import vocal
from tests.jobs.test_onnx import scene
from vocal.detectors import selection
from vocal.detectors.fewshot.crop_features import PhotoCrops
from vocal.detectors.fewshot.inference import by_class, weights
from vocal.detectors.fewshot.inference.candidates import candidates_in
from vocal.detectors.fewshot.inference.maps import PhotoMaps, best_of_others
from vocal.detectors.fewshot.inference.predict import predict
from vocal.detectors.fewshot.inference.weights import Weights
from vocal.formats.lazy_photo import Photo


def test_operations_within_classes_are_those_of_a_loop():
    torch.manual_seed(0)
    classes, scores, corners = torch.tensor([0, 3, 1] * 20), torch.randn(60), torch.rand(60, 2)
    boxes = torch.cat([corners, corners + 0.5], 1)
    ranks, kept = by_class.ranks(scores, classes, 5), selection.class_nms(boxes, scores, classes, 0.4)
    for i in (0, 1, 3):
        (own,) = torch.nonzero(classes == i).T
        assert ranks[own[scores[own].argsort(descending=True)]].tolist() == list(range(20))
        assert kept[classes[kept] == i].tolist() == own[nms(boxes[own], scores[own], 0.4)].tolist()
    rows, others = by_class.pairs(classes[:7], classes[:40], 5)
    same = (classes[:7, None] == classes[:40]).nonzero().tolist()
    assert sorted(torch.stack([rows, others], 1).tolist()) == same
    torch.testing.assert_close(
        by_class.paired_iou(boxes[rows], boxes[others]), box_iou(boxes, boxes)[rows, others]
    )
    assert best_of_others(torch.tensor([[3.0, 1, 2], [4, 4, 0], [-5, -6, 1]]), -1).tolist() == [
        [2, 3, 3],
        [4, 4, 4],
        [1, 1, -1],
    ]


@pytest.fixture(scope="module")
def boxed(owl_checkpoint, tmp_path_factory):
    """A model, a bank of six classes of one shape, and another photo's features."""
    photo = scene((320, 240))
    examples = {f"thing {i}": [(photo, (40 * i, 20 * i, 40 * i + 60, 20 * i + 50))] for i in range(6)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOCAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        predictor = vocal.Detector(examples=examples, checkpoint=owl_checkpoint, device="cpu")._predictor
        (features,) = predictor.model.extract_features([Photo.of(scene((320, 240), 1))], predictor.head.plan)
    return predictor.model, predictor.bank, features


def inputs(model, features):
    return PhotoMaps(features, features.windows, torch.tensor([320.0, 240])), model.inputs_of(features)[1]


def no_crops(boxes):
    return boxes.new_ones(len(boxes), 112 * 36 + 960)


def test_a_class_has_the_same_candidates_alone_as_in_a_batch(boxed, monkeypatch):
    model, bank, features = boxed
    together = candidates_in(*inputs(model, features), Weights.of(bank, model.scorer))
    monkeypatch.setattr(weights, "_CPU_BATCH", 1)
    alone = candidates_in(*inputs(model, features), Weights.of(bank, model.scorer))
    assert alone.is_window.any()
    for i in range(6):
        ours, theirs = (
            torch.column_stack([one.boxes, one.priors, one.inputs])[one.classes == i]
            for one in (together, alone)
        )
        assert ours.shape == theirs.shape
        assert (torch.cdist(ours, theirs, p=torch.inf).amin(1) < 0.02).float().mean() > 0.95  # but for ties


def test_a_bank_that_shares_anothers_windows_keeps_what_its_own_words_say(boxed):
    model, bank, features = boxed
    fused = bank.classifiers["multimodal"]
    dense = fused.dense._replace(named=fused.dense.named + 1, facts=fused.dense.facts + 1)
    reworded = Weights.of(
        replace(bank, classifiers={"multimodal": replace(fused, dense=dense)}), model.scorer
    )
    candidates_in(*(used := inputs(model, features)), first := Weights.of(bank, model.scorer))
    assert first.boxed.key == reworded.boxed.key
    assert all(
        map(torch.equal, candidates_in(*used, reworded), candidates_in(*inputs(model, features), reworded))
    )


def test_kept_crops_are_those_that_the_network_gives_and_are_cut_once(boxed, monkeypatch):
    (model, _, features), photo, cut = boxed, Photo.of(scene((320, 240), 1)), []
    boxes, read = torch.tensor([[10.0, 10, 90, 70], [50, 20, 120, 99], [5, 5, 30, 30]]), PhotoCrops.__call__
    expected = read(PhotoCrops(photo.image, torch.device("cpu")), boxes)
    monkeypatch.setattr(PhotoCrops, "__call__", lambda own, some: cut.append(len(some)) or read(own, some))
    model._read_crops(features, photo, boxes[1:2])
    torch.testing.assert_close(model._read_crops(features, photo, boxes), expected)
    model._read_crops(replace(features), photo, boxes)  # another photo's
    assert cut == [1, 2, 3]


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += 1
        return operation(*args, **kwargs or {})


def test_more_classes_take_no_more_operations(boxed, monkeypatch):
    model, bank, features = boxed
    # On a CPU, torchvision's NMS of many boxes takes one class at a time, since that is quicker there.
    monkeypatch.setattr(selection, "batched_nms", _offset_nms)
    counts = []
    for ids in ([0, 1], list(range(6))):
        own, given = Weights.of(bank.only(ids, list(map(str, ids))), model.scorer), inputs(model, features)
        with Operations() as operations:
            predict(*given, no_crops, own)
        counts.append(operations.count)
    assert counts[0] == counts[1]


def _offset_nms(boxes, scores, classes, iou):
    return nms(boxes + 1000 * classes[:, None], scores, iou)


def test_every_tensor_is_made_on_the_device_of_the_inputs(boxed, monkeypatch):
    """Without a GPU: the default device is another one, which holds no data."""
    model, bank, features = boxed
    own, given = Weights.of(bank, model.scorer), inputs(model, features)
    monkeypatch.setattr(selection, "batched_nms", _offset_nms)
    expected = predict(*inputs(model, features), no_crops, own)
    with torch.device("meta"):
        found = predict(*given, no_crops, own)
    assert torch.equal(found.scores, expected.scores)
