"""Deciding which of the user's photos are trained on and which are scored."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from vocal.classes import name_key
from vocal.formats.datasets.near_identical import first_of, groups_of
from vocal.formats.datasets.own.labels import Labels
from vocal.formats.datasets.own.photo_index import PhotoIndex, stem_key
from vocal.support.errors import abridge, warn
from vocal.support.files import files_under, read_text
from vocal.support.seeds import seed_for

Roles = Mapping[Path, str]  # "train", "val" or "test", for the photos that have one

_ROLE = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_FILLER = re.compile(
    r"[\W\d_]|(image|img|photo|label|annotation|instance|dataset|set|split|file|list)s?|autosplit|data|obj|coco"
    r"|yolo|voc|dev|v"
)
_FEWEST_TO_SPLIT = 30
_OTHER_TASKS = {"segmentation", "layout", "action"}  # VOC lists their photos too
_MAX_LIST_BYTES = 200 * 10**6


def role_named(name: str, among_other_words: bool = False) -> str | None:
    """`val2017` and `obj_train_data` name a split and nothing else; `test_tube` does not."""
    found = _ROLE.findall(name := name.lower())
    return found[-1] if found and (among_other_words or not _FILLER.sub("", _ROLE.sub("", name))) else None


def listed_photos(path: Path, photos: PhotoIndex) -> dict[str, Path | None]:
    """By each line of a list such as train.txt."""
    lines = (line.strip().strip('"') for line in read_text(path, _MAX_LIST_BYTES).splitlines())
    return {line: photos.find(line, path) for line in lines if line and line[0] != "#"}


def split_lists(photos: PhotoIndex) -> list[tuple[str, Path]]:
    """train.txt, val.txt and test.txt, as Darknet and VOC keep them, each with its role."""
    return [
        (role, path)
        for path in files_under(photos.root, (".txt",))
        if (role := role_named(path.stem))
        and path.parent.name.lower() not in _OTHER_TASKS
        and not photos.knows(path.name)
    ]


def roles_of(splits: Iterable[tuple[str, Iterable[Path | None]]], origin: Path) -> dict[Path, str]:
    """A photo that is in two splits is scored and not trained on. If all are, there is no split."""
    members: dict[str, set[Path]] = {"train": set(), "test": set(), "val": set()}
    for role, listed in splits:
        members[role] |= set(filter(None, listed))
    train = members["train"]
    roles = {
        photo: role
        for role, listed in members.items()
        if role == "train" or not train or not train <= listed
        for photo in listed
    }
    if both := sorted(photo.name for photo in train if roles[photo] != "train"):
        warn(f"{origin}: photos that are in two splits are not trained on: {abridge(both)}")
    return roles


def assign_roles(
    photos: Sequence[Path], labels: Labels, root: Path, scored_share: float, seed: int, by_box: bool
) -> list[tuple[bool, bool]]:
    """(trained on, scored) for each photo.

    The dataset's own split counts, if it has one. Otherwise a seeded share is scored, with near-identical
    photos on one side; or, `by_box` and with few photos, every photo is both, and the boxes are split.
    """
    partial = _partly_labelled(labels, root, warns=bool(scored_share))
    if roles := _own_split(photos, labels, root):
        scored = "val" if "val" in roles else "test"
        trained = "train" if "train" in roles else None
        if trained and (left := [photo.name for photo, role in zip(photos, roles, strict=True) if not role]):
            warn(f"{root}: photos that are in no split are not used: {abridge(left)}")
        return [
            (role == trained, role == scored and p not in partial)
            for p, role in zip(photos, roles, strict=True)
        ]
    if not scored_share:
        return [(True, False)] * len(photos)
    if by_box and len(photos) < _FEWEST_TO_SPLIT:
        return [(True, photo not in partial) for photo in photos]
    wanted = min(len(photos) - 1, max(1, round(scored_share * len(photos))))
    # A partly labelled photo is trained on, so its near-identical ones are the last to be scored.
    groups = sorted(
        groups_of(photos, wanted),
        key=lambda group: (not partial.isdisjoint(group), seed_for(seed, "scored", stem_key(group[0].name))),
    )
    chosen = set(
        first_of(([p for p in group if p not in partial] for group in groups), wanted, len(photos) - 1)
    )
    return [(photo not in chosen, photo in chosen) for photo in photos]


def _partly_labelled(labels: Labels, root: Path, warns: bool) -> set[Path]:
    """Those to keep from scoring, where a right detection would count as wrong; none if all are."""
    boxed = labels.boxed_photos()
    partial = {Path(photo.file_name) for photo in boxed if photo.complete is False}
    has_others = len(partial) < len(boxed)
    if partial and warns and has_others:
        warn(f"{root}: partly labelled photos are not scored: {abridge(sorted(p.name for p in partial))}")
    elif partial and warns:
        warn(f"{root}: no photo with a box is complete, so an object that has none counts as a false alarm")
    return partial if has_others else set()


def _own_split(photos: Sequence[Path], labels: Labels, root: Path) -> list[str | None] | None:
    """The first source with both sides, or else with a scored side, the other photos being for training."""
    one_sided = None
    for source in _sources(photos, labels, root):
        found = set(roles := [source.get(photo) for photo in photos])
        if found & {"val", "test"} and "train" in found:
            return roles
        if found & {"val", "test"} and None in found:
            one_sided = one_sided or roles
    return one_sided


def _sources(photos: Sequence[Path], labels: Labels, root: Path) -> Iterator[Roles]:
    """What files state comes before what names suggest."""
    yield labels.splits
    index = PhotoIndex(root, photos)
    yield roles_of(((role, listed_photos(path, index).values()) for role, path in split_lists(index)), root)
    classes = {name_key(name) for names in labels.name_lists for name in names}
    files = {p: f.parent if labels.file_a_photo else f.with_suffix("") for p, f in labels.file_of.items()}
    for places in (files, {photo: photo.parent for photo in photos}):
        plain = named_roles(places, root, classes)
        # tools_train and tools_val are splits too, if such names leave no photo out.
        wordy = named_roles(places, root, classes, among_other_words=True) | plain
        yield wordy if len(wordy) == len(photos) else plain


def named_roles(
    places: Mapping[Path, Path], root: Path, classes: Collection[str], among_other_words: bool = False
) -> dict[Path, str]:
    """By the last name on the way to each photo's place that gives one. A class's name is the last resort."""

    @cache
    def role_at(place: Path) -> str | None:
        names = place.relative_to(root).parts if place.is_relative_to(root) else [place.name]
        roles = [role_named(name) for name in names if name_key(name) in classes]
        roles += [role_named(name, among_other_words) for name in names if name_key(name) not in classes]
        return next(filter(None, reversed(roles)), None)

    return {photo: role for photo, place in places.items() if (role := role_at(place))}
