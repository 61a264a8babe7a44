"""A bank in the form that inference reads, on its device. All that depends on no photo is worked out here."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from vocal.bank.bank import Bank, Template
from vocal.bank.heads import CropHeads, DenseHeads, LinearHeads, mapped
from vocal.detectors.cosine.scorer import CosineScorer
from vocal.detectors.fewshot.scoring import ClassWeights, sides_of
from vocal.detectors.fewshot.settings import DenseSettings, Settings
from vocal.support.cache import digest

_CPU_BATCH, _GPU_BATCH = 8, 32  # classes. Each has its own maps, which take up to 25 MB in tiles.
_PROPOSED_SLACK, _UNUSUAL_PENALTY = 0.15, 0.2


@dataclass(frozen=True)
class Anchors:
    """A of them, of about one size, so that their grids of windows need little padding."""

    owners: Tensor  # (A,), among the classes of a `DenseBatch`
    sides: Tensor  # (A, 2), as `sides_of` gives them
    penalties: Tensor  # (A,), for being unlike the class's usual shape


@dataclass(frozen=True)
class DenseBatch:
    """B of the boxed classes, which search the same maps together. A window has F features."""

    rows: slice  # among the boxed classes
    heads: DenseHeads
    small: bool  # whether they are searched in the tiles, if there are any
    anchors: list[Anchors]
    filters: Tensor  # (F, B * 6): each class's pattern at unit length, then its window filter
    corners: Tensor  # (B, (bins + 1)^2, K + 1): a window's score from integrals at its bins' corners

    @classmethod
    def of(cls, every: DenseHeads, rows: slice, small: bool, settings: DenseSettings) -> "DenseBatch":
        heads, bins = mapped(every, lambda part: part[rows]), settings.bins
        filters = torch.cat([normalize(heads.pattern)[..., None], heads.window_weights], 2)
        fine = heads.pattern + settings.filter_weight * heads.window_weights[..., 0]
        inner = pad(fine.new_full((len(fine), 1, bins - 2, bins - 2), 1 / (bins - 2) ** 2), (1, 1, 1, 1))
        by_bin = torch.cat([fine.unflatten(1, (-1, bins, bins)), settings.token_weight * inner], 1)
        return cls(
            rows,
            heads,
            small,
            _anchors_of(heads),
            filters.unflatten(1, (-1, bins * bins)).permute(2, 1, 0, 3).flatten(2).flatten(0, 1),
            pad(by_bin, (1, 1, 1, 1)).diff(dim=2).diff(dim=3).flatten(2).mT.contiguous(),
        )


def _anchors_of(heads: DenseHeads) -> list[Anchors]:
    by_size = defaultdict(list)
    for owner in heads.searched.nonzero()[:, 0].tolist():
        listed = list(dict.fromkeys(map(tuple, sides_of(heads.anchors[owner]).tolist())))
        for sides in listed:
            unusual = sum(math.log(own / usual) ** 2 for own, usual in zip(sides, listed[0], strict=True))
            row = owner, *sides, _UNUSUAL_PENALTY * min(unusual, 1)
            by_size[round(math.log2(math.prod(sides)) / 2)].append(row)
    tables = map(heads.anchors.new_tensor, by_size.values())
    return [Anchors(table[:, 0].long(), table[:, 1:3], table[:, 3]) for table in tables]


@dataclass(frozen=True)
class BoxedClasses:
    """The B classes that have a dense head. Their candidates are numbered by their place here."""

    ids: Tensor  # (B,), in the bank
    linear: LinearHeads
    dense: DenseHeads
    crops: CropHeads | None
    batches: list[DenseBatch]
    key: str  # equal for those that find the same windows

    @classmethod
    def of(cls, bank: Bank, device: torch.device, settings: DenseSettings) -> "BoxedClasses | None":
        fused = bank.classifiers["multimodal"]
        if not (fused.dense and (ids := fused.dense.dense_examples.nonzero()[:, 0].tolist())):
            return None
        small = (sides_of(fused.dense.anchors[:, 0]).prod(1).sqrt() <= settings.largest_in_tiles).tolist()
        ids.sort(key=small.__getitem__)
        unworded = (
            part for part in fused.dense if part is not fused.dense.named and part is not fused.dense.facts
        )
        key = digest(settings, *(part[ids].numpy().tobytes() for part in unworded))
        own, size = fused[ids].to(device), _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        assert own.linear and own.dense
        batches = []
        for in_tiles, run in groupby(range(len(ids)), lambda place: small[ids[place]]):
            for rows in torch.tensor(list(run)).split(size):
                batches.append(
                    DenseBatch.of(own.dense, slice(int(rows[0]), int(rows[-1]) + 1), in_tiles, settings)
                )
        crops = own.crops if own.crops and own.crops.crop_usual.any() else None
        return cls(
            torch.tensor(ids, device=device),
            own.linear,
            own.dense,
            crops and mapped(crops, Tensor.float),
            batches,
            key,
        )


@dataclass(frozen=True, eq=False)
class Weights:
    classes: ClassWeights
    boxed: BoxedClasses | None
    rescorer: dict[str, Tensor]
    templates: dict[int, Template]  # of a bank of version 2, by class
    settings: Settings

    @classmethod
    def of(cls, bank: Bank, scorer: CosineScorer) -> "Weights":
        """On the scorer's device."""
        settings, device, scored = Settings(**bank.settings), scorer.centre.device, bank.scored
        aside = bank.name_rules.aside(len(bank.names))
        # A classifier without examples has no use for a template, and a dense head replaces it.
        wanted = scored.vision.any(1) & (scored.dense.dense_examples == 0 if scored.dense else True)
        return cls(
            ClassWeights.of(scorer, scored.to(device), settings.score, aside),
            BoxedClasses.of(bank, device, settings.dense),
            {name: part.to(device) for name, part in bank.rescorer.items()},
            {i: template for i, template in bank.templates.items() if wanted[i]},
            settings,
        )


def ramp(value: Tensor, start: float, end: float) -> Tensor:
    """From 0 at `start` to 1 at `end`."""
    return ((value - start) / (end - start)).clamp(0, 1)


def unproposed(proposed: Tensor, settings: DenseSettings) -> Tensor:
    """From 0 to 1, as OWL-ViT's proposals miss the examples, with which they have this mean IoU."""
    return ramp(proposed, settings.proposed_iou, settings.proposed_iou - _PROPOSED_SLACK)
