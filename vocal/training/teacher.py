"""The bank's part in the labels: objects where the user gave none, and places that may be no background."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from vocal.formats.detections import Detection
from vocal.formats.photos import photo_digest, upright_size
from vocal.jobs.resume_file import ResumeFile
from vocal.jobs.search import Search, entry_of, result_of
from vocal.support.cache import digest
from vocal.support.progress import progress
from vocal.training.labels import Boxes, Labelled, Role
from vocal.training.sources import Source

MOST_CHECKED = 500  # partly boxed photos that the teacher searches; it takes a second for each
_SURE, _POSSIBLE = 1.2, 0.6  # times the teacher's threshold
_TEACHERS_WEIGHT = 0.7
_FULLY_BOXED_BACKGROUND, _CHECKED_BACKGROUND, _UNCHECKED_BACKGROUND = 0.8, 0.5, 0.1
_MANY_BOXES, _FEW_MORE = 10, 0.4  # a class; as a share of the user's boxes


class Searched(NamedTuple):
    source: Source
    path: Path
    size: tuple[int, int]
    found: list[tuple[Detection, bool]] | None  # as `Teacher._open` gives them; None if it did not look
    agreed: Sequence[Detection] = ()  # objects that the user did not box, and that the network finds too


@dataclass(frozen=True)
class Teacher:
    search: Search
    done: ResumeFile  # keeps its boxes, so that no photo is searched twice
    scratch: Path
    unboxed: Collection[str] = ()  # classes for which its boxes are objects in every photo

    @property
    def names(self) -> list[str]:
        return self.search.detector.names

    def unchecked(self, source: Source) -> Labelled:
        """With the user's boxes alone."""
        size = source.labelled_size or upright_size(source.path)
        return self._joined(Searched(source, source.path, size, None))

    def found_in(
        self, picture: Image.Image, floor: float | None = None, cache: bool = True
    ) -> list[Detection]:
        """By default, all that may be objects."""
        search = Search(self.search.detector, floor := floor or _POSSIBLE * self._threshold)
        if not (entry := self.done.get(key := digest(self.search.key, floor, photo_digest(picture)))):
            self.done.set(key, entry := entry_of(picture, next(search([picture], cache=cache))))
        return list(result_of("", entry).detections)

    def searched(self, sources: Sequence[Source], deadline: float = math.inf) -> list[Searched]:
        """After the `deadline`, the photos of which nothing is known are left out."""
        photos, checked = [], 0
        pictures = ((source, picture) for source in sources for picture in self._pictures(source, deadline))
        for source, picture in progress(pictures, "Labelling", sum(source.count for source in sources)):
            found, path = None, source.path
            wanted = source.taught or self.unboxed or checked < MOST_CHECKED
            if picture and wanted and not source.answers.complete and time.monotonic() < deadline:
                found, checked = (
                    self._open(source, self.found_in(picture, cache=not source.every)),
                    checked + 1,
                )
            if picture and source.every:
                picture.save(path := self.scratch / f"{photo_digest(picture)[:16]}.jpg", quality=92)
            size = picture.size if picture else source.labelled_size
            if size and (
                found is not None or not source.taught or source.answers.confirmed or source.answers.closed
            ):
                photos.append(Searched(source, path, size, found))
        return photos

    def labelled(self, photos: Sequence[Searched]) -> list[Labelled]:
        """Give it all of the user's photos at once: a few of them would seem to have few boxes."""
        fully_boxed = self._fully_boxed(photos)
        return [self._joined(photo, fully_boxed) for photo in photos]

    def misses_objects(self, photos: Sequence[Searched]) -> bool:
        """Whether the user seems to have boxed only some."""
        return not self._fully_boxed(photos) and any(map(self.missed_in, photos))

    def missed_in(self, photo: Searched) -> list[Detection]:
        """Its sure boxes that are neither the user's objects nor its own to teach."""
        found = () if photo.source.taught else photo.found or ()
        return [one for one, sure in found if sure and one.name not in self.unboxed]

    @property
    def _threshold(self) -> float:
        return max(self.search.least_score, 1e-3)

    def _pictures(self, source: Source, deadline: float) -> Iterator[Image.Image | None]:
        """None for a photo that need not be opened."""
        if source.answers.complete and source.labelled_size:
            yield None
        elif time.monotonic() < deadline:
            yield from takewhile(lambda _: time.monotonic() < deadline or not source.every, source.pictures())
        elif source.labelled_size:
            yield None

    def _open(self, source: Source, found: list[Detection]) -> list[tuple[Detection, bool]]:
        """Those that the user's answers leave undecided, each with whether the teacher is sure of it."""
        sure = {
            name: max(self._threshold, min(_SURE * least, (1 + least) / 2))
            for name, least in self.search.thresholds.items()
        }
        undecided = source.answers.open_among(found, self.search.detector.same_object_iou)
        return [(one, one.score > sure[one.name]) for one in undecided]

    def _fully_boxed(self, photos: Sequence[Searched]) -> bool:
        """If so, its doubtful boxes are mistakes to learn from."""
        own = [one for one in photos if one.found is not None and not one.source.taught]
        boxes = sum(len(one.source.answers.confirmed) for one in own)
        many = boxes >= _MANY_BOXES * max(1, len(self.names) - len(self.unboxed))
        return many and sum(len(self.missed_in(one)) for one in own) < _FEW_MORE * boxes

    def _joined(self, photo: Searched, fully_boxed: bool = False) -> Labelled:
        source, said = photo.source, photo.source.answers
        ids = {name: i for i, name in enumerate(self.names)}
        listed = (said.confirmed, Role.OBJECT), (said.denied, Role.REFUSED), (source.unclear, Role.IGNORED)
        rows = [(box, ids[name], role, 1.0) for boxes, role in listed for name, box in boxes]
        rows += [(one.box, ids[one.name], Role.OBJECT, _TEACHERS_WEIGHT) for one in photo.agreed]
        for one, sure in photo.found or ():
            teaches = source.taught or one.name in self.unboxed
            if sure or teaches or not fully_boxed:
                role = Role.OBJECT if sure and teaches else Role.IGNORED
                rows.append((one.box, ids[one.name], role, _TEACHERS_WEIGHT))
        checked = _FULLY_BOXED_BACKGROUND if fully_boxed else _CHECKED_BACKGROUND
        background = _UNCHECKED_BACKGROUND if photo.found is None else 1.0 if source.taught else checked
        closed = sorted(map(ids.__getitem__, said.closed))
        return Labelled(photo.path, photo.size, Boxes.of(rows).within(photo.size), background, closed)
