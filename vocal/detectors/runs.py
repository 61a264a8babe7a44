"""Detections on disk. A run is one classifier under one wording of the vocabulary, on one dataset."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from vocal.formats.datasets.tables import DETECTIONS
from vocal.support.files import write_table

RELEASED = "released"  # the classifier that a released checkpoint carries
RUNS = pl.Schema(
    dict.fromkeys(["dataset", "classifier", "wording", "folder"], pl.String) | {"masks": pl.Boolean}
)


class DetectionStore:
    """Runs with equal classifiers share a folder. Each folder holds parts, so no writer keeps them all."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def write_runs(self, runs: pl.DataFrame) -> None:
        write_table(self._root / "runs.parquet", runs)

    def runs(self) -> pl.DataFrame:
        return pl.read_parquet(self._root / "runs.parquet")

    def write_part(self, part: str, tables: Mapping[str, pl.DataFrame]) -> None:
        for folder, table in tables.items():
            write_table(self._root / folder / f"{part}.parquet", table)

    def scan(self, folder: str) -> pl.LazyFrame:
        parts = sorted((self._root / folder).glob("*.parquet"))
        return pl.scan_parquet(parts, glob=False) if parts else DETECTIONS.to_frame().lazy()
