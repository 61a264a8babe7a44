"""The fit, the doubts, the windows, the tiles and the choice of labels, on planted features."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch.nn.functional import avg_pool2d, normalize

import vocal
from vocal.bank.bank import Bank, Classifier
from vocal.detectors import selection
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.fitting import linear_fit as fit
from vocal.detectors.fewshot.fitting.fit_bank import HeadFitter
from vocal.detectors.fewshot.fitting.label_issues import NO_CLASS, joined, label_issues
from vocal.detectors.fewshot.fitting.samples import ALL_CLASSES, Samples, TrainingSet
from vocal.detectors.fewshot.pooling import integral_of, pooled, stitched
from vocal.detectors.fewshot.scoring import ClassWeights, Regions, fitted_logits, labels_of
from vocal.detectors.fewshot.settings import Settings
from vocal.detectors.fewshot.views import tiles_for, to_photo, to_shares, windows_of, zoom_of
from vocal.detectors.model import Head, Instances
from vocal.detectors.selection import select

SETTINGS = Settings()
WIDTH, APPEARANCE, OWL = 24, 8, 8
KINDS = normalize(torch.randn(4, WIDTH + OWL, generator=torch.Generator().manual_seed(0))) * 1.7
BACKGROUND = 3
NAMES = ["bolt", "nut", "gear"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def scorer():
    """It starts every box at one logit, so that only the fit tells them apart."""
    scorer = CosineScorer("planted", WIDTH, WIDTH - APPEARANCE, 1, 1).requires_grad_(False)
    scorer.starting_calibration.zero_()
    return scorer


def boxes_of(kinds):
    rows = KINDS[kinds] + 0.05 * torch.randn(len(kinds), WIDTH + OWL)
    return torch.cat([rows, torch.tensor([0.0, 1]).expand(len(kinds), 2)], 1)


def samples_of(shown, classes, rest, negatives=(), **changes):
    """A box of the kind `shown` for each example, then boxes of the kinds `rest`."""
    count, total = len(shown), len(shown) + len(rest)
    parts = {
        "embeddings": boxes_of([*shown, *rest]).half(),
        "objectness": torch.full((total,), 0.99),
        "shapes": torch.zeros(total, 2),
        "foreign": torch.zeros(total, dtype=torch.bool),
        "classes": torch.tensor(classes, dtype=torch.long),
        "example_shapes": torch.zeros(count, 2),
        "margins": torch.zeros(count, 4),
        "best_overlaps": torch.ones(count),
        "tokens": torch.empty(0, 2 * APPEARANCE),
        "pairs": torch.arange(count)[:, None].repeat(1, 2),
        "overlaps": torch.ones(count),
        "shares": torch.ones(count),
        "negatives": torch.tensor(negatives, dtype=torch.long).view(-1, 3),
        "whitening": torch.cat([torch.zeros(1, APPEARANCE), torch.randn(APPEARANCE, APPEARANCE)]),
    }
    return Samples(**parts | changes)


def words():
    return Classifier(torch.eye(3, WIDTH), torch.zeros(3, WIDTH))


def fitted(scorer, samples):
    return fit.Fitter(samples, scorer, SETTINGS).fit(words(), torch.ones(len(samples.classes)))


def logits(scorer, heads, shape=(0.0, 0.0)):
    """(kind, class), for boxes that no fit has seen."""
    regions = Regions.of(scorer, boxes_of([0, 1, 2, 3]), torch.full((4,), 0.99))
    weights = ClassWeights.of(scorer, Classifier(words().text, words().vision, linear=heads), SETTINGS.score)
    return fitted_logits(regions, torch.tensor(shape).expand(4, 2), weights)


def test_the_regression_reaches_scipys_minimum(monkeypatch):
    monkeypatch.setattr(fit, "_STEPS", 300)
    features, offsets = torch.randn(80, 5), torch.randn(80, 2) - 3
    wanted, unwanted = torch.rand(2, 80, 2) ** 4 / 16
    weights = fit._regression(features.T, offsets.T, wanted.T, unwanted.T)
    for column in range(2):
        start, yes, no = (part[:, column].double().numpy() for part in (offsets, wanted, unwanted))

        def loss(x, start=start, yes=yes, no=no):
            z = features.double().numpy() @ x[:-1] + x[-1] + start
            return yes @ np.logaddexp(0, -z) + no @ np.logaddexp(0, z) + fit._PENALTY * x[:-1] @ x[:-1]

        best = minimize(loss, np.zeros(6)).x
        assert weights[column].tolist() == pytest.approx(best, abs=0.01)


def test_each_head_finds_its_own_kind_and_a_class_that_nothing_concerns_is_left_alone(scorer):
    classes = [0] * 5 + [1] * 5
    found = logits(scorer, fitted(scorer, samples_of(classes, classes, [BACKGROUND] * 50)))
    assert found[0, 0] > 0 > found[[1, BACKGROUND], 0].max()
    assert found[1, 1] > 0 > found[[0, BACKGROUND], 1].max()
    torch.testing.assert_close(found[:, 2], logits(scorer, None)[:, 2])


def test_the_stored_head_scores_raw_embeddings_as_the_regression_scored_its_features(scorer, monkeypatch):
    weights = torch.randn(WIDTH + OWL, 1)
    monkeypatch.setattr(fit, "_regression", lambda *_: torch.cat([weights.T, torch.tensor([[0.7]])], 1))
    monkeypatch.setattr(fit, "_LONE_EXAMPLE_LIFT", 0)
    samples = samples_of([0, 0], [0, 0], [1, 2, 3])
    stored = fitted(scorer, samples)
    raw = samples.embeddings[:, :-2].float() @ stored.weights[0] + stored.bias[0]
    torch.testing.assert_close(raw, fit.Fitter(samples, scorer, SETTINGS).features @ weights[:, 0] + 0.7)


@pytest.mark.parametrize("examples", [0, 5])
@pytest.mark.parametrize("barred", [0, ALL_CLASSES])
@pytest.mark.parametrize("boxed", [0, 1])
def test_negatives_lower_their_kind_and_little_else(scorer, examples, barred, boxed):
    rest, shown = [2] * 3 + [0, 1] * 10 * (not examples) + [BACKGROUND] * 60, [0] * examples
    negatives = [(examples + row, barred, boxed) for row in range(3)]
    before, after = (
        logits(scorer, fitted(scorer, samples_of(shown, shown, rest, listed))).sigmoid()
        for listed in ([], negatives)
    )
    assert after[2, 0] < 0.7 * before[2, 0]
    assert abs(after[0, 0] - before[0, 0]) < 0.12
    assert bool(after[2, 1] < 0.7 * before[2, 1]) == (barred == ALL_CLASSES)


def test_margins_and_shapes_follow_boxed_examples_and_not_cut_outs(scorer):
    classes, drawn = [0] * 60 + [1] * 3, torch.tensor([-0.1, 0, 0.1, 0.2])
    margins, shapes = drawn.repeat(63, 1), torch.tensor([-2.0, 0.3]).repeat(63, 1)
    margins[60:], shapes[60:] = torch.nan, torch.nan
    found = fitted(scorer, samples_of(classes, classes, [3] * 20, margins=margins, example_shapes=shapes))
    torch.testing.assert_close(found.margins, torch.stack([drawn, 0 * drawn, 0 * drawn]), atol=0.01, rtol=0)
    # The user's boxes are 1.2 times as wide and as tall as the network's.
    assert found.usual_shape[0].tolist() == pytest.approx([-2 - np.log(1.2), 0.3], abs=0.01)
    usual, odd = (logits(scorer, found, shape) for shape in ((-2.2, 0.3), (-0.5, 0.3)))
    assert usual[0, 0] > odd[0, 0] + 1
    assert found.shape_precision[1:].eq(0).all()


def issues_in(kinds, given, logits=None, overlaps=None):
    logits, overlaps = (
        torch.zeros(len(given), 3) if logits is None else logits,
        torch.ones(len(given)) if overlaps is None else overlaps,
    )
    return label_issues(joined(boxes_of(kinds)[:, :-2], []), logits, overlaps, torch.as_tensor(given))


@pytest.mark.parametrize("swapped", [[], [3], [0, 1, 2, 10, 11, 12, 20, 21]])
def test_exactly_the_mislabelled_examples_are_doubted(swapped):
    true = torch.arange(3).repeat_interleave(10)
    given = true.clone()
    given[swapped] = (true[swapped] + 1) % 3
    found = issues_in(true, given)
    assert found.likelier.tolist() == true.tolist()
    assert (found.trust < 0.1).tolist() == (found.trust < 1).tolist() == (true != given).tolist()


def test_a_box_on_nothing_is_doubted_and_goes_to_no_class():
    given = [0, 0, 0, 1, 1, 1, 2, 2, 2, 0]
    found = issues_in([*given[:-1], BACKGROUND], given, overlaps=torch.tensor([0.8] * 9 + [0.2]))
    assert found.likelier.tolist() == [*given[:-1], NO_CLASS]


def test_a_box_that_fits_the_words_of_a_class_without_examples_is_doubted():
    logits = torch.tensor([[0.0, -1, -3]] * 3 + [[-1.0, 2, -3]])
    assert issues_in([0, 0, 0, 1], [0] * 4, logits).likelier.tolist() == [0, 0, 0, 1]


def test_a_wrong_example_is_named_keeps_its_label_and_teaches_little(scorer):
    classes, shown = [0] * 8 + [1] * 8, [0] * 7 + [1] * 9
    weights = [
        {"text": [], "examples": [(f"{name}{i}.png", 1 / 8) for i in range(8 * (name != "gear"))]}
        for name in NAMES
    ]
    bank = Bank("planted", NAMES, {"multimodal": words()}, weights, 0.5, [None] * 3)
    training = TrainingSet(samples_of(shown, classes, [BACKGROUND] * 50), 1, None)
    taught = HeadFitter(scorer, SETTINGS, [([0, 1, 2], training)])(bank)
    assert taught.doubts == ["bolt: the example bolt7.png looks like nut, and counts for less"]
    assert Bank.unpacked(taught.packed()).label_issues == [("bolt", "bolt7.png", "nut", False)]
    assert taught.input_weights[0]["examples"][7] == ("bolt7.png", pytest.approx(0.005, abs=0.004))
    assert [len(listed) for listed in taught.examples.values()] == [8, 8, 0]
    assert logits(scorer, taught.classifiers["multimodal"].linear)[1, 0] < -1


def test_pooling_gives_the_mean_of_each_bin_and_tiles_join_where_they_lie():
    planes = torch.randn(3, 8, 8)
    found = pooled(integral_of(planes.movedim(0, 2)), torch.tensor([[0.25, 0.5, 0.75, 1.0]]), 2, 1.0)[
        0
    ].movedim(2, 0)
    torch.testing.assert_close(found, avg_pool2d(planes[:, 4:, 2:6], 2), atol=1e-5, rtol=0)
    tiles = windows_of((1800, 900), 2, SETTINGS.views)[1:]
    places = [torch.linspace(left, right, 21)[:-1].expand(1, 20, 20) for left, _, right, _ in tiles]
    torch.testing.assert_close(
        stitched(torch.stack(places).movedim(1, 3), tiles, (1800, 900))[0, :, 0],
        torch.linspace(0, 1800, 37)[:-1],
    )


def test_tiles_come_with_small_examples_and_cover_the_photo():
    views, small = SETTINGS.views, SETTINGS.views.small
    assert {tiles_for(sizes, views) for sizes in ([], [2 * small], [0.3] * 20)} == {1}
    assert tiles_for([small / 3] + [0.3] * 20, views) == tiles_for([small / 3], views) == 4
    assert tiles_for([1.01 * small / zoom_of(2, views)], views) == 2
    assert len(windows_of((96, 72), 3, views)) == 1
    whole, *tiles = windows_of((2001, 1203), 3, views)
    covered = np.zeros((1203, 2001), dtype=bool)
    for window in tiles:
        left, top, right, bottom = window
        covered[top:bottom, left:right] = True
        assert to_photo(torch.tensor([[0.0, 0, 1, 1]]), window).tolist() == [list(window)]
        assert to_shares(torch.tensor(window), window).tolist() == [0, 0, 1, 1]
    assert (len(tiles), covered.all(), whole) == (9, True, (0, 0, 2001, 1203))


def test_an_object_gets_one_label_and_a_part_inside_it_survives(owl_checkpoint):
    head = vocal.Detector("car, truck, wheel", checkpoint=owl_checkpoint)._predictor.head
    car, again, wheel = [0.0, 0, 100, 60], [1.0, 1, 101, 61], [5.0, 35, 30, 60]
    scores = torch.tensor([[0.9, 0.6, 0], [0.5, 0.8, 0], [0, 0, 0.4]])  # car, truck, wheel

    def chosen(all_labels, boxes=(car, again, wheel), limit=9):
        boxes, own = torch.tensor(boxes).view(-1, 4), scores[: len(boxes)]
        instances = Instances(boxes, own, labels_of(own, head.weights.classes))
        found = select(instances, head, 0.1, limit, all_labels)
        return torch.stack(found[:2], 1).tolist()

    assert chosen(False) == [[0, 0], [2, 2]]
    assert chosen(True) == [[0, 0], [1, 1], [2, 2]]
    assert chosen(False, limit=1) == [[0, 0]]
    assert chosen(False, ()) == chosen(True, ()) == []


@pytest.mark.parametrize("at_once", [500, 2])
def test_a_part_and_a_group_go_and_a_small_object_in_front_stays(monkeypatch, at_once):
    monkeypatch.setattr(selection, "_MOST_AT_ONCE", at_once)
    fish, part, group, small = [20.0, 20, 120, 80], [20.0, 20, 55, 80], [0.0, 0, 200, 150], [70.0, 40, 90, 50]
    scores = torch.tensor([[0.9, 0], [0.6, 0], [0.55, 0], [0.5, 0], [0, 0.3]])
    instances = Instances(
        torch.tensor([fish, part, group, small, [90.0, 30, 115, 70]]), scores, scores.argmax(1)
    )
    for nesting, rows in ((SETTINGS.nesting, [0, 3, 4]), (None, [0, 1, 2, 3, 4])):
        for all_labels in (False, True):
            assert (
                select(instances, Head(None, None, 0.4, nesting=nesting), 0.25, 9, all_labels)[0].tolist()
                == rows
            )
