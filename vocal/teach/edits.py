"""What the user can do, each as one `Change` that is checked against the answers so far."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from vocal.classes import MAX_TEXTS, as_typed, distinct_synonyms, name_key
from vocal.support.errors import VocalError
from vocal.teach.answers import Answers
from vocal.teach.records import Box, Change, Class, Complete, Corners, Size

MAX_CLASSES, MAX_BOXES = 200, 500_000
_LONGEST_NAME, _LONGEST_TEXT = 100, 1000
_GONE = "was removed, perhaps in another tab"


def add_classes(answers: Answers, classes: Sequence[Class]) -> Change:
    """A name that is there already, in this very spelling, is left as it is."""
    known, new = {entry.name for entry in answers.said.classes.values()}, {}
    for entry in map(_checked, classes):
        if entry.name not in known:
            known.add(entry.name)
            new[answers.new_id("classes")] = entry
    if len(known) > MAX_CLASSES:
        raise VocalError(f"the page takes at most {MAX_CLASSES} classes; for more, use `vocal build`")
    return Change(f"add {_listed([entry.name for entry in new.values()])}", classes=dict(new))


def lookalikes(answers: Answers, names: Iterable[str], renamed: int | None = None) -> dict[str, str]:
    """For each of the new names that may be another spelling of a class or of an earlier name, that one."""
    others = [entry for class_id, entry in answers.said.classes.items() if class_id != renamed]
    taken, found = {entry.name for entry in answers.said.classes.values()}, {}
    known = {_stem(word): entry.name for entry in others for word in entry.synonyms}
    known |= {_stem(entry.name): entry.name for entry in reversed(others)}
    for name in map(as_typed, names):
        if name not in taken and (first := known.setdefault(_stem(name), name)) != name:
            found[name] = first
    return found


def _stem(name: str) -> str:
    """Without letter case, word breaks and a plural's s."""
    return re.sub(r"(?<=\w{3})s$", "", re.sub(r"[\s-]", "", name_key(name)))


def edit_class(answers: Answers, class_id: int, **values: Any) -> Change:
    old = _class(answers, class_id)
    new = _checked(replace(old, **values))
    if replace(new, pictures=old.pictures) != old:
        new = replace(new, in_words=True)
    if new.name != old.name and any(entry.name == new.name for entry in answers.said.classes.values()):
        raise VocalError(f"there is a class named {new.name} already")
    return Change(f"edit {old.name}", classes={} if new == old else {class_id: new})


def remove_class(answers: Answers, class_id: int) -> Change:
    stored = answers.said.boxes | answers.said.boxes_aside
    boxes = [box_id for box_id, box in stored.items() if box.class_id == class_id]
    name = _class(answers, class_id).name
    return Change(f"remove {name}", classes={class_id: None}, boxes=dict.fromkeys(boxes))


def add_boxes(answers: Answers, boxes: Iterable[Box]) -> Change:
    """A second answer about the same box and class, as from another tab, replaces the first."""
    changed: dict[int, Box] = {}
    for box in boxes:
        _class(answers, box.class_id)
        box = _clipped(box)
        same = id_of(answers, box)
        if same is None or answers.said.boxes[same].yes != box.yes:
            changed[same or answers.new_id("boxes")] = box
    if len(answers.said.boxes) + len(changed) > MAX_BOXES:
        raise VocalError(f"a project holds at most {MAX_BOXES:,} boxes")
    said = [
        f"{'yes' if b.yes else 'no'} to {answers.said.classes[b.class_id].name}" for b in changed.values()
    ]
    return _about_boxes(answers, said[0] if len(said) == 1 else f"{len(said)} answers", changed)


def _about_boxes(answers: Answers, what: str, boxes: Mapping[int, Box | None]) -> Change:
    """A complete photo that loses a confirmed box is open again, or the object would become background."""
    said = answers.said
    lost = [
        old
        for box_id, new in boxes.items()
        if (old := said.boxes.get(box_id)) and old.yes and not (new and new.yes)
    ]
    opened = [box.photo for box in lost if box.class_id in said.closed(box.photo)]
    return Change(what, boxes=dict(boxes), complete=dict.fromkeys(opened))


def id_of(answers: Answers, box: Box) -> int | None:
    """Of the answer about the same place and class."""
    wanted = box.class_id, corners_in(box.size, box.box)
    earlier = answers.said.by_photo.get(box.photo, {}).items()
    return next((box_id for box_id, old in earlier if (old.class_id, old.box) == wanted), None)


def edit_box(answers: Answers, box_id: int, **values: Any) -> Change:
    new = _clipped(replace(old := _box(answers, box_id), **values))
    before, after = (_class(answers, box.class_id).name for box in (old, new))
    if before != after:
        what = f"relabel a box of {before} as {after}"
    elif new.yes != old.yes:
        what = f"change a {'no to a yes' if new.yes else 'yes to a no'} for {after}"
    else:
        what = f"{'move' if math.dist(_sides(old), _sides(new)) < 0.05 else 'resize'} a box of {after}"
    return _about_boxes(answers, what, {} if new == old else {box_id: replace(new, checked=False)})


def _sides(box: Box) -> tuple[float, float]:
    x1, y1, x2, y2 = box.box
    return x2 - x1, y2 - y1


def dismiss_doubt(answers: Answers, text: str, box_id: int | None) -> Change:
    """A box stays dismissed until it is changed, and another example as long as the doubt is the same."""
    what = "dismiss an example to check"
    if box_id is None:
        return Change(what, dismissed={} if text in answers.dismissed else {text: True})
    box = _box(answers, box_id)
    return Change(what, boxes={} if box.checked else {box_id: replace(box, checked=True)})


def remove_box(answers: Answers, box_id: int) -> Change:
    name = _class(answers, _box(answers, box_id).class_id).name
    return _about_boxes(answers, f"delete a box of {name}", {box_id: None})


def mark_complete(answers: Answers, photo: str, size: Size, complete: bool) -> Change:
    if not answers.said.classes:
        raise VocalError("name a class first")
    mark = Complete(size, tuple(answers.said.classes)) if complete else None
    changed = {} if mark == answers.said.complete.get(photo) else {photo: mark}
    return Change(f"mark {photo} as {'complete' if complete else 'open'}", complete=changed)


def complete_imported(answers: Answers, every_class: bool = False) -> Change:
    """For the dataset's own classes, or also for those that it does not have."""
    said = answers.said
    return Change(
        f"mark the dataset's {len(said.offered):,} photos as complete",
        complete=_for_every_class(answers, said.offered) if every_class else dict(said.offered),
        imported={name: replace(said.imported[name], offered=None) for name in said.offered},
    )


def complete_again(answers: Answers) -> Change:
    marks = _for_every_class(answers, answers.said.outdated)
    return Change(f"mark {len(marks):,} photo{'s' * (len(marks) != 1)} as complete again", complete=marks)


def _for_every_class(answers: Answers, marks: dict[str, Complete]) -> dict[str, Complete | None]:
    classes = tuple(answers.said.classes)
    return {name: Complete(mark.size, classes) for name, mark in marks.items()}


def scale_aside(answers: Answers, photo: str, size: Size) -> Change:
    """Bring back the answers that are set aside. A box that would cover no pixel stays there."""
    boxes: dict[int, Box | None] = {}
    for box_id, box in answers.said.aside_in(photo).items():
        if corners := corners_in(size, scaled(box, size)):
            boxes[box_id] = replace(box, size=size, box=corners)
    mark = answers.said.complete_aside.get(photo)
    # Without all its boxes, a complete photo would teach that objects are background.
    whole = len(boxes) == len(answers.said.aside_in(photo))
    complete = {photo: replace(mark, size=size)} if mark and whole else {}
    return Change(f"scale the answers about {photo}", boxes=boxes, complete=dict(complete))


def forget_aside(answers: Answers, photo: str) -> Change:
    return Change(
        f"forget the earlier answers about {photo}",
        boxes=dict.fromkeys(answers.said.aside_in(photo)),
        complete={photo: None} if photo in answers.said.complete_aside else {},
    )


def set_threshold(answers: Answers, threshold: float) -> Change:
    what = f"set the threshold to {threshold:.2f}"
    return Change(what, settings={} if threshold == answers.threshold else {"threshold": threshold})


def set_class_threshold(answers: Answers, class_id: int, threshold: float | None) -> Change:
    """None gives it the common one again."""
    name, value = (
        _class(answers, class_id).name,
        "the common one" if threshold is None else f"{threshold:.2f}",
    )
    changed = {} if threshold == answers.thresholds.get(class_id) else {class_id: threshold}
    return Change(f"set the threshold of {name} to {value}", thresholds=changed)


def scaled(box: Box, size: Size) -> list[float]:
    """Its corners in a copy of its photo of that size."""
    return [c * new / old for c, new, old in zip(box.box, size * 2, box.size * 2, strict=True)]


def corners_in(size: Size, corners: Sequence[float]) -> Corners | None:
    """Cut to the photo; None if no pixel is left."""
    x1, y1, x2, y2 = (round(min(max(c, 0.0), side), 2) for c, side in zip(corners, size * 2, strict=True))
    return (x1, y1, x2, y2) if x2 - x1 >= 1 and y2 - y1 >= 1 else None


def _clipped(box: Box) -> Box:
    if not (corners := corners_in(box.size, box.box)):
        raise VocalError("the box covers no pixel of the photo")
    return replace(box, box=corners)


def _checked(entry: Class) -> Class:
    name, descriptions = as_typed(entry.name), tuple(filter(None, map(as_typed, entry.descriptions)))
    if not name_key(name):
        raise VocalError("a class needs a name")
    if max(map(len, (name, *entry.synonyms))) > _LONGEST_NAME:
        raise VocalError(f"{name[:20]}: a name or a synonym has at most {_LONGEST_NAME} characters")
    if (
        len(entry.synonyms + descriptions) > MAX_TEXTS
        or max(map(len, descriptions), default=0) > _LONGEST_TEXT
    ):
        raise VocalError(
            f"{name}: at most {MAX_TEXTS} synonyms and descriptions, of {_LONGEST_TEXT:,} characters"
        )
    return replace(
        entry, name=name, synonyms=distinct_synonyms(name, entry.synonyms), descriptions=descriptions
    )


def _class(answers: Answers, class_id: int) -> Class:
    if class_id not in answers.said.classes:
        raise VocalError(f"that class {_GONE}")
    return answers.said.classes[class_id]


def _box(answers: Answers, box_id: int) -> Box:
    if box_id in answers.said.boxes_aside:
        raise VocalError("that box is set aside, since its photo has another size now")
    if box_id not in answers.said.boxes:
        raise VocalError(f"that box {_GONE}")
    return answers.said.boxes[box_id]


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} classes"
