"""From a project's answers to what a `Detector` is given."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from vocal.classes import PLENTY_OF_EXAMPLES, Example, GivenClass
from vocal.formats.answered import Answered
from vocal.formats.given import Given
from vocal.support.files import stamp_of
from vocal.teach.answers import Said
from vocal.teach.photo_set import PhotoSet
from vocal.teach.records import Box, Class

MAX_PHOTOS_LEARNED = 500  # what is known of each stays in memory, so that the next fit is quick


@dataclass(frozen=True)
class Examples:
    class_ids: list[int]  # in the order of `given`
    given: Given
    kept: dict[int, str]  # the present names of the starting bank's classes, by their places in it
    box_ids: dict[tuple[int, int], int]  # by the places of a class and of its example
    notices: list[str]


def photos_to_learn(said: Said) -> list[str]:
    """The latest first."""
    return list(reversed(said.by_photo))[:MAX_PHOTOS_LEARNED]


def examples_of(said: Said, photo_set: PhotoSet, photos: Collection[str]) -> Examples:
    """From the answers about `photos`, if those are still as they were."""
    order = sorted(said.classes, key=lambda class_id: said.classes[class_id].from_bank is None)
    classes, notices, box_ids = {}, [], {}
    for class_id in order:
        entry = said.classes[class_id]
        pictures = [Example(one.path, one.box) for one in entry.pictures if stamp_of(one.path)]
        notices += [f"{entry.name}: {one.path} is gone" for one in entry.pictures if not stamp_of(one.path)]
        words = list(entry.synonyms), list(entry.descriptions)
        in_words = is_worded(entry, bool(pictures))
        classes[class_id] = GivenClass(entry.name, *words, pictures, in_words, declared=True)
    sizes, too_many = {name: photo_set.size(name) for name in photos}, set()
    sources = {name: photo_set.source(name) for name in photos}
    partly = set()  # photos with an object that is left out, which would count as a mistake
    for box_id, box in said.boxes.items():
        if sizes.get(box.photo) == box.size:
            given = classes[box.class_id]
            if len(listed := given.examples if box.yes else given.negatives) == PLENTY_OF_EXAMPLES:
                too_many.add(given.name)
                if box.yes:
                    partly.add(box.photo)
                continue
            if box.yes:
                box_ids[order.index(box.class_id), len(listed)] = box_id
            listed.append(Example(sources[box.photo], box.box))
    negatives: list[Example] = []
    for name, mark in said.complete.items():
        if sizes.get(name) == mark.size and name not in partly:
            whole = said.is_complete(name)
            for listed in [negatives] if whole else [classes[i].negatives for i in said.closed(name)]:
                listed.append(Example(sources[name]))
    notices += [
        f"{name} learns from its first {PLENTY_OF_EXAMPLES:,} answers alone" for name in sorted(too_many)
    ]
    if passed := len(partly & said.complete.keys()):
        notices.append(
            f"Complete photos whose answers are past that limit do not count as complete: {passed:,}"
        )
    if len(said.by_photo) > MAX_PHOTOS_LEARNED:
        notices.append(
            f"The detector learns from the {MAX_PHOTOS_LEARNED} photos answered last; exports hold all"
        )
    return Examples(order, Given(list(classes.values()), negatives), said.bank_names, box_ids, notices)


def is_worded(entry: Class, has_pictures: bool) -> bool:
    return entry.in_words or (not has_pictures and entry.from_bank is None)


def without_negatives(examples: Examples) -> Examples:
    """For the detectors that would refuse them."""
    notice = "This detector learns nothing from a no or a complete photo; the default one, on OWL-ViT, does"
    given = Given([replace(entry, negatives=[]) for entry in examples.given.classes])
    return (
        examples
        if given == examples.given
        else replace(examples, given=given, notices=[*examples.notices, notice])
    )


def answered(said: Said, photo: str, names: dict[int, str]) -> Answered:
    """`names` are the classes' at the time of a fit, by id."""

    def named(boxes: list[Box]) -> list:
        return [(names.get(box.class_id, ""), box.box) for box in boxes]

    boxes = said.by_photo.get(photo, {}).values()
    closed = {name for i, name in names.items() if i not in said.classes or i in said.closed(photo)}
    return Answered(
        named([box for box in boxes if box.yes]), named([box for box in boxes if not box.yes]), closed
    )
