"""The bank's part in the labels: objects where the user gave none, and places that may be no background."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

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
_CHECKED_BACKGROUND, _UNCHECKED_BACKGROUND = 0.5, 0.1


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
        return self._joined(source, source.path, source.labelled_size or upright_size(source.path), None)

    def found_in(
        self, picture: Image.Image, floor: float | None = None, cache: bool = True
    ) -> list[Detection]:
        """By default, all that may be objects."""
        search = Search(self.search.detector, floor := floor or _POSSIBLE * self._threshold)
        if not (entry := self.done.get(key := digest(self.search.key, floor, photo_digest(picture)))):
            self.done.set(key, entry := entry_of(picture, next(search([picture], cache=cache))))
        return list(result_of("", entry).detections)

    def labelled(self, sources: Sequence[Source], deadline: float = math.inf) -> list[Labelled]:
        """After the `deadline`, the photos of which nothing is known are left out."""
        photos, checked = [], 0
        pictures = ((source, picture) for source in sources for picture in self._pictures(source, deadline))
        for source, picture in progress(pictures, "Labelling", sum(source.count for source in sources)):
            found, path = None, source.path
            wanted = source.taught or self.unboxed or checked < MOST_CHECKED
            if picture and wanted and not source.answers.complete and time.monotonic() < deadline:
                found, checked = self.found_in(picture, cache=not source.every), checked + 1
            if picture and source.every:
                picture.save(path := self.scratch / f"{photo_digest(picture)[:16]}.jpg", quality=92)
            size = picture.size if picture else source.labelled_size
            if size and (
                found is not None or not source.taught or source.answers.confirmed or source.answers.closed
            ):
                photos.append(self._joined(source, path, size, found))
        return photos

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

    def _joined(
        self, source: Source, path: Path, size: tuple[int, int], found: list[Detection] | None
    ) -> Labelled:
        teacher, said, thresholds = self.search.detector, source.answers, self.search.thresholds
        ids = {name: i for i, name in enumerate(teacher.names)}
        listed = (said.confirmed, Role.OBJECT), (said.denied, Role.REFUSED), (source.unclear, Role.IGNORED)
        rows = [(box, ids[name], role, 1.0) for boxes, role in listed for name, box in boxes]
        for one in said.open_among(found or [], teacher.same_object_iou):
            threshold = max(thresholds[one.name], self._threshold)
            sure = one.score > min(_SURE * threshold, (1 + threshold) / 2)
            role = Role.OBJECT if sure and (source.taught or one.name in self.unboxed) else Role.IGNORED
            rows.append((one.box, ids[one.name], role, _TEACHERS_WEIGHT))
        background = _UNCHECKED_BACKGROUND if found is None else 1.0 if source.taught else _CHECKED_BACKGROUND
        return Labelled(
            path, size, Boxes.of(rows).within(size), background, sorted(map(ids.__getitem__, said.closed))
        )
