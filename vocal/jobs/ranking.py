"""The photos that have a detection, best first."""

from pathlib import Path

from vocal.formats.detections import PhotoResult
from vocal.tracking.tables import csv_rows

RANKING_FILE, _SHOWN = "photos.csv", 10


class Ranking:
    def __init__(self) -> None:
        self._rows: list[tuple[str, str, float, int]] = []

    def add(self, photo: PhotoResult) -> None:
        if best := max(photo.detections, key=lambda one: one.score, default=None):
            self._rows.append((photo.name, best.name, round(best.score, 5), len(photo.detections)))

    def table(self) -> bytes:
        return csv_rows([("file_name", "name", "score", "detections"), *self._sorted()]).encode("utf-8-sig")

    def lines(self, path: Path) -> list[str]:
        count = len(self._rows)
        first = f"{count} {'photo has' if count == 1 else 'photos have'} any, best first: {path}"
        listed = [f"  {score:.2f}  {photo}  ({name})" for photo, name, score, _ in self._sorted()[:_SHOWN]]
        return [first, *listed, *[f"  and {count - _SHOWN} more"] * (count > _SHOWN)] if count else []

    def _sorted(self) -> list[tuple[str, str, float, int]]:
        return sorted(self._rows, key=lambda row: (-row[2], row[0]))
