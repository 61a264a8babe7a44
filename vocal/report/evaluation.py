"""What `vocal evaluate` shows: its tables, and the page that starts with the next step."""

from collections import defaultdict
from typing import Any

import numpy as np

from vocal.evaluation.best_threshold import FEWEST_OBJECTS, FEWEST_PHOTOS
from vocal.evaluation.errors import confusions, precision_recall
from vocal.jobs.diagnose import Diagnosis, fits_badly
from vocal.report.html import render
from vocal.report.mistakes import DETECTION, LABEL, MEANINGS, TITLES, Cases
from vocal.report.next_steps import Run, next_step

_COLUMNS = ("objects", "AP", "AP50", "precision", "recall", "F1", "boxes_per_object")
_DIGITS = {"objects": 0, "boxes_per_object": 2}
_MOST_PICTURED, _MOST_IN_MATRIX = 20, 20  # classes, the weakest first
_RECALLS = np.linspace(0, 1, 101)


def table_of(figures: dict[str, Any]) -> list[list[str]]:
    """The header, a row for each class, and one for all."""
    rows = [*figures["classes"].items(), ("all classes", figures)]
    header = ["class", *(key.replace("_", " ") for key in _COLUMNS)]
    return [header, *([name, *(_cell(key, row[key]) for key in _COLUMNS)] for name, row in rows)]


def comparison_of(compared: list[dict[str, Any]]) -> list[list[str]]:
    """The header, and a row for each detector."""

    def less_first(row: dict[str, Any], key: str) -> str:
        if not row["less_first"]:
            return ""
        one = row["less_first"][key]
        return f"{one['difference']:+.1f}" + (
            "" if one["low"] is None else f" ({one['low']:.1f} to {one['high']:.1f})"
        )

    return [["detector", "AP", "AP50", "difference", "F1", "difference", "ms a photo"]] + [
        [
            row["bank"],
            _cell("AP", row["AP"]),
            *(cell for key in ("AP50", "F1") for cell in (_cell(key, row[key]), less_first(row, key))),
            f"{row['milliseconds']:,.0f}",
        ]
        for row in compared
    ]


def evaluation_page(diagnosis: Diagnosis, run: Run, setting: str) -> str:
    figures, cases = diagnosis.figures, Cases(diagnosis, run.dataset)
    ids = {name: class_id for class_id, name in enumerate(figures["classes"])}
    steps = {name: next_step(name, diagnosis, run) for name in diagnosis.advice}
    unscored = [
        name for name, row in figures["classes"].items() if not row["objects"] and row["F1"] is not None
    ]
    sections = [
        {
            "id": ids[name],
            "name": name,
            "row": figures["classes"][name],
            "step": steps.get(name),
            "curve": _curve(diagnosis, ids[name], figures["classes"][name]),
            "galleries": cases.of_class(ids[name]) if place < _MOST_PICTURED else None,
        }
        for place, name in enumerate(diagnosis.ranked + unscored)
    ]
    missing, doubts = cases.missing_labels(), cases.examples_to_check()
    cases.draw()
    return render(
        "evaluation.html",
        title=run.name,
        setting=setting,
        figures=figures,
        first=steps.get(figures["weakest"]) or next(iter(steps.values()), None),
        table=table_of(figures),
        comparison=comparison_of(figures["compared"]) if "compared" in figures else None,
        anchors={section["name"]: section["id"] for section in sections},
        loose={name for name, row in figures["classes"].items() if fits_badly(row)},
        titles=TITLES,
        meanings=MEANINGS,
        fewest=(FEWEST_OBJECTS, FEWEST_PHOTOS),
        has_better=bool(diagnosis.better_thresholds),
        matrix=_matrix(
            diagnosis, sorted(ids[name] for name in (diagnosis.ranked + unscored)[:_MOST_IN_MATRIX])
        ),
        suspects=len(diagnosis.suspects),
        missing=missing,
        doubts=doubts,
        sections=sections,
        most_pictured=_MOST_PICTURED,
        colours={"label": LABEL, "detection": DETECTION},
    )


def _cell(key: str, value: float | None) -> str:
    return "n/a" if value is None else f"{value:.{_DIGITS.get(key, 1)}f}"


def _curve(diagnosis: Diagnosis, class_id: int, row: dict[str, Any]) -> dict[str, Any] | None:
    """Points (recall, precision) in percent: the curve's, and the one at the class's best threshold."""
    if not row["objects"]:
        return None
    boxes = diagnosis.candidates.filter(class_id=class_id)
    recalls, precisions = precision_recall(boxes, row["objects"])
    sampled = np.append(precisions, 0)[np.searchsorted(recalls, _RECALLS)]
    hits = boxes.filter(boxes["score"] > row["best_threshold"])["hit"]
    moves = len(hits) and row["best_threshold"] != row["threshold"]
    return {
        "points": " ".join(
            f"{100 * x:.0f},{100 - 100 * y:.1f}" for x, y in zip(_RECALLS, sampled, strict=True)
        ),
        "best": [100 * int(hits.sum()) / count for count in (row["objects"], len(hits))] if moves else None,
    }


def _matrix(diagnosis: Diagnosis, shown: list[int]) -> dict[str, Any]:
    """The classes that are not `shown` share one row and one column."""
    names, counts = list(diagnosis.figures["classes"]), defaultdict[tuple, int](int)
    for pair, count in confusions(diagnosis.evaluation.detections, diagnosis.evaluation.objects).items():
        counts[tuple(one if one is None or one in shown else -1 for one in pair)] += count
    keys = [*shown, *[-1] * any(-1 in pair for pair in counts)]
    return {
        "names": [names[key] if key >= 0 else "other classes" for key in keys],
        "rows": [[counts[row, column] for column in [*keys, None]] for row in [*keys, None]],
    }
