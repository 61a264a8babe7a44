"""A table that may outgrow memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from vocal.support.files import write_table

_ROWS_PER_PART = 20_000


class LongTable:
    """Rows are kept on disk, in parts."""

    def __init__(self, schema: dict[str, Any], folder: Path) -> None:
        self._schema, self._folder = schema, folder
        self._rows: list[tuple[Any, ...]] = []
        self._parts: list[Path] = []

    def extend(self, rows: list[tuple[Any, ...]]) -> None:
        self._rows += rows
        if len(self._rows) >= _ROWS_PER_PART:
            self._spill()

    def scan(self) -> pl.LazyFrame:
        self._spill()
        return pl.scan_parquet(self._parts, glob=False)

    def _spill(self) -> None:
        self._parts.append(self._folder / f"{len(self._parts)}.parquet")
        write_table(self._parts[-1], pl.DataFrame(self._rows, self._schema, orient="row"))
        self._rows = []


@contextmanager
def long_table(schema: dict[str, Any]) -> Iterator[LongTable]:
    with TemporaryDirectory(prefix="vocal-") as folder:
        yield LongTable(schema, Path(folder))


def sink(table: pl.LazyFrame, path: Path, as_csv: bool = False) -> None:
    """Polars reports a full disk as an error of its own."""
    try:
        if as_csv:
            table.sink_csv(path, include_bom=True, quote_style="non_numeric")
        else:
            table.sink_parquet(path)
    except pl.exceptions.ComputeError as error:
        raise OSError(str(error).splitlines()[0]) from None
