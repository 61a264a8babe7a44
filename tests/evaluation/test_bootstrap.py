"""The bootstrap's AP50 against the evaluator's, on datasets in which the drawn photos are really repeated."""

import numpy as np
import polars as pl
import pytest

from vocal.evaluation.average_precision import Scorer
from vocal.evaluation.bootstrap import RESAMPLED, photo_counts, resampled_ap50
from vocal.formats.datasets.tables import BOXES, DETECTIONS, IMAGES
from vocal.report.intervals import add_intervals, alignment_gain, verdict

PHOTOS, CLASSES = 8, 3


def dataset(rng, federated):
    photos = []
    for _ in range(PHOTOS):
        objects = [
            (int(rng.integers(CLASSES)), *rng.uniform(0, 40, 2), not federated and rng.random() < 0.15)
            for _ in range(4)
        ]
        found = [
            (c if rng.random() < 0.8 else int(rng.integers(CLASSES)), rng.random(), *(rng.normal((x, y), 4)))
            for c, x, y, _ in objects * 3
        ]
        shown = {c for c, *_ in objects}
        lists = (
            [c for c in range(CLASSES) if c not in shown and rng.random() < 0.5],
            [c for c in shown if rng.random() < 0.3],
        )
        photos.append((objects, found, lists if federated else (None, None)))
    return photos


def tables(photos):
    images = [
        {
            "image_id": i,
            "width": 99,
            "height": 99,
            "absent_classes": absent,
            "partly_labelled_classes": partly,
        }
        for i, (*_, (absent, partly)) in enumerate(photos)
    ]
    truth = [
        (i, c, x, y, x + 20, y + 20, 400.0, crowd, None)
        for i, one in enumerate(photos)
        for c, x, y, crowd in one[0]
    ]
    found = [
        (i, c, score, x, y, x + 20, y + 20, None) for i, one in enumerate(photos) for c, score, x, y in one[1]
    ]
    return (
        pl.DataFrame(found, DETECTIONS, orient="row"),
        pl.DataFrame(images, IMAGES),
        pl.DataFrame(truth, BOXES, orient="row"),
    )


@pytest.mark.parametrize("federated", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_draw_scores_as_its_photos_would(seed, federated):
    photos, counts = dataset(np.random.default_rng(seed), federated), photo_counts(PHOTOS)[:4]
    for draw, figure in zip(counts, resampled_ap50(*tables(photos), counts), strict=True):
        found, images, truth = tables(
            [photo for photo, count in zip(photos, draw, strict=True) for _ in range(count)]
        )
        assert figure == pytest.approx(
            Scorer(images, truth, list(range(CLASSES)), "box").score(found.lazy())["AP50"].mean()
        )


@pytest.mark.parametrize("gain", [1.0, 0.05])
def test_the_gain_is_paired_so_the_photos_own_spread_does_not_hide_it(gain):
    rng = np.random.default_rng(0)
    equal = rng.normal(50, 5, 2000)
    draws = {"multimodal": equal + rng.normal(gain, 0.1, 2000), "equal_weights": equal}
    accuracy = {"set": {"multimodal": {"AP50": 50 + gain}, "equal_weights": {"AP50": 50.0}}}
    add_intervals(
        accuracy,
        pl.DataFrame(
            [("set", *row) for row in ((k, v.tolist()) for k, v in draws.items())], RESAMPLED, orient="row"
        ),
    )
    found = alignment_gain(accuracy["set"])
    assert found == pytest.approx({"AP50": gain, "low": gain - 0.196, "high": gain + 0.196}, abs=0.02)
    assert accuracy["set"]["equal_weights"]["AP50_interval"] == pytest.approx(
        {"low": 40.2, "high": 59.8}, abs=0.6
    )
    said = verdict({"alpha": 0.5, "gain": found}, "set")  # whether or not the interval holds zero
    assert "leave out the draw of examples" in said and "cannot be told from zero by one run" in said
