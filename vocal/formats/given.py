"""All that a user says about the classes, gathered from its several forms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from vocal.classes import (
    MAX_NEGATIVES,
    Example,
    GivenClass,
    PhotoSource,
    merged,
    name_key,
    split_list,
    with_short_names_apart,
)
from vocal.formats.examples import Pictures, as_examples, classes_shown
from vocal.formats.photos import as_photo, photos_in
from vocal.formats.vocabularies.read import read_vocabulary
from vocal.support.errors import VocalError, abridge

FilePath = str | PathLike[str]
Photos = FilePath | Iterable[PhotoSource]  # a folder, or its photos


@dataclass(frozen=True)
class Given:
    classes: list[GivenClass] = field(default_factory=list)
    negatives: list[Example] = field(default_factory=list)  # of them all
    unlabelled: list[PhotoSource] = field(default_factory=list)

    def plus(
        self,
        classes: str | Iterable[str | GivenClass] | None,
        examples: FilePath | Mapping[str, Pictures] | None,
        negatives: Pictures | Mapping[str, Pictures] | None,
        vocabulary: FilePath | None,
        unlabelled: Photos | None = None,
    ) -> "Given":
        """The arguments are `Detector`'s."""
        given = self.classes + (read_vocabulary(Path(vocabulary)) if vocabulary is not None else [])
        names = split_list(classes) if isinstance(classes, str) else () if classes is None else classes
        given += with_short_names_apart(
            [n if isinstance(n, GivenClass) else GivenClass(str(n)) for n in names]
        )
        shown, unwanted = ([], []) if examples is None else classes_shown(examples)
        given, unwanted = given + shown, self.negatives + unwanted
        known = {name_key(entry.name) for entry in given}
        if isinstance(negatives, Mapping) and (
            "image" not in negatives or negatives.keys() - {"image", "box"} or negatives.keys() <= known
        ):
            negatives = {str(name): pictures for name, pictures in negatives.items()}
            if unknown := [name for name in negatives if name_key(name) not in known]:
                raise VocalError(f"there are negatives for {abridge(unknown)}, but no class of that name")
            given += [
                GivenClass(n, in_words=False, negatives=as_examples(p, n)) for n, p in negatives.items()
            ]
        elif negatives is not None:
            unwanted += as_examples(negatives, "negatives")
        if len(unwanted) > MAX_NEGATIVES:
            raise VocalError(f"there are more negatives than the limit of {MAX_NEGATIVES:,}")
        listed = [] if unlabelled is None else photos_in(unlabelled)
        # An array is copied now, since a camera may fill its buffer again.
        photos = [one if isinstance(one, str | PathLike) else as_photo(one) for one in listed]
        return Given(merged(given), unwanted, [*self.unlabelled, *photos])
