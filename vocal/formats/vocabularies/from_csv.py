"""A spreadsheet: a header, then any number of rows a class."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from vocal.classes import GivenClass, split_list
from vocal.formats.vocabularies.fields import CORNERS, examples_at, field_of, read_unfenced
from vocal.support.errors import VocalError, abridge, warn

_HEADER_ROWS = 20


def from_csv(path: Path) -> Iterator[GivenClass]:
    text = read_unfenced(path)
    try:
        for separator in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
            for header in islice(reader, _HEADER_ROWS):
                if "name" in (fields := list(map(field_of, header))) and _is_header(header, text):
                    if unknown := [title for title in header if title.strip() and not field_of(title)]:
                        warn(f"{path}: skipped the columns {abridge(unknown)}")
                    rows = (
                        (reader.line_num, row) for row in reader if any(map(str.strip, row)) and row != header
                    )
                    return iter([_from_row(fields, row, path, f"{path}: line {line}") for line, row in rows])
    except csv.Error as error:
        raise VocalError(f"{path}: not valid CSV: {error}") from None
    if re.search(r"[,;\t|]\s*[^,;|\s]", text):
        raise VocalError(
            f"{path}: no header row with a column `name`; others may be synonyms, description, image, box"
        )
    return (GivenClass(name.strip('"')) for name in split_list(text))


def _is_header(row: list[str], text: str) -> bool:
    """A title such as "Classes" stands alone above a wider row."""
    return sum(map(bool, map(field_of, row))) > 1 or not re.search(
        r"(?i)\b(synonym|description|image|example)s?\b", text[:500]
    )


def _from_row(fields: list[str | None], row: list[str], path: Path, place: str) -> GivenClass:
    if any(map(str.strip, row[len(fields) :])):
        raise VocalError(f"{place} has more cells than the header; put a list in quotes")
    cells: dict[str | None, list[str]] = {}
    for field, cell in zip(fields, row, strict=False):
        if cell.strip():
            cells.setdefault(field, []).append(cell.strip())
    if "name" not in cells:
        raise VocalError(f"{place} has no name")
    corners = [cell.replace(",", ".") for corner in CORNERS for cell in cells.get(corner, [])]
    box = corners or cells.get("box", [None])[0]
    files = [file for cell in cells.get("examples", []) for file in split_list(cell, ";|")]
    negatives = [file for cell in cells.get("negatives", []) for file in split_list(cell, ";|")]
    if box and len(files + negatives) != 1:
        raise VocalError(f"{place}: a box needs exactly one image in its row")
    return GivenClass(
        cells["name"][0],
        [word for cell in cells.get("synonyms", []) for word in split_list(cell)],
        [
            " ".join(text.split())
            for cell in cells.get("descriptions", [])
            for text in cell.split("|")
            if text.strip()
        ],
        [example for file in files for example in examples_at(file, box, path, place)],
        negatives=[example for file in negatives for example in examples_at(file, box, path, place)],
    )
