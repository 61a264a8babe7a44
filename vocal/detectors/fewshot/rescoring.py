"""From a photo's proposals and maps to the boxes and scores of the classes that have a dense head."""

from collections.abc import Iterator

import torch
from torch import Tensor

from vocal.detectors.fewshot.candidates import Candidates, DenseHead, PhotoMaps, ProposalScores, candidates_of
from vocal.detectors.fewshot.region_encoder import RegionFeatures
from vocal.detectors.fewshot.scoring import ClassWeights, Regions, head_logits, name_logits, starting_logits
from vocal.detectors.fewshot.settings import DenseSettings
from vocal.detectors.tiles import Window


def class_candidates(
    features: RegionFeatures,
    windows: list[Window],
    regions: Regions,
    classes: ClassWeights,
    heads: dict[int, DenseHead],
    settings: DenseSettings,
) -> Iterator[tuple[int, Candidates]]:
    starting, named = starting_logits(regions, classes), name_logits(regions, classes)
    logits, photo = starting + head_logits(regions, classes), PhotoMaps(features, windows, list(heads.values()))
    best, second = torch.cat([logits, torch.full_like(logits[:, :1], -10)], 1).topk(2).values.unbind(1)
    for column, (i, head) in enumerate(heads.items()):
        scores = ProposalScores(logits[:, i], starting[:, i], named[:, i], second.where(logits[:, i] >= best, best))
        yield i, candidates_of(photo, column, head, scores, settings)
