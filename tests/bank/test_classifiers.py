"""The aggregator, alignment and the bank."""

import random
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize

from tests import scenes
from tests.vectors import WIDTH, Space
from vocal.bank.aggregator import Aggregator, padded
from vocal.bank.align import BankBuilder
from vocal.bank.bank import Bank
from vocal.bank.folder_instances import FolderInstances
from vocal.bank.instances import PooledInstances
from vocal.bank.train_vision import train_aggregator
from vocal.encoders.build import build_encoder
from vocal.formats.datasets.lvis import read_lvis
from vocal.params import AlignParams, EncoderParams, VisionParams
from vocal.support.errors import VocalError
from vocal.support.runtime import Runtime


def bank_of(space, alpha=0.5, **settings):
    return BankBuilder(space.vocabulary, space.embeddings, space.aggregator).build(
        alpha, AlignParams(**settings)
    )


def test_an_untrained_aggregator_is_the_mean():
    sets = [torch.randn(count, WIDTH) for count in (1, 3, 50)]
    found = Aggregator("", WIDTH, 4, 0.5)(*padded(sets))
    torch.testing.assert_close(found, torch.stack([rows.mean(0) for rows in sets]))


def test_the_vision_classifier_lies_between_the_mean_and_the_aggregator():
    space = Space()
    space.aggregator.class_token.data.fill_(WIDTH**0.5)  # which adds 1 to every entry of its output
    for share in (0.0, 0.5, 1.0):
        found = bank_of(space, aggregator_share=share).classifiers
        torch.testing.assert_close(found["vision"].vision, found["vision_mean"].vision + share)


def test_any_aggregator_ignores_order_and_padding():
    torch.manual_seed(0)
    model, examples = Aggregator("", WIDTH, 2, 0.5), torch.randn(4, WIDTH)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.1)
    alone = model(*padded([examples]))[0]
    torch.testing.assert_close(
        model(*padded([examples.flip(0), torch.randn(9, WIDTH)]))[0], alone, atol=1e-4, rtol=0
    )
    assert not alone.allclose(examples.mean(0), atol=0.01)


def test_training_learns_what_carries_over_to_held_out_classes():
    """Every instance has a large nuisance along a few fixed axes, which the mean cannot remove."""
    torch.manual_seed(0)
    nuisance = torch.zeros(WIDTH).index_fill(0, torch.arange(4), 1)
    pool = [
        normalize(normalize(torch.randn(1, 1, WIDTH), dim=-1) + nuisance * torch.randn(12, 1, WIDTH), dim=-1)
        for _ in range(60)
    ]
    params = VisionParams(blocks=1, steps=45, learning_rate=0.001, max_examples=2)
    model, history = train_aggregator(PooledInstances(pool), "", params, 0)
    assert history["held_out_loss"].min() < 0.7 * history["held_out_loss"][0]
    assert model.blocks[0].linear2.weight.any()
    assert history["step"][-1] == 45


def test_training_stops_early_on_classes_that_the_mean_tells_apart():
    pool = [row.expand(12, 1, WIDTH) for row in torch.eye(WIDTH)[:8]]
    model, history = train_aggregator(PooledInstances(pool), "", VisionParams(blocks=1), 0)
    assert history["step"].to_list() == [0, 10, 20]
    assert not model.blocks[0].linear2.weight.any()


def test_a_folder_tree_is_streamed_without_its_unseen_classes(tmp_path, clip):
    vocabulary = read_lvis(scenes.lvis(tmp_path)).vocabulary
    root = scenes.imagenet(tmp_path / "imagenet")
    (root / "n00000001/n00000001_0.JPEG").write_bytes(b"damaged")
    source = FolderInstances(
        root,
        build_encoder(EncoderParams(backend="open_clip", model=clip, appearance=None), Runtime()),
        vocabulary,
    )
    assert {folder.name for folder in root.iterdir()} - {f.name for f in source.folders} == {
        "n02084071",
        "n07628870",
    }
    assert source.draw(0, 5, 2, random.Random(0)).shape == (4, 2, 32)


@pytest.mark.parametrize("settings", [{}, {"cost": "distance", "marginal_penalty": 0.05}])
def test_wrong_examples_lose_their_weight(settings):
    space = Space()
    for class_id, views in enumerate(space.embeddings.examples):
        views[:2] = torch.stack([space.pictures((class_id + step) % 6, 2) for step in (1, 2)])
    bank = bank_of(space, **settings)
    wrong = [sum(weight for _, weight in weights["examples"][:2]) for weights in bank.input_weights]
    assert max(wrong) < 0.1
    assert bank.classifiers["multimodal"].examples.max() < 3.7  # three equal ones, and a tenth for the rest


def test_good_examples_keep_nearly_equal_weights():
    worth = bank_of(Space()).classifiers["multimodal"].examples
    assert worth.min() > 4.5 and worth.max() <= 5


def test_alpha_matters_only_because_the_marginals_are_relaxed():
    space = Space()
    low, high = (bank_of(space, alpha).classifiers["multimodal"].weights for alpha in (0.1, 0.9))
    assert not low.allclose(high, atol=1e-3)
    fixed = bank_of(space, 0.1, marginal_penalty=1000.0).classifiers
    torch.testing.assert_close(
        fixed["multimodal"].weights, fixed["vision_mean_text"].weights, atol=1e-3, rtol=0
    )


def test_another_class_moves_no_classifier():
    space = Space()
    whole = bank_of(space)
    space.vocabulary = space.vocabulary[:2]
    space.embeddings = replace(space.embeddings, examples=space.embeddings.examples[:2])
    for name, classifier in bank_of(space).classifiers.items():
        torch.testing.assert_close(classifier.weights, whole.classifiers[name].weights[:2])


def test_a_class_without_examples_falls_back_to_text():
    space = Space()
    space.embeddings.examples[0], space.embeddings.example_sources[0] = torch.empty(0, 2, WIDTH), []
    classifiers = bank_of(space).classifiers
    for name in ("multimodal", "vision", "vision_mean"):
        assert classifiers[name][[0]].equals(classifiers["text"][[0]])


def test_a_bank_opens_whole_and_refuses_what_is_not_its_own(tmp_path):
    bank, path = bank_of(Space()), tmp_path / "bank.pt"
    bank.save(path)
    loaded = Bank.load(path)
    assert replace(loaded, classifiers={}) == replace(bank, classifiers={})
    assert all(loaded.classifiers[name].equals(classifier) for name, classifier in bank.classifiers.items())
    with pytest.raises(VocalError, match="made with the encoder made-up, not with other"):
        loaded.require_encoder("other")
    torch.save(torch.load(path, weights_only=True) | {"version": 99}, path)
    with pytest.raises(VocalError, match="format 99"):
        Bank.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(VocalError, match="damaged"):
        Bank.load(path)
