"""Detecting and tracking in a video, as a stream: a drawn video, a table, and counts."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image

from vocal.formats.detections import Detection
from vocal.formats.exports import (
    OBJECTS_FILE,
    as_text,
    counts_csv,
    detection_columns,
    detection_row,
    video_files,
)
from vocal.formats.long_table import long_table, sink
from vocal.formats.video import Frame, Video, video_writer
from vocal.jobs.overlap import in_background, mapped_ahead
from vocal.jobs.resume_file import ResumeFile
from vocal.jobs.search import Search, entry_of, result_of
from vocal.support.cache import digest
from vocal.support.outputs import OutputFolder
from vocal.support.pretrained import files_key
from vocal.support.progress import progress
from vocal.tracking.counting import Counting, CountingState
from vocal.tracking.drawing import drawing
from vocal.tracking.regions import Line, Zone
from vocal.tracking.tables import counting_files
from vocal.tracking.tracks import Tracked, Tracks

Draw = Callable[[Callable[[], Image.Image], float], None]

_FLOOR = 0.02  # of the scores that are kept, so that another threshold searches no frame again
_FRAMES_AT_ONCE = 4  # on a CPU; a GPU has batches, and masks take too much memory


@dataclass(frozen=True)
class VideoOptions:
    every: int = 1
    lines: Sequence[Line] = ()
    zones: Sequence[Zone] = ()
    feet: bool = False

    def counting(self, state: CountingState | None = None) -> Counting:
        return Counting(self.lines, self.zones, self.feet, state)


@dataclass
class VideoResult:
    tracks: Tracks
    counting: Counting
    frames: int = 0  # those that were searched
    fault: str | None = None  # why some of the video is missing

    def follow(self, frames: Iterable[tuple[Frame, Sequence[Detection]]]) -> Iterator[Tracked]:
        for tracked in self.tracks.follow(frames):
            self.counting.add(tracked)
            self.frames += 1
            yield tracked


def detect_video(
    search: Search,
    name: str,
    path: Path,
    options: VideoOptions,
    form: str,
    out: OutputFolder,
    done: ResumeFile,
) -> VideoResult:
    with Video(path) as video, long_table(track_columns(search)) as table:
        rate = video.rate / options.every
        frames = progress(video.frames(options.every), name, -(-video.count // options.every))
        result = VideoResult(Tracks(rate, search.thresholds), options.counting())
        with (
            out.writing(video_files(name, form)[0]) as scratch,
            drawn_video(scratch, rate) as draw,
            closing(_searched(search, path, frames, done)) as searched,
        ):
            for tracked in result.follow(searched):
                draw(
                    drawing(tracked, result.tracks, result.counting, search.detector.names),
                    tracked.frame.time,
                )
                table.extend(track_rows(tracked))
        result.counting.finish()
        classes = pl.col("track_id").replace_strict(result.tracks.names, default=None, return_dtype=pl.String)
        rows = table.scan().with_columns(track_name=classes)
        if form == "csv":
            safe = {label: as_text(label) for label in search.names}
            rows = rows.drop("mask", strict=False).with_columns(pl.col("name", "track_name").replace(safe))
        with out.writing(video_files(name, form)[1]) as scratch:
            sink(rows, scratch, form == "csv")
    return replace(result, fault=video.fault)


@contextmanager
def drawn_video(path: Path, rate: float, growing: bool = False) -> Iterator[Draw]:
    """The block hands over each frame's drawing and time, and goes on while that is drawn and encoded."""
    with video_writer(path, rate, growing) as writer, in_background() as hand_over:
        yield lambda picture, time: hand_over(lambda: writer.write(picture(), time))


def track_columns(search: Search) -> dict[str, Any]:
    own = {"frame": pl.Int64(), "time": pl.Float64(), "track_id": pl.Int64()}
    return own | detection_columns(bool(search.masks))


def track_rows(tracked: Tracked) -> list[tuple[Any, ...]]:
    pairs = zip(tracked.ids, tracked.detections, strict=True)
    return [(tracked.frame.number, tracked.frame.time, track, *detection_row(one)) for track, one in pairs]


def count_files(results: Mapping[str, VideoResult], names: list[str]) -> dict[str, bytes]:
    objects = counts_csv(((video, one.tracks.counts) for video, one in results.items()), names)
    counted = {video: (one.counting, one.tracks.names) for video, one in results.items()}
    return {OBJECTS_FILE: objects} | counting_files(counted)


def _searched(
    search: Search, path: Path, frames: Iterable[Frame], done: ResumeFile
) -> Generator[tuple[Frame, list[Detection]], None, None]:
    """Only the detections are kept, so a second run decodes and draws again but runs no network."""
    # A mask for every faint box would cost more than a second search.
    wide = search if search.masks else replace(search, threshold=min(search.least_score, _FLOOR), only=())
    run, source = digest(wide.key, files_key(path), "frames"), iter(frames)

    def work(batch: list[Frame]) -> list[tuple[Frame, list[Detection]]]:
        stored = [done.get(digest(run, frame.number)) for frame in batch]
        new, pairs = wide([f.picture for f, entry in zip(batch, stored, strict=True) if not entry], False), []
        for frame, entry in zip(batch, stored, strict=True):
            found = result_of("", entry).detections if entry else next(new)
            if not entry:
                done.set(digest(run, frame.number), entry_of(frame.picture, found))
            pairs.append((frame, search.kept(found)))
        return pairs

    at_once = 1 if search.masks or search.batch_size > 1 else _FRAMES_AT_ONCE
    for pairs in mapped_ahead(work, iter(lambda: list(islice(source, search.batch_size)), []), at_once):
        yield from pairs
