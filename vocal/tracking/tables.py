"""Crossings and visits as CSV files. Those of a live source also have the wall-clock times."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from vocal.formats.exports import as_text
from vocal.tracking.counting import Counting, Crossing, Visit

Row = tuple[Any, ...]
Counted = tuple[Counting, Mapping[int, str]]  # with each track's class

CROSSINGS_FILE, ZONES_FILE = "crossings.csv", "zones.csv"
_STAY = "entry_frame", "entry_time", "exit_frame", "exit_time", "seconds"
COLUMNS = {
    CROSSINGS_FILE: ("video", "line", "frame", "time", "track_id", "name", "direction"),
    ZONES_FILE: ("video", "zone", "track_id", "name", *_STAY),
}
WALL_COLUMNS = {CROSSINGS_FILE: ("wall_time",), ZONES_FILE: ("entry_wall_time", "exit_wall_time")}


def files_for(counting: Counting) -> list[str]:
    return [CROSSINGS_FILE] * bool(counting.lines) + [ZONES_FILE] * bool(counting.zones)


def counting_files(videos: Mapping[str, Counted]) -> dict[str, bytes]:
    tables: dict[str, list[Row]] = {name: [columns] for name, columns in COLUMNS.items()}
    wanted: list[str] = []
    for video, (counting, names) in videos.items():
        wanted = files_for(counting)
        tables[CROSSINGS_FILE] += [crossing_row(video, one, names) for one in counting.crossings]
        tables[ZONES_FILE] += [visit_row(video, one, names) for one in counting.visits]
    return {name: csv_rows(tables[name]).encode("utf-8-sig") for name in wanted}


def crossing_row(video: str, one: Crossing, names: Mapping[int, str]) -> Row:
    row = video, one.line, one.at.frame, one.at.time, one.track, names[one.track], one.direction
    return (*row, one.at.wall) if one.at.wall else row


def visit_row(video: str, visit: Visit, names: Mapping[int, str]) -> Row:
    entered, left = visit.entered, visit.left
    seconds = round((left or visit.last_inside).time - entered.time, 6)
    stay = entered.frame, entered.time, left and left.frame, left and left.time, seconds
    row = video, visit.zone, visit.track, names[visit.track], *stay
    return (*row, entered.wall, left and left.wall) if entered.wall else row


def csv_rows(rows: Iterable[Iterable[Any]]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()
