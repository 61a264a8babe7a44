"""`reports/report.html`: one page that needs no other file and runs no script."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from vocal.classes import Vocabulary
from vocal.formats.datasets.tables import CORNERS, photo_of, rows_by_image
from vocal.report.gallery import Case
from vocal.report.html import boxed_part, cut_out, render

_MAX_EXAMPLE_PICTURES = 1500  # past that, an example has its file's name alone
_DOUBTFUL = 0.1  # of an equal share
_COLOURS = {"Hits": (0, 200, 90), "False alarms": (255, 50, 50), "Misses": (255, 170, 0)}


def render_page(
    notes: Sequence[str],
    accuracy: Mapping[str, Any],
    by_class: Mapping[str, Any],
    classifier: str,
    vocabulary: Vocabulary,
    input_weights: Sequence[Mapping[str, Any]],
    images: pl.DataFrame,
    examples: pl.DataFrame,
    cases: Mapping[str, list[Case]],
) -> str:
    """`accuracy` and `by_class` are as in metrics.json and classes.json; `classifier` is shown in detail.

    `input_weights` are the bank's.
    """
    ids = [class_id for class_id, entry in enumerate(vocabulary) if entry.dataset == vocabulary[0].dataset]
    pictures: dict[int, dict[int, str]] = {}
    numbered = examples.with_columns(slot=pl.int_range(pl.len()).over("class_id"))
    for image_id, rows in rows_by_image(
        numbered.filter(pl.col("class_id").is_in(ids)).head(_MAX_EXAMPLE_PICTURES)
    ):
        photo = photo_of(images.row(by_predicate=pl.col("image_id") == image_id, named=True))
        for class_id, slot, *box in rows.select("class_id", "slot", *CORNERS).iter_rows():
            pictures.setdefault(class_id, {})[slot] = cut_out(photo, box)

    classes: list[dict[str, Any]] = []
    for class_id in ids:
        entry, weights = vocabulary[class_id], input_weights[class_id]
        shown = [
            {
                "source": source,
                "weight": weight,
                "picture": pictures.get(class_id, {}).get(slot),
                "doubtful": weight * len(weights["examples"]) < _DOUBTFUL,
            }
            for slot, (source, weight) in enumerate(weights["examples"])
        ]
        figures = {name: listed.get(entry.name) for name, listed in by_class.items()}
        classes.append(
            {"id": class_id, "entry": entry, "texts": weights["text"], "examples": shown, "ap": figures}
        )

    def drawn(title: str, case: Case) -> dict[str, Any]:
        photo = photo_of(images.row(by_predicate=pl.col("image_id") == case.image_id, named=True))
        return {
            "picture": boxed_part(photo, (case.box, _COLOURS[title])),
            "name": vocabulary[case.class_id].name,
            "score": case.score,
        }

    scored = [row for row in classes if row["ap"].get(classifier)]
    return render(
        "page.html",
        notes=notes,
        accuracy=accuracy,
        classifier=classifier,
        compared=list(by_class),
        classes=classes,
        ranked=sorted(scored, key=lambda row: -row["ap"][classifier]["name"]),
        gallery={title: [drawn(title, case) for case in listed] for title, listed in cases.items()},
    )
