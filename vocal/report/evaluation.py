"""What `vocal evaluate` shows: a table by class, and a page of the worst misses and confusions."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from vocal.formats.datasets.tables import CORNERS, Dataset, photo_of
from vocal.jobs.evaluate import Evaluation
from vocal.report.html import boxed_part, render
from vocal.support.errors import abridge

_COLUMNS = ("objects", "AP", "AP50", "precision", "recall", "F1", "boxes_per_object")
_SHOWN, _PAIRS = 18, 12
_RED, _AMBER = (255, 50, 50), (255, 170, 0)


def table_of(figures: dict[str, Any]) -> list[list[str]]:
    """The header, a row for each class, and one for all."""

    def cell(key: str, value: float | None) -> str:
        digits = {"objects": 0, "boxes_per_object": 2}.get(key, 1)
        return "n/a" if value is None else f"{value:.{digits}f}"

    rows = [*figures["classes"].items(), ("all classes", figures)]
    header = ["class", *(key.replace("_", " ") for key in _COLUMNS)]
    return [header, *([name, *(cell(key, row[key]) for key in _COLUMNS)] for name, row in rows)]


def warnings_by_cause(by_class: dict[str, list[str]]) -> list[str]:
    """One sentence for all the classes that have the same warning."""
    names = defaultdict(list)
    for name, listed in by_class.items():
        for text in listed:
            names[text].append(name)
    return [f"{abridge(listed, 10)}: {text}" for text, listed in names.items()]


def evaluation_page(evaluation: Evaluation, dataset: Dataset, title: str, setting: str) -> str:
    names, wrong = [entry.name for entry in dataset.vocabulary], evaluation.detections.filter(~pl.col("hit"))
    confused = wrong.drop_nulls("really")
    missed = evaluation.objects.filter(~pl.col("found")).sort("area", descending=True, maintain_order=True)

    def cases(table: pl.DataFrame, colour: tuple[int, ...]) -> Iterator[dict[str, Any]]:
        """Each class's worst, then each one's second worst, and so on."""
        varied = table.sort(pl.int_range(pl.len()).over("class_id"), maintain_order=True)
        for row in varied.head(_SHOWN).rows(named=True):
            image = dataset.images.row(by_predicate=pl.col("image_id") == row["image_id"], named=True)
            yield {
                "picture": boxed_part(photo_of(image), [row[corner] for corner in CORNERS], colour),
                "name": names[row["class_id"]],
                "really": None if row.get("really") is None else names[row["really"]],
                "score": row.get("score"),
                "file": Path(image["path"]).name,
            }

    pairs = (
        confused.group_by("really", "class_id")
        .len()
        .sort("len", "really", "class_id", descending=[True, False, False])
    )
    return render(
        "evaluation.html",
        title=title,
        setting=setting,
        figures=evaluation.figures,
        table=table_of(evaluation.figures),
        notes=[row.get("warnings", []) for row in evaluation.figures["classes"].values()],
        pairs=[(names[really], names[said], count) for really, said, count in pairs.head(_PAIRS).rows()],
        galleries=[
            ("Confusions", "objects under another class's name", len(confused), list(cases(confused, _RED))),
            (
                "Misses",
                "objects without a box of their class, largest first",
                len(missed),
                list(cases(missed, _AMBER)),
            ),
            (
                "False alarms",
                "boxes on no labelled object, or on one already found",
                len(wrong) - len(confused),
                list(cases(wrong.filter(pl.col("really").is_null()), _RED)),
            ),
        ],
    )
