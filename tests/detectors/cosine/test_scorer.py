"""The frozen detector's scorer, in a made-up embedding space."""

import pytest
import torch
from torchvision.ops import batched_nms

from tests.vectors import Space
from vocal.bank.bank import Classifier
from vocal.detectors.cosine.scorer import CosineScorer, log_scores
from vocal.detectors.cosine.targets import TrainingPhoto
from vocal.detectors.cosine.train import train_scorer
from vocal.detectors.detr.model import DetrFeatures, DetrModel, nested
from vocal.detectors.model import Head, SearchPlan
from vocal.detectors.selection import select_detections
from vocal.params import FrozenParams
from vocal.support.runtime import Runtime

STRATEGIES = ["names", "enriched", "curriculum", "anti_curriculum", "sampled"]


def trained(strategy="names", word="name", steps=6):
    space, everywhere = Space(), torch.ones(6, 6, dtype=torch.bool)
    photos = [
        TrainingPhoto(
            torch.cat([space.pictures(i, 1) for i in range(6)]),
            torch.full((6,), 0.9),
            torch.eye(6, dtype=torch.bool),
            everywhere,
            ~everywhere[0],
            [f"{word} {number}"],
        )
        for number in range(4)
    ]
    curriculum = space.curriculum(strategy)
    scorer, _ = train_scorer(
        photos, curriculum, list(range(6)), space.embeddings, FrozenParams(steps=steps), 0
    )
    return space, scorer, curriculum.early


def detr_scores(scorer, classifier, boxes, objectness, embeddings, extras=0, windows=()):
    """The last `extras` boxes are the box head's."""
    scorer.networks, firm = {"encoder": {}, "regions": {}}, len(boxes) - extras
    overlaps = nested(boxes[firm:], boxes[:firm])
    features = DetrFeatures(boxes, objectness, embeddings, torch.tensor(windows).view(-1, 6), overlaps)
    model = DetrModel(scorer, Runtime("float32", torch.device("cpu")))
    return model.predict(features, Head(scorer.prepare_classifier(classifier), SearchPlan()), None).scores


def test_each_strategy_and_a_paraphrase_change_the_weights_and_a_rerun_does_not():
    scorers = [trained(strategy)[1] for strategy in STRATEGIES] + [trained(word="seen")[1], trained()[1]]
    weights = [scorer.projection.detach().cpu().numpy().tobytes() for scorer in scorers]
    assert len(set(weights)) == 6
    assert weights[0] == weights[-1]


@pytest.mark.parametrize(("words", "pictures"), [(1, 0), (0, 1), (1, 1)])
def test_a_class_is_found_by_words_pictures_or_both_whatever_the_other_classes(tmp_path, words, pictures):
    space, scorer, both = trained()
    scorer.save(tmp_path / "scorer.pt")
    scorer, classifier = (
        CosineScorer.load(tmp_path / "scorer.pt"),
        Classifier(words * both.text, pictures * both.vision),
    )
    regions = scorer.prepare_regions(torch.cat([space.pictures(i, 1) for i in range(6)]), torch.ones(6))
    scores = log_scores(regions, scorer.prepare_classifier(classifier))
    assert scores.argmax(0).tolist() == list(range(6))
    alone = log_scores(regions, scorer.prepare_classifier(classifier[[2]]))
    torch.testing.assert_close(alone, scores[:, 2:3], atol=1e-4, rtol=1e-4)


def test_examples_count_for_more_when_the_word_does_not_fit_them():
    _, scorer, both = trained(steps=0)
    fitting, wrong = (
        scorer.cpu().prepare_classifier(Classifier(text, both.vision)).calibration
        for text in (both.text, both.text.roll(1, 0))
    )
    assert (wrong[:, 2] / wrong[:, 0] > 3 * fitting[:, 2] / fitting[:, 0]).all()


def test_examples_count_for_less_until_there_are_six():
    _, scorer, both = trained(steps=0)
    by_count = [
        scorer.cpu().prepare_classifier(Classifier(both.text, both.vision, counts)).calibration[:, 2]
        for counts in [*(torch.full((6,), count) for count in (1, 5, 6, 50)), None]
    ]
    one, five, six, fifty, unknown = by_count
    assert (one > 0).all() and (one < five).all() and (five < six).all()
    assert six.equal(fifty) and six.equal(unknown)


def test_an_extra_box_gives_way_only_to_a_box_of_its_own_class_around_it():
    space, scorer, both = trained()
    boxes = torch.tensor([[0.0, 0, 50, 50], [5, 5, 15, 15], [5, 5, 15, 15], [70, 70, 80, 80]])
    embeddings = torch.cat([space.pictures(i, 1) for i in (0, 0, 1, 0)])
    parts = boxes, torch.tensor([0.99, 0.1, 0.1, 0.1]), embeddings
    before, after = (detr_scores(scorer, both, *parts, extras=count) for count in (0, 3))
    whole, part, other_class, elsewhere = (after / before)[range(4), [0, 0, 1, 0]].tolist()
    assert part < 0.2
    assert [whole, other_class, elsewhere] == pytest.approx([1, 1, 1], abs=0.05)


@pytest.mark.parametrize(("shown", "kept"), [([0] * 20, False), ([0, 1, 2, 3] * 5, True)])
def test_a_class_with_windows_gains_nothing_from_a_scene_that_looks_like_it_everywhere(shown, kept):
    space, scorer, both = trained()
    embeddings = torch.cat([space.pictures(i, 1) for i in shown])
    parts = torch.tensor([[0.0, 0, 9, 9]] * 20), torch.full((20,), 0.9), embeddings
    plain, windowed = (
        detr_scores(scorer, both, *parts, windows=windows)[:20] for windows in ([], [0.0, 0, 5, 5, 0.5, 0])
    )
    share = (windowed[0, 0] / plain[0, 0]).item()
    assert share == 1 if kept else share < 0.2
    assert windowed[:, 1:].equal(plain[:, 1:])


@pytest.mark.parametrize("seed", range(5))
def test_the_best_detections_are_those_of_nms_over_everything(seed):
    torch.manual_seed(seed)
    corners, scores = torch.rand(200, 2) * 6, torch.rand(200, 3)
    boxes = torch.cat([corners, corners + 10], 1)
    kept = batched_nms(boxes.repeat_interleave(3, 0), scores.flatten(), torch.arange(3).repeat(200), 0.5)[:10]
    rows, classes = select_detections(boxes, scores, 0, 10)
    assert (3 * rows + classes).tolist() == kept.tolist()
