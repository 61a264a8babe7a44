"""OpenAI's real CLIP ViT-B/32, against the class embeddings that Detic published."""

import json

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from vocal.encoders.build import build_encoder
from vocal.encoders.word_reader import WordReader
from vocal.formats.photos import open_photo
from vocal.params import EncoderParams
from vocal.support.runtime import Runtime

CLIP = EncoderParams(backend="open_clip", model="ViT-B-32-quickgelu", pretrained="openai", appearance=None)


@pytest.fixture(scope="module")
def coco(shared):
    return json.loads((shared / "data/coco-mini/annotations/instances_val.json").read_text())


@pytest.fixture(scope="module")
def published(shared, coco):
    """The prompts, and their embeddings (80, 512)."""
    prompts = [f"a {entry['name']}" for entry in sorted(coco["categories"], key=lambda entry: entry["id"])]
    return prompts, normalize(torch.tensor(np.load(shared / "data/vocabulary/coco_clip_names.npy")).float())


@pytest.fixture(scope="module")
def encoder(shared):
    return build_encoder(CLIP, Runtime("float32"))


def test_names_have_the_published_embeddings(published, encoder):
    prompts, expected = published
    reader = WordReader(CLIP, "float32")
    assert (encoder.embed_texts(prompts[::8]) * expected[::8]).sum(1).min() > 0.9999
    assert (reader.read_as_sentence(*reader.spell(prompts)).cpu() * expected).sum(1).min() > 0.9999


def test_large_objects_are_nearest_their_published_embedding(shared, coco, published, encoder):
    prompts, expected = published
    files = {image["id"]: image["file_name"] for image in coco["images"]}
    ids = {entry["name"]: entry["id"] for entry in coco["categories"]}
    for name in ("zebra", "pizza", "train", "toilet", "cat"):
        boxes = [box for box in coco["annotations"] if box["category_id"] == ids[name] and not box["iscrowd"]]
        largest = max(boxes, key=lambda box: box["area"])
        x, y, width, height = largest["bbox"]
        photo = open_photo(shared / "data/coco-mini/val" / files[largest["image_id"]])
        region = encoder.embed_regions(photo, torch.tensor([[x, y, x + width, y + height]]), {})
        assert prompts[(region @ expected.T).argmax()] == f"a {name}"
