"""No novel box and no scored box reaches training."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from tests import scenes
from vocal.classes import class_ids
from vocal.detectors.cosine.features import Proposals
from vocal.detectors.cosine.targets import training_photos
from vocal.formats.datasets.coco_mini import benchmark_ids, read_coco_mini
from vocal.formats.datasets.corners import corners
from vocal.formats.datasets.split import draw_training_instances, draw_training_photos, split_boxes
from vocal.formats.datasets.tables import CORNERS
from vocal.language.mentions import MENTIONS

BOX = ["image_id", *CORNERS]


@pytest.fixture(scope="module")
def by_photo(tmp_path_factory):
    return read_coco_mini(scenes.coco_mini(tmp_path_factory.mktemp("scenes")))


@pytest.fixture(scope="module")
def by_box(by_photo):
    return replace(by_photo, images=by_photo.images.with_columns(train=True, scored=True))


def rows(table):
    return set(table.select(BOX).rows())


def assert_nothing_leaks(split):
    labelled = split.training_boxes.drop_nulls("class_id")
    assert set(labelled["class_id"]) == set(class_ids(split.vocabulary, group="base"))
    assert not rows(split.scored_boxes) & (rows(labelled) | rows(split.examples))
    assert rows(draw_training_instances(split.training_boxes, 40, 0)) <= rows(labelled)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["by_photo", "by_box"])
def test_only_base_boxes_that_are_not_scored_have_a_label(request, kind, seed):
    assert_nothing_leaks(split_boxes(request.getfixturevalue(kind), 5, seed))


def test_by_photo_nothing_comes_from_a_scored_photo(by_photo):
    split, scored = split_boxes(by_photo, 5, 0), set(by_photo.images.filter("scored")["image_id"])
    for table in (
        split.training_boxes,
        split.examples,
        split.captions,
        draw_training_photos(split.images, 99, 0),
    ):
        assert len(table) and not scored & set(table["image_id"])


def test_by_box_at_most_half_are_examples_and_the_rest_are_scored(by_box):
    split = split_boxes(by_box, 100, 0)
    for class_id, count in by_box.boxes["class_id"].value_counts().rows():
        assert len(split.examples.filter(class_id=class_id)) == count // 2
        assert len(split.scored_boxes.filter(class_id=class_id)) == count - count // 2


def test_by_box_no_proposal_on_a_scored_or_novel_box_is_in_the_frozen_loss(by_box):
    split = split_boxes(by_box, 5, 0)
    # One proposal on every object, whose embedding is that object's row.
    numbered = by_box.boxes.with_row_index()
    features = {
        image_id: Proposals(
            corners(boxes), torch.ones(len(boxes)), torch.tensor(boxes["index"].to_list())[:, None]
        )
        for (image_id,), boxes in numbered.group_by("image_id")
    }
    photos = training_photos(
        features, split.training_boxes, split.examples, MENTIONS.to_frame(), split.vocabulary
    )
    trained_on = by_box.boxes[torch.cat([photo.embeddings[:, 0] for photo in photos]).tolist()]
    assert len(trained_on) > 10
    assert rows(trained_on) <= rows(split.training_boxes.drop_nulls("class_id"))


def test_by_box_an_rcnn_neither_learns_nor_rejects_a_scored_box(by_box):
    pytest.importorskip("detectron2", reason="needs the conda environment")
    from vocal.detectors.detectron.matching import match
    from vocal.detectors.detectron.photos import BoxedPhotos
    from vocal.detectors.detectron.views import fitted

    split = split_boxes(by_box, 5, 0)
    photos, left = BoxedPhotos(split.images, split.training_boxes), []
    for row in range(len(split.images)):
        photo = photos.load(row, lambda picture: fitted(picture, 72))
        left.append(len(match(corners(split.scored_boxes.filter(image_id=row)), photo, 0.99).boxes))
        assert set(photo.classes.tolist()) <= set(class_ids(split.vocabulary, group="base"))
    assert not any(left)


def test_more_examples_extend_the_same_draw(by_photo):
    few, many = (split_boxes(by_photo, count, 0).examples for count in (2, 5))
    assert rows(few) < rows(many)
    assert rows(few) != rows(split_boxes(by_photo, 2, 1).examples)


def test_the_real_benchmark(shared):
    dataset = read_coco_mini(shared / "data/coco-mini")
    split = split_boxes(dataset, 5, 0)
    assert_nothing_leaks(split)
    assert [len(class_ids(split.vocabulary, group=group)) for group in ("base", "novel", "other")] == [
        48,
        17,
        15,
    ]
    for name, photos in (("train", pl.col("train")), ("val", pl.col("scored"))):
        listed = np.concatenate(list(benchmark_ids()[name].values()))
        assert set(dataset.images.filter(photos)["source_id"]) == set(listed)
