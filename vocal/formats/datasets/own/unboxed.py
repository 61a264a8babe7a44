"""Photos whose boxes do not tell all: they are not labelled yet, or have a label without a box."""

from pathlib import Path

from vocal.classes import name_key
from vocal.formats.datasets.own.labels import Labels
from vocal.support.errors import VocalError, abridge, warn

_NOTHING = {"empty", "blank", "background", "negative", "nothing", "none"}  # as a whole photo's label


def settle_unboxed(labels: Labels, scope: Path) -> None:
    """Mark such photos as incomplete. Those without any box go: they would pass for showing nothing.

    A name that is used, but never with a box, is no class: it is a tag such as `night`, or a keypoint.
    """
    contents = [part.content for part in labels.parts if part.content]
    boxed = set()
    for content in contents:
        used = {annotation.category_id for annotation in content.annotations}
        boxed |= {name_key(category.name) for category in content.categories if category.id in used}
    names = sorted({name or "(no name)" for listed in labels.unboxed.values() for name in listed})
    if names and not boxed:
        raise VocalError(f"{scope}: no label has a box or an outline; there are only {abridge(names)}")
    if names:
        count = sum(map(len, labels.unboxed.values()))
        warn(f"{scope}: skipped {count} labels that have no box or outline: {abridge(names)}")
    no_classes, left_out = set(map(name_key, names)) - boxed, []
    for content in contents:
        content.categories = [c for c in content.categories if name_key(c.name) not in no_classes]
        with_box, kept = {annotation.image_id for annotation in content.annotations}, []
        for photo in content.images:
            said = set(map(name_key, labels.unboxed.get(Path(photo.file_name), ())))
            if said - no_classes or (photo.id not in with_box and said - _NOTHING):
                photo.complete = False
            elif said and photo.id not in with_box and photo.complete is None:
                photo.complete = True
            if photo.id in with_box or photo.complete is not False:
                kept.append(photo)
            else:
                left_out.append(Path(photo.file_name).name)
        content.images = kept
    if left_out:
        warn(f"{scope}: left out photos that have no box, but may show an object: {abridge(left_out)}")
        labels.parts = [part for part in labels.parts if part.content and part.content.images]
        if not labels.parts:
            raise VocalError(f"{scope}: no photo is labelled yet")
