"""The photos and video frames that a student learns from, with the teacher's boxes and the user's answers."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from vocal.formats.answered import Answered
from vocal.formats.photos import open_photo, photo_digest
from vocal.formats.video import Video
from vocal.jobs.resume_file import ResumeFile
from vocal.jobs.search import Search, entry_of, result_of
from vocal.support.cache import digest
from vocal.support.errors import VocalError, warn
from vocal.support.progress import progress

MOST_PHOTOS, LONGEST_SIDE = 20_000, 1280
_FRAME_SECONDS, _MOST_FRAMES = 0.5, 1000  # frames that are closer in time teach little more
_UNLIKELY, _CERTAIN = (
    0.4,
    1.6,
)  # times the teacher's threshold: between them, a box's target rises from 0 to 1
_CONFIRMED_WEIGHT = 2.0


@dataclass(frozen=True)
class Source:
    path: Path
    every: int | None = None  # of a video's frames
    count: int = 1
    labelled_size: tuple[int, int] | None = None
    answers: Answered = field(default_factory=Answered)

    @classmethod
    def of_video(cls, path: Path) -> "Source":
        with Video(path) as video:
            frames = round(video.seconds * video.rate) or sum(1 for _ in video.frames())
            every = max(1, round(_FRAME_SECONDS * video.rate), -(-frames // _MOST_FRAMES))
        return cls(path, every, -(-frames // every))

    def pictures(self) -> Iterator[Image.Image]:
        try:
            if self.every is None:
                yield open_photo(self.path, self.labelled_size)
                return
            with Video(self.path) as video:
                yield from (frame.picture for frame in video.frames(self.every))
            if video.fault:
                warn(video.fault)
        except VocalError as error:
            warn(f"skipped {error}")


@dataclass(frozen=True)
class Labelled:
    jpeg: bytes  # of the photo, reduced, so that thousands fit in memory
    size: tuple[int, int]  # before that
    objects: Tensor  # (K, 7): corners as shares of the photo, the class, its target and its weight
    source: Source

    def picture(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg))

    @property
    def sure(self) -> Tensor:
        """The `objects` that the user confirmed, or that the teacher reports at its threshold."""
        return self.objects[self.objects[:, 5] > (1 - _UNLIKELY) / (_CERTAIN - _UNLIKELY)]


def labelled(sources: Sequence[Source], teacher: Search, done: ResumeFile) -> list[Labelled]:
    """`done` keeps the teacher's boxes, so no photo is searched twice."""
    threshold, names = (
        max(teacher.least_score, 1e-3),
        {name: i for i, name in enumerate(teacher.detector.names)},
    )
    search, photos = Search(teacher.detector, _UNLIKELY * threshold), []
    pictures = ((source, picture) for source in sources for picture in source.pictures())
    for source, picture in progress(pictures, "Labelling", sum(source.count for source in sources)):
        found = []
        if not source.answers.complete:
            if not (entry := done.get(key := digest(search.key, photo_digest(picture)))):
                done.set(key, entry := entry_of(picture, next(search([picture], cache=source.every is None))))
            found = result_of("", entry).detections
        objects = _objects(
            source.answers.open_among(found, teacher.detector.same_object_iou),
            source.answers,
            names,
            threshold,
        )
        size = picture.size
        objects[:, :4] /= torch.tensor(size * 2)
        picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        picture.save(content := io.BytesIO(), "JPEG", quality=92)
        photos.append(Labelled(content.getvalue(), size, objects, source))
    return photos


def _objects(undecided: list, answers: Answered, names: Mapping[str, int], threshold: float) -> Tensor:
    rows = [(*box, names[name], 1.0, _CONFIRMED_WEIGHT) for name, box in answers.confirmed]
    for one in undecided:
        rise = min(1.0, (one.score / threshold - _UNLIKELY) / (_CERTAIN - _UNLIKELY))
        rows.append((*one.box, names[one.name], rise, 1.0))
    return torch.tensor(rows, dtype=torch.float32).view(-1, 7)
