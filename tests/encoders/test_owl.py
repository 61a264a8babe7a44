"""OWL-ViT's and OWLv2's boxes and logits, against transformers' own forward pass and post-processing."""

import pytest
import torch
import transformers
from torch.nn.functional import normalize

from tests.detectors.test_library import noise
from vocal.encoders.owl import Owl, query_logits
from vocal.support.runtime import Runtime

TEXTS = ["mug", "a photo of a mug."]


@pytest.fixture(params=["owl", "owlv2"])
def folder(request):
    return request.getfixturevalue(request.param)


@torch.no_grad()
def reference(folder, photo, side):
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    words = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    pixels = processor(images=photo, size={"height": side, "width": side}, return_tensors="pt").pixel_values
    output = model(words.input_ids, pixels, words.attention_mask, interpolate_pos_encoding=side != 96)
    (found,) = processor.post_process_object_detection(output, -1, [photo.size[::-1]])
    return found["boxes"], output.logits[0], output.text_embeds[0]


@pytest.mark.parametrize(("size", "side"), [((120, 70), 96), ((50, 90), 96), ((120, 70), 128)])
def test_boxes_and_logits_are_those_of_transformers(folder, size, side):
    photo, corner = noise(0, size), torch.tensor(size * 2)
    boxes, logits, texts = reference(folder, photo, side)
    boxes = boxes.clamp(min=0).minimum(corner)
    inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
    network = Owl(folder, None if side == 96 else side, int(inside.sum()), Runtime("float32"))
    found = network([photo])[0].cpu()

    ours = torch.cat([found[:, :4] * corner, query_logits(found[:, 5:], texts)], 1)
    theirs = torch.cat([boxes, logits], 1)[inside]
    distances, twins = torch.cdist(ours, theirs, p=torch.inf).min(1)
    assert distances.max() < 2e-3
    assert len(twins.unique()) == len(theirs) > 50
    torch.testing.assert_close(network.queries(["mug"]), normalize(texts.mean(0, keepdim=True)))


def test_the_boxes_most_like_an_object_are_kept_whatever_else_is_in_the_batch(folder):
    photos = [noise(0, (120, 70)), noise(1, (50, 90))]
    few, many = (Owl(folder, None, count, Runtime("float32")) for count in (10, 60))
    for photo, found in zip(photos, few(photos), strict=True):
        torch.testing.assert_close(found, many([photo])[0, :10], atol=1e-4, rtol=0)
        assert (found[:, 4].diff() <= 0).all()


def test_a_phrase_longer_than_the_text_tower_is_cut(owl):
    assert Owl(owl, None, 1, Runtime("float32")).queries(["round and white " * 20]).isfinite().all()
