"""Crossings and visits as CSV files."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from vocal.formats.exports import as_text
from vocal.tracking.counting import Counting

CROSSINGS_FILE, ZONES_FILE = "crossings.csv", "zones.csv"
_CROSSINGS = "video", "line", "frame", "time", "track_id", "name", "direction"
_VISITS = (
    "video",
    "zone",
    "track_id",
    "name",
    "entry_frame",
    "entry_time",
    "exit_frame",
    "exit_time",
    "seconds",
)

Counted = tuple[Counting, Mapping[int, str]]  # with each track's class


def files_for(counting: Counting) -> list[str]:
    return [CROSSINGS_FILE] * bool(counting.lines) + [ZONES_FILE] * bool(counting.zones)


def counting_files(videos: Mapping[str, Counted]) -> dict[str, bytes]:
    crossings: list[tuple[Any, ...]] = [_CROSSINGS]
    visits: list[tuple[Any, ...]] = [_VISITS]
    wanted: list[str] = []
    for video, (counting, names) in videos.items():
        wanted = files_for(counting)
        for one in counting.crossings:
            crossings.append(
                (video, one.line, one.at.frame, one.at.time, one.track, names[one.track], one.direction)
            )
        for visit in counting.visits:
            left = (visit.left.frame, visit.left.time) if visit.left else (None, None)
            seconds = round((visit.left or visit.last_inside).time - visit.entered.time, 6)
            entered = visit.entered.frame, visit.entered.time
            visits.append((video, visit.zone, visit.track, names[visit.track], *entered, *left, seconds))
    tables = {CROSSINGS_FILE: crossings, ZONES_FILE: visits}
    return {name: csv_rows(tables[name]).encode("utf-8-sig") for name in wanted}


def csv_rows(rows: Iterable[Iterable[Any]]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()
