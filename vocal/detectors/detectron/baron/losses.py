"""The losses on boxes and on captions."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from vocal.detectors.detectron.baron.bags import CANDIDATES, draw_bag, shuffled_sentences, with_dropout
from vocal.detectors.detectron.baron.model import SCALE, Baron
from vocal.detectors.detectron.matching import regression_loss, sample
from vocal.detectors.detectron.photos import BoxedPhoto
from vocal.encoders.word_reader import WordReader
from vocal.params import BaronParams

_FOREGROUND_IOU = 0.5
_CAPTION_SCALE = 30


def box_losses(
    model: Baron,
    reader: WordReader,
    photos: list[BoxedPhoto],
    base: Tensor,
    base_ids: Tensor,
    params: BaronParams,
) -> dict[str, Tensor]:
    """`base` (B, D) holds the vectors of the classes `base_ids` (B,). No other class is in the loss."""
    features, sizes = model.features([photo.pixels for photo in photos])
    proposals, _, losses = model.proposer(features, sizes, params.train_proposals, photos)
    regions = [
        sample(boxes, photo, _FOREGROUND_IOU, params.regions_per_photo)
        for boxes, photo in zip(proposals, photos, strict=True)
    ]
    words, deltas = model(features, [matched.boxes for matched in regions])
    classes, count = torch.cat([matched.classes for matched in regions]), max(1, len(words))
    logits = SCALE * reader.read_as_class(*with_dropout(words[:, None])) @ base.T + model.bias
    answers = (classes[:, None] == base_ids).float()
    return losses | {
        "loss_class": binary_cross_entropy_with_logits(logits, answers, reduction="sum") / count,
        "loss_box": regression_loss(model.coder, deltas, regions, photos),
    }


@dataclass(frozen=True)
class Tagged:
    """Embeddings, each with the photo that it belongs to."""

    vectors: Tensor  # (N, D)
    image_ids: Tensor  # (N,)

    @classmethod
    def stack(cls, vectors: list[Tensor], image_ids: list[int]) -> "Tagged":
        ids = [image_id for rows, image_id in zip(vectors, image_ids, strict=True) for _ in rows]
        return cls(torch.cat(vectors), torch.tensor(ids, device=vectors[0].device))

    def followed_by(self, older: "Tagged | None") -> "Tagged":
        if older is None:
            return self
        return Tagged(torch.cat([self.vectors, older.vectors]), torch.cat([self.image_ids, older.image_ids]))

    def remembered(self, count: int) -> "Tagged":
        return Tagged(self.vectors[:count].detach(), self.image_ids[:count])


def embed_bags(model: Baron, reader: WordReader, pictures: list[Tensor]) -> list[Tensor]:
    """For each picture, its bag in several orders: (orders, D)."""
    features, sizes = model.features(pictures)
    with torch.no_grad():
        proposals, objectness, _ = model.proposer(features, sizes, CANDIDATES)
    bags = list(map(draw_bag, proposals, objectness, sizes))
    words = model(features, bags)[0].split([len(bag) for bag in bags])
    return [
        reader.read_as_sentence(*shuffled_sentences(said + model.place_words(bag, size)))
        for said, bag, size in zip(words, bags, sizes, strict=True)
    ]


def contrastive_loss(bags: Tagged, captions: Tagged) -> Tensor:
    """The mean over all rows, queued ones too, and over both directions. A row with no match counts as 0."""
    logits = _CAPTION_SCALE * bags.vectors @ captions.vectors.T
    same = bags.image_ids[:, None] == captions.image_ids
    sides = [-(logits.log_softmax(axis) * same).sum(axis) / same.sum(axis).clamp(min=1) for axis in (0, 1)]
    return (sides[0].mean() + sides[1].mean()) / 2
