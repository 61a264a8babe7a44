"""Which classes may overlap, as a vest and its wearer do, and which never do, counted in the examples."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from vocal.bank.support_set import encoded
from vocal.classes import GivenClass
from vocal.formats.answered import corners, share_within

Overlaps = list[tuple[int, int, bool]]  # two classes, and whether they may overlap or never do

NESTED = 0.5  # of the smaller box's area
_OFTEN, _SELDOM = 0.2, 0.03  # of the chances
_ENOUGH_CHANCES, _ENOUGH_PHOTOS = 8, 3
_ROWS_PER_BATCH = 1024


def overlaps_in(classes: Sequence[GivenClass]) -> Overlaps:
    """For the classes of a `SupportSet`. Pairs of which the examples show too little are left out.

    A photo gives two classes as many chances to overlap as the rarer has boxes in it. Since photos may be
    boxed only in part, "never" takes many chances, and "may" a single one.
    """
    photos: defaultdict[str, list[tuple[int, Sequence[float]]]] = defaultdict(list)
    for class_id, given in enumerate(classes):
        for one in encoded(given.examples):
            photos[one.key] += [(class_id, one.corners)] if one.box and one.corners else []
    counts: defaultdict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for listed in photos.values():
        ids, places, sizes = torch.tensor([i for i, _ in listed]).unique(
            return_inverse=True, return_counts=True
        )
        if len(ids) < 2:
            continue
        boxes, inside = corners([box for _, box in listed]), torch.zeros(len(ids), len(ids))
        members = (places[:, None] == torch.arange(len(ids))).float()
        for rows in torch.arange(len(boxes)).split(_ROWS_PER_BATCH):
            inside += members[rows].T @ ((share_within(boxes[rows], boxes) > NESTED).float() @ members).sign()
        within, most = inside.maximum(inside.T).long().tolist(), sizes.minimum(sizes[:, None]).tolist()
        for a, b in torch.triu_indices(len(ids), len(ids), 1).T.tolist():
            counts[int(ids[a]), int(ids[b])].append((within[a][b], most[a][b]))
    result = []
    for pair, rows in sorted(counts.items()):
        nested, chances = map(sum, zip(*rows, strict=True))
        if nested >= _OFTEN * chances:
            result.append((*pair, True))
        elif nested <= _SELDOM * chances and chances >= _ENOUGH_CHANCES and len(rows) >= _ENOUGH_PHOTOS:
            result.append((*pair, False))
    return result
