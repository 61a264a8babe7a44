"""A spreadsheet: a header, then any number of rows a class."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from vocal.classes import GivenClass, split_list
from vocal.formats.vocabularies.fields import (
    CORNERS,
    examples_at,
    field_of,
    is_only_a_title,
    name_rank,
    read_unfenced,
)
from vocal.formats.vocabularies.numbering import without_numbering
from vocal.support.errors import VocalError, abridge, warn

_HEADER_ROWS, _SEPARATORS = 20, ",;\t|"

Row = tuple[int, list[str]]  # its first line, and its cells


def from_csv(path: Path) -> Iterator[GivenClass]:
    lines = list(io.StringIO(re.sub(r"^sep=.", "", read_unfenced(path)) + "\n", newline=""))
    separator, first = _table_header(lines) or _list_header(lines) or (",", 0)
    rows = [(line, row) for line, row in _checked_rows(lines, separator, path) if _filled(row)]
    if not first:
        return _from_list(rows, path)
    header = next(row for line, row in rows if line == first)
    above = [row for line, row in rows if line < first and _filled(row) >= _filled(header)]
    if above or (_filled(header) == 1 and not is_only_a_title("".join(header))):
        skipped = abridge([" ".join(row).strip() for row in (*above, header)])
        warn(f"{path}: took line {first} for the header, so these are not classes: {skipped}")
    rows = [(line, row) for line, row in rows if line > first]
    if _filled(header) > 1 or is_only_a_title("".join(header)):  # tables pasted one under another
        rows = [(line, row) for line, row in rows if row != header]
    fields = _fields(header, rows, path)
    return (_from_row(fields, row, path, f"{path}: line {line}") for line, row in rows)


def _rows(lines: list[str], separator: str, strict: bool = False) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
    for row in reader:
        yield line, row
        line = reader.line_num + 1


def _first_rows(lines: list[str], separator: str) -> Iterator[Row]:
    with suppress(csv.Error):
        yield from islice(_rows(lines, separator), _HEADER_ROWS)


def _checked_rows(lines: list[str], separator: str, path: Path) -> Iterator[Row]:
    """Stray quotes within a line are harmless. One that is left open would swallow the rows after it."""
    start = 1
    try:
        for start, row in _rows(lines, separator):
            if breaks := sum(len(re.findall(r"\r\n?|\n", cell)) for cell in row):
                list(
                    _rows(
                        [re.sub(r'"[ ]+', '"', line) for line in lines[start - 1 : start + breaks]],
                        separator,
                        True,
                    )
                )
            yield start, row
            start += breaks + 1
    except csv.Error:
        raise VocalError(
            f'{path}: line {start} opens a quote that is not closed; write an inch mark as ""'
        ) from None


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _table_header(lines: list[str]) -> tuple[str, int] | None:
    """The separator and the line of a header with several titles. Any rows above it are a title or notes."""
    found = []
    for order, separator in enumerate(_SEPARATORS):
        wide = [(line, row) for line, row in _first_rows(lines, separator) if _filled(row) > 1]
        for line, row in wide:
            fields = list(filter(None, map(field_of, row)))
            sure, several = any(map(is_only_a_title, row)), len(fields) > 1
            if "name" in fields and (sure or several or line == wide[0][0]):
                found.append((not sure, not several, line, order))
    return (_SEPARATORS[min(found)[3]], min(found)[2]) if found else None


def _list_header(lines: list[str]) -> tuple[str, int] | None:
    """The same for one column. Below the first row, a lone `label` is a class unless a title is above it."""
    for separator in _SEPARATORS:
        above: list[Row] = []
        for line, row in _first_rows(lines, separator):
            if (
                _filled(row) == 1
                and field_of(title := "".join(row)) == "name"
                and title.strip()[-1].isalnum()
            ):
                phrases = all(re.search(r"\S \S", "".join(cells)) for _, cells in above)
                if not above or is_only_a_title(title) + phrases + (above[-1][0] < line - 1) >= 2:
                    return separator, line
            above += [(line, row)] * bool(_filled(row))
    return None


def _from_list(rows: list[Row], path: Path) -> Iterator[GivenClass]:
    listed = []
    for _, row in rows:
        if len(names := split_list(",".join(row), ",;\t|")) > 1:
            raise VocalError(
                f"{path}: no header row with a column `name`; others may be synonyms, description, image, box"
            )
        listed += split_list("".join(names))
    yield from map(GivenClass, without_numbering(listed, path))


def _fields(header: list[str], rows: list[Row], path: Path) -> list[str | None]:
    """Of several columns that could be the name, the best title counts, unless its cells are mere numbers."""
    fields = list(map(field_of, header))

    def rank(column: int) -> tuple[bool, int]:
        cells = ("".join(row[column : column + 1]).strip() for _, row in rows)
        title = name_rank(header[column])
        return title > 0 and all(cell.isdecimal() or not cell for cell in cells), title

    best = min((column for column, field in enumerate(fields) if field == "name"), key=rank)
    fields = [None if field == "name" and column != best else field for column, field in enumerate(fields)]
    if unknown := [title for title, field in zip(header, fields, strict=True) if title.strip() and not field]:
        warn(f"{path}: the names are in the column {header[best]}; skipped the columns {abridge(unknown)}")
    return fields


def _from_row(fields: list[str | None], row: list[str], path: Path, place: str) -> GivenClass:
    if any(map(str.strip, row[len(fields) :])):
        raise VocalError(f"{place} has more cells than the header; put a list in quotes")
    cells: dict[str | None, list[str]] = {}
    for field, cell in zip(fields, row, strict=False):
        if cell.strip():
            cells.setdefault(field, []).append(cell.strip())
    if "name" not in cells:
        raise VocalError(f"{place} has no name")
    if re.search(r"[\r\n]", name := cells["name"][0]) and re.search(f"[{_SEPARATORS}]", name):
        raise VocalError(f"{place} opens a quote that is closed only in a later row")
    if len(cells.get("box", [])) > 1:
        raise VocalError(f"{place} has several boxes; give each a row")
    corners = [normalize("NFKC", cell).replace(",", ".") for key in CORNERS for cell in cells.get(key, [])]
    box = corners or cells.get("box", [None])[0]
    files = [file for cell in cells.get("examples", []) for file in split_list(cell, ";|")]
    negatives = [file for cell in cells.get("negatives", []) for file in split_list(cell, ";|")]
    if box and len(files + negatives) != 1:
        raise VocalError(f"{place}: a box needs exactly one image in its row")
    return GivenClass(
        name,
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
