"""Deciding which of the user's photos are trained on and which are scored."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from vocal.formats.datasets.own.photo_index import stem_key
from vocal.support.files import files_under, read_text
from vocal.support.seeds import seed_for

_ROLE = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_FEWEST_TO_SPLIT = 30
_OTHER_TASKS = {"segmentation", "layout", "action"}  # VOC lists their photos too


def assign_roles(
    photos: Sequence[Path],
    annotation_of: Mapping[Path, Path],
    root: Path,
    scored_share: float,
    seed: int,
    by_box: bool,
) -> list[tuple[bool, bool]]:
    """(trained on, scored) for each photo.

    The dataset's own split counts, if it has one. Otherwise a seeded share is scored; or, `by_box` and with
    few photos, every photo is both, and the boxes are split.
    """
    listed = _listed_roles(root)
    roles = [
        _named_role(photo.parent, root)
        or _named_role(annotation_of[photo], root)
        or listed.get(stem_key(photo.name))
        for photo in photos
    ]
    scored = "val" if "val" in roles else "test"
    if scored in roles and {"train", None} & set(roles):
        trained = "train" if "train" in roles else None
        return [(role == trained, role == scored) for role in roles]
    if not scored_share:
        return [(True, False)] * len(photos)
    if by_box and len(photos) < _FEWEST_TO_SPLIT:
        return [(True, True)] * len(photos)
    order = sorted(photos, key=lambda photo: seed_for(seed, "scored", stem_key(photo.name)))
    chosen = set(order[: min(len(photos) - 1, max(1, round(scored_share * len(photos))))])
    return [(photo not in chosen, photo in chosen) for photo in photos]


def _named_role(path: Path, root: Path) -> str | None:
    inside = path.relative_to(root) if path.is_relative_to(root) else path.name
    return next(reversed(_ROLE.findall(str(inside).lower())), None)


def _listed_roles(root: Path) -> dict[str, str]:
    """From train.txt, val.txt and test.txt, as Darknet and VOC keep them."""
    roles: dict[str, str] = {}
    for path in files_under(root, (".txt",)):
        if (role := _ROLE.fullmatch(path.stem.lower())) and path.parent.name.lower() not in _OTHER_TASKS:
            roles |= {stem_key(line): role[1] for line in read_text(path).splitlines() if line.strip()}
    return roles
