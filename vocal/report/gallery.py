"""Choosing hits and misses to show."""

from dataclasses import dataclass

import polars as pl

from vocal.evaluation.examples import area, same_object
from vocal.formats.datasets.tables import CORNERS, rows_by_image

_CONFIDENT = 0.15  # where nothing scores that high, the best detections stand in
_SHOWN = 12


@dataclass(frozen=True)
class Case:
    image_id: int
    class_id: int
    box: tuple[float, ...]
    score: float | None  # None for an object that was not found


def choose_cases(
    detections: pl.DataFrame, truth: pl.DataFrame, images: pl.DataFrame
) -> dict[str, list[Case]]:
    """The surest hits and false alarms, and the largest objects that were missed, across the classes."""
    floor = min(_CONFIDENT, detections["score"].top_k(len(truth)).to_numpy().min(initial=1))
    found_in = dict(rows_by_image(detections.filter(pl.col("score") >= floor)))
    truth_in = dict(rows_by_image(truth))
    ranked: dict[str, list[tuple[float, Case]]] = {"Hits": [], "False alarms": [], "Misses": []}
    for image in images.iter_rows(named=True):
        image_id = image["image_id"]
        found, objects = found_in.get(image_id, detections.clear()), truth_in.get(image_id, truth.clear())
        pairs = found.with_row_index().join(objects.with_row_index(), on="class_id").filter(same_object())
        hits, matched = set(pairs["index"]), set(pairs["index_right"])
        # In a crowd, or where LVIS did not look for every object of the class, a box may be right.
        unsure = {*objects.filter("crowd")["class_id"], *(image["partly_labelled_classes"] or ())}
        checked = (
            None if image["absent_classes"] is None else {*image["absent_classes"], *objects["class_id"]}
        )
        for row, (class_id, score, *box) in enumerate(found.select("class_id", "score", *CORNERS).rows()):
            if (hit := row in hits) or (class_id not in unsure and (checked is None or class_id in checked)):
                ranked["Hits" if hit else "False alarms"].append(
                    (score, Case(image_id, class_id, tuple(box), score))
                )
        shares = (area(list(map(pl.col, CORNERS))) / (image["width"] * image["height"])).alias("share")
        listed = objects.select(shares, "class_id", "crowd", *CORNERS).rows()
        for row, (share, class_id, crowd, *box) in enumerate(listed):
            if row not in matched and not crowd:
                ranked["Misses"].append((share, Case(image_id, class_id, tuple(box), None)))
    return {
        title: _varied([case for _, case in sorted(pairs, key=lambda p: -p[0])])
        for title, pairs in ranked.items()
    }


def _varied(cases: list[Case]) -> list[Case]:
    """Each class's first, then each class's second, and so on."""
    counts: dict[int, int] = {}
    rounds = []
    for case in cases:
        counts[case.class_id] = counts.get(case.class_id, 0) + 1
        rounds.append(counts[case.class_id])
    return [case for _, case in sorted(zip(rounds, cases, strict=True), key=lambda pair: pair[0])][:_SHOWN]
