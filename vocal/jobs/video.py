"""Detecting and tracking in a video, as a stream: a drawn video, a table, and counts of distinct objects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl
from PIL import Image

from vocal.formats.detections import Detection
from vocal.formats.drawing import with_detections
from vocal.formats.exports import as_text, detection_columns, detection_row, video_files
from vocal.formats.long_table import long_table, sink
from vocal.formats.video import Frame, Video, video_writer
from vocal.jobs.resume_file import ResumeFile
from vocal.jobs.search import Search, entry_of, result_of
from vocal.jobs.tracks import Tracked, Tracks
from vocal.support.cache import digest
from vocal.support.outputs import OutputFolder
from vocal.support.pretrained import files_key
from vocal.support.progress import progress

_COLUMNS = {"frame": pl.Int64(), "time": pl.Float64(), "track_id": pl.Int64()}


@dataclass(frozen=True)
class VideoResult:
    frames: int  # those that were searched
    objects: Counter[str]
    fault: str | None  # why some of the video is missing


def detect_video(
    search: Search, name: str, path: Path, every: int, form: str, out: OutputFolder, done: ResumeFile
) -> VideoResult:
    (drawing, table_file), frames = video_files(name, form), 0
    with Video(path) as video, long_table(_COLUMNS | detection_columns(bool(search.masks))) as table:
        rate = video.rate / every
        tracks, source = (
            Tracks(rate, search.least_score),
            progress(video.frames(every), name, round(video.seconds * rate) or None),
        )
        with out.writing(drawing) as scratch, video_writer(scratch, rate) as writer:
            for tracked in tracks.follow(_searched(search, path, source, done)):
                writer.write(_drawn(tracked, tracks, search.detector.names), tracked.frame.time)
                pairs, frames = zip(tracked.ids, tracked.detections, strict=True), frames + 1
                table.extend(
                    [(tracked.frame.number, tracked.frame.time, i, *detection_row(d)) for i, d in pairs]
                )
        classes = pl.col("track_id").replace_strict(tracks.names, default=None, return_dtype=pl.String)
        rows = table.scan().with_columns(track_name=classes)
        if form == "csv":
            safe = {name: as_text(name) for name in search.detector.names}
            rows = rows.drop("mask", strict=False).with_columns(pl.col("name", "track_name").replace(safe))
        with out.writing(table_file) as scratch:
            sink(rows, scratch, form == "csv")
    return VideoResult(frames, Counter(tracks.names.values()), video.fault)


def _searched(
    search: Search, path: Path, frames: Iterable[Frame], done: ResumeFile
) -> Iterator[tuple[Frame, list[Detection]]]:
    """Only the detections are kept, so a second run decodes and draws again but runs no network."""
    run, source = digest(search.key, files_key(path), "frames"), iter(frames)
    while batch := list(islice(source, search.batch_size)):
        stored = {frame.number: done.get(digest(run, frame.number)) for frame in batch}
        new = [frame for frame in batch if not stored[frame.number]]
        for frame, found in zip(new, search([frame.picture for frame in new], cache=False), strict=True):
            stored[frame.number] = entry_of(frame.picture, found)
            done.set(digest(run, frame.number), stored[frame.number])
        yield from ((frame, result_of("", stored[frame.number]).detections) for frame in batch)


def _drawn(tracked: Tracked, tracks: Tracks, names: Sequence[str]) -> Image.Image:
    """A track is drawn once, with its class so far, so that its label and colour do not flicker."""
    shown, labels, done = [], [], set()
    for found, track in zip(tracked.detections, tracked.ids, strict=True):
        if track is None or track not in done:
            done.add(track)
            shown.append(found if track is None else replace(found, name=tracks.name_of(track)))
            labels.append(found.name if track is None else f"{shown[-1].name} #{track}")
    return with_detections(tracked.frame.picture, shown, names, labels=labels)
