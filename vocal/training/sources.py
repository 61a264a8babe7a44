"""The photos and videos to train on, each with what the user has said of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import polars as pl
from PIL import Image

from vocal.classes import Example, GivenClass, PhotoSource, name_keys
from vocal.detectors.questions import answers_in
from vocal.formats.answered import Answered, Boxes
from vocal.formats.datasets.own.find import find_dataset
from vocal.formats.datasets.own.read import read_own_dataset
from vocal.formats.datasets.tables import CORNERS, Dataset
from vocal.formats.given import FilePath, Given, Photos
from vocal.formats.lazy_photo import identity_of
from vocal.formats.photos import as_photo, open_photo, pages_of, photo_digest, upright_size
from vocal.formats.video import Video
from vocal.jobs.photo_list import list_inputs
from vocal.support.errors import VocalError, abridge, warn

_FRAME_SECONDS, _MOST_FRAMES = 0.5, 1000  # frames that are closer in time teach little more


@dataclass(frozen=True)
class Source:
    path: Path
    every: int | None = None  # of a video's frames
    count: int = 1
    labelled_size: tuple[int, int] | None = None
    answers: Answered = field(default_factory=Answered)
    unclear: Boxes = field(default_factory=list)  # crowds, and difficult objects
    taught: bool = True  # whether the teacher's boxes are objects here, or else only places to ignore

    @classmethod
    def of_video(cls, path: Path) -> "Source":
        with Video(path) as video:
            frames = video.count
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
            if self.answers.confirmed:
                raise
            warn(f"skipped {error}")


@dataclass(frozen=True)
class Labels:
    classes: list[GivenClass]  # with their words and cut-outs, and no box
    training: list[Source]
    validation: list[Source] = field(default_factory=list)  # a dataset's own


def unlabelled_sources(photos: Photos | None, scratch: Path, out: Path | None = None) -> list[Source]:
    """`out` is no input, even if it lies among them."""
    listed = [] if photos is None else [photos] if isinstance(photos, str | PathLike) else photos
    paths = [_as_file(one, scratch) for one in listed]
    stills, videos = list_inputs(paths, out or scratch / "out") if paths else ({}, {})
    return [*map(Source, stills.values()), *map(Source.of_video, videos.values())]


def dataset_labels(path: FilePath) -> Labels | None:
    """None if it is no dataset. A photo is complete only if a file says so."""
    if not (params := find_dataset(Path(path))):
        return None
    dataset = read_own_dataset(params, 0, scoring=False)
    classes = [GivenClass(entry.name, list(entry.synonyms), declared=True) for entry in dataset.vocabulary]
    scored = pl.col("scored") & ~pl.col("train") & pl.col("complete").fill_null(True)
    return Labels(classes, _of_dataset(dataset, pl.col("train")), _of_dataset(dataset, scored))


def _of_dataset(dataset: Dataset, wanted: pl.Expr) -> list[Source]:
    names, sources = [entry.name for entry in dataset.vocabulary], []
    by_photo = dataset.boxes.partition_by("image_id", as_dict=True)
    for row in dataset.images.filter(wanted).rows(named=True):
        rows = by_photo.get((row["image_id"],), dataset.boxes.clear())["crowd", "class_id", *CORNERS].rows()
        confirmed: Boxes = [(names[i], box) for crowd, i, *box in rows if not crowd]
        unclear: Boxes = [(names[i], box) for crowd, i, *box in rows if crowd]
        said = Answered(confirmed, closed=set(names) if row["complete"] else set())
        sources.append(
            Source(Path(row["path"]), None, 1, (row["width"], row["height"]), said, unclear, False)
        )
    return sources


def given_labels(given: Given, scratch: Path) -> Labels:
    pictures = [
        *(one for entry in given.classes for one in entry.examples + entry.negatives),
        *given.negatives,
    ]
    first, sources = {identity_of(one.photo): one for one in pictures}, []
    for photo, said in answers_in(given).items():
        path, size = pages_of(_as_file(first[photo].photo, scratch))[0], first[photo].labelled_size
        sources.append(Source(path, None, 1, size or upright_size(path), said, taught=False))
    classes = [
        replace(c, examples=[one for one in c.examples if not one.box], negatives=[]) for c in given.classes
    ]
    return Labels(classes, sources)


def under_names(sources: Iterable[Source], names: list[str]) -> list[Source]:
    """With that spelling of each class, and one source for each file."""
    sources = list(sources)
    used = {name for one in sources for name, _ in one.answers.confirmed}
    key_of = name_keys(names, used)
    spelt = {key_of(name): name for name in names}
    if unknown := sorted(name for name in used if key_of(name) not in spelt):
        warn(f"the bank lacks {abridge(unknown)}, so those boxes are left out")

    def known(boxes: Boxes) -> Boxes:
        return [(spelt[key_of(name)], box) for name, box in boxes if key_of(name) in spelt]

    result: dict[Path, Source] = {}
    for one in sources:
        first = result.setdefault(
            one.path.resolve(), replace(one, answers=Answered(), unclear=known(one.unclear))
        )
        said, more = first.answers, one.answers
        said.confirmed += known(more.confirmed)
        said.denied += known(more.denied)
        said.closed |= (
            set(names) if more.complete else {spelt[k] for k in map(key_of, more.closed) if k in spelt}
        )
        said.complete = said.closed == set(names)
    return list(result.values())


def as_given(classes: Sequence[GivenClass], sources: Sequence[Source]) -> Given:
    """What a bank is fitted on. The sources are `under_names` of these classes."""
    entries = {c.name: replace(c, examples=list(c.examples), negatives=[], declared=True) for c in classes}
    negatives = []
    for source in sources:
        said, whole = source.answers, Example(source.path, None, source.labelled_size)
        for name, box in said.confirmed:
            entries[name].examples.append(replace(whole, box=box))
        for name, box in said.denied:
            entries[name].negatives.append(replace(whole, box=box))
        if said.complete or not (said.confirmed or said.denied or said.closed or source.unclear):
            negatives.append(replace(whole, presumed=not said.complete))
        for name in () if said.complete else said.closed:
            entries[name].negatives.append(whole)
    return Given(list(entries.values()), negatives)


def _as_file(photo: PhotoSource, scratch: Path) -> Path:
    """Training opens a photo many times, and must not hold all of them."""
    if isinstance(photo, str | PathLike):
        return Path(photo)
    picture = as_photo(photo)
    picture.save(path := scratch / f"{photo_digest(picture)[:16]}.png", compress_level=1)
    return path
