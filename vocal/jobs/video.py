"""Detecting and tracking in a video, as a stream: a drawn video, a table, and counts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from vocal.formats.detections import Detection
from vocal.formats.exports import (
    OBJECTS_FILE,
    as_text,
    counts_csv,
    detection_columns,
    detection_row,
    video_files,
)
from vocal.formats.long_table import LongTable, long_table, sink
from vocal.formats.video import Frame, Video, video_writer
from vocal.jobs.resume_file import ResumeFile
from vocal.jobs.search import Search, entry_of, result_of
from vocal.support.cache import digest
from vocal.support.outputs import OutputFolder
from vocal.support.pretrained import files_key
from vocal.support.progress import progress
from vocal.tracking.counting import Counting
from vocal.tracking.drawing import drawn
from vocal.tracking.regions import Line, Zone
from vocal.tracking.tables import counting_files
from vocal.tracking.tracklets import Tracked
from vocal.tracking.tracks import Tracks

_FLOOR = 0.02  # of the scores that are kept, so that another threshold searches no frame again


@dataclass(frozen=True)
class VideoOptions:
    every: int = 1
    lines: Sequence[Line] = ()
    zones: Sequence[Zone] = ()

    def counting(self) -> Counting:
        return Counting(self.lines, self.zones)


@dataclass
class VideoResult:
    tracks: Tracks
    counting: Counting
    frames: int = 0  # those that were searched
    fault: str | None = None  # why some of the video is missing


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
        frames = progress(video.frames(options.every), name, round(video.seconds * rate) or None)
        result = VideoResult(Tracks(rate, search.least_score), options.counting())
        for rows in track_and_draw(_searched(search, path, frames, done), rate, result, search, name, out):
            table.extend(rows)
        write_tracks(table, result, search, name, form, out)
    return replace(result, fault=video.fault)


def track_columns(search: Search) -> dict[str, Any]:
    own = {"frame": pl.Int64(), "time": pl.Float64(), "track_id": pl.Int64()}
    return own | detection_columns(bool(search.masks))


def track_and_draw(
    frames: Iterable[tuple[Frame, Sequence[Detection]]],
    rate: float,
    result: VideoResult,
    search: Search,
    name: str,
    out: OutputFolder,
) -> Iterator[list[tuple[Any, ...]]]:
    """Each frame's rows, once `result` has it."""
    with out.writing(video_files(name, "")[0]) as scratch, video_writer(scratch, rate) as writer:
        for tracked in result.tracks.follow(frames):
            result.counting.add(tracked)
            result.frames += 1
            writer.write(
                drawn(tracked, result.tracks, result.counting, search.detector.names), tracked.frame.time
            )
            yield _rows(tracked)
    result.counting.finish()


def write_tracks(
    table: LongTable, result: VideoResult, search: Search, name: str, form: str, out: OutputFolder
) -> None:
    classes = pl.col("track_id").replace_strict(result.tracks.names, default=None, return_dtype=pl.String)
    rows = table.scan().with_columns(track_name=classes)
    if form == "csv":
        safe = {label: as_text(label) for label in search.detector.names}
        rows = rows.drop("mask", strict=False).with_columns(pl.col("name", "track_name").replace(safe))
    with out.writing(video_files(name, form)[1]) as scratch:
        sink(rows, scratch, form == "csv")


def count_files(results: Mapping[str, VideoResult], names: list[str]) -> dict[str, bytes]:
    objects = counts_csv(((video, one.tracks.counts) for video, one in results.items()), names)
    counted = {video: (one.counting, one.tracks.names) for video, one in results.items()}
    return {OBJECTS_FILE: objects} | counting_files(counted)


def _rows(tracked: Tracked) -> list[tuple[Any, ...]]:
    pairs = zip(tracked.ids, tracked.detections, strict=True)
    return [(tracked.frame.number, tracked.frame.time, track, *detection_row(one)) for track, one in pairs]


def _searched(
    search: Search, path: Path, frames: Iterable[Frame], done: ResumeFile
) -> Iterator[tuple[Frame, list[Detection]]]:
    """Only the detections are kept, so a second run decodes and draws again but runs no network."""
    threshold = search.least_score
    if not search.masks:  # a mask for every faint box would cost more than a second search
        search = replace(search, threshold=min(threshold, _FLOOR))
    run, source = digest(search.key, files_key(path), "frames"), iter(frames)
    while batch := list(islice(source, search.batch_size)):
        stored = {frame.number: done.get(digest(run, frame.number)) for frame in batch}
        new = [frame for frame in batch if not stored[frame.number]]
        for frame, found in zip(new, search([frame.picture for frame in new], cache=False), strict=True):
            stored[frame.number] = entry_of(frame.picture, found)
            done.set(digest(run, frame.number), stored[frame.number])
        for frame in batch:
            yield (
                frame,
                [one for one in result_of("", stored[frame.number]).detections if one.score > threshold],
            )
