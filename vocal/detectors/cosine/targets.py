"""What the scorer should say about each proposal of a training photo."""

from dataclasses import dataclass

import polars as pl
import torch
from torch import Tensor
from torchvision.ops import box_area, box_iou

from vocal.classes import Vocabulary, class_ids
from vocal.detectors.cosine.features import Proposals
from vocal.formats.datasets.corners import corners
from vocal.formats.datasets.tables import rows_by_image

_MATCH_IOU = 0.5
_LIKELY_OBJECT = 0.3


@dataclass(frozen=True)
class TrainingPhoto:
    embeddings: Tensor  # (N, D)
    objectness: Tensor  # (N,)
    positive: Tensor  # (N, B), over the base classes
    counted: Tensor  # (N, B), False in a crowd of that class
    shown: Tensor  # (B,), True where the photo gave the class an example
    words: list[str]  # that its captions use for base classes


def training_photos(
    features: dict[int, Proposals],
    training_boxes: pl.DataFrame,
    examples: pl.DataFrame,
    mentions: pl.DataFrame,
    vocabulary: Vocabulary,
) -> list[TrainingPhoto]:
    """Proposals on a box without a class, which is a scored or unseen object, are dropped.

    So are unlikely ones: objectness already ranks them last, and they would drown the rest.
    """
    base_ids = class_ids(vocabulary, group="base")
    base = torch.tensor(base_ids)
    allowed = [word for class_id in base_ids for word in vocabulary[class_id].enriching_words]
    wanted = pl.col("image_id").is_in(list(features))
    is_base = pl.col("class_id").is_in(base_ids)
    boxes_of = dict(rows_by_image(training_boxes.filter(wanted)))
    examples_of = dict(rows_by_image(examples.filter(wanted & is_base)))
    mentions_of = dict(rows_by_image(mentions.filter(wanted & is_base & pl.col("word").is_in(allowed))))
    photos = []
    for image_id, photo in features.items():
        rows = boxes_of.get(image_id, training_boxes.clear())
        boxes, crowd = corners(rows), torch.tensor(rows["crowd"].to_list(), dtype=torch.bool)
        classes = torch.tensor(rows["class_id"].fill_null(-1).to_list(), dtype=torch.long)
        fit = box_iou(photo.boxes, boxes)
        areas = box_area(photo.boxes)[:, None]
        inside = fit * (areas + box_area(boxes)) / (1 + fit) / areas
        matched = torch.where(crowd, inside, fit) >= _MATCH_IOU
        of_class = (classes[:, None] == base).float()
        positive = (matched & ~crowd).float() @ of_class > 0
        in_crowd = (matched & crowd).float() @ of_class > 0
        # The best proposal always counts, so that there is something to train on in any domain.
        likely = photo.objectness >= photo.objectness.max().clamp(max=_LIKELY_OBJECT)
        kept = likely & ~(matched & (classes < 0)).any(1)
        shown = examples_of[image_id]["class_id"].to_list() if image_id in examples_of else []
        photos.append(
            TrainingPhoto(
                photo.embeddings[kept],
                photo.objectness[kept],
                positive[kept],
                (positive | ~in_crowd)[kept],
                torch.isin(base, torch.tensor(shown, dtype=torch.long)),
                mentions_of[image_id]["word"].to_list() if image_id in mentions_of else [],
            )
        )
    return [photo for photo in photos if len(photo.objectness)]
