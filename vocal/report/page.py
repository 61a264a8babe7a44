"""`reports/report.html`: one page that needs no other file and runs no script."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from PIL import Image

from vocal.bank.bank import Bank
from vocal.classes import Vocabulary
from vocal.formats.datasets.tables import CORNERS, photo_of, rows_by_image
from vocal.formats.drawing import with_boxes
from vocal.report.gallery import Case

_EXAMPLE_SIDE, _CASE_SIDE = 88, 240
_MAX_EXAMPLE_PICTURES = 1500  # past that, an example has its file's name alone
_DOUBTFUL = 0.1  # of an equal share
_COLOURS = {"Hits": (0, 200, 90), "False alarms": (255, 50, 50), "Misses": (255, 170, 0)}


def render_page(
    notes: Sequence[str],
    accuracy: Mapping[str, Any],
    by_class: Mapping[str, Any],
    classifier: str,
    vocabulary: Vocabulary,
    bank: Bank,
    images: pl.DataFrame,
    examples: pl.DataFrame,
    cases: Mapping[str, list[Case]],
) -> str:
    """`accuracy` and `by_class` are as in metrics.json and classes.json; `classifier` is shown in detail."""
    ids = [class_id for class_id, entry in enumerate(vocabulary) if entry.dataset == vocabulary[0].dataset]
    pictures: dict[int, dict[int, str]] = {}
    numbered = examples.with_columns(slot=pl.int_range(pl.len()).over("class_id"))
    for image_id, rows in rows_by_image(
        numbered.filter(pl.col("class_id").is_in(ids)).head(_MAX_EXAMPLE_PICTURES)
    ):
        photo = photo_of(images.row(by_predicate=pl.col("image_id") == image_id, named=True))
        for class_id, slot, *box in rows.select("class_id", "slot", *CORNERS).iter_rows():
            pictures.setdefault(class_id, {})[slot] = _inlined(_around(photo, box, 0)[0], _EXAMPLE_SIDE)

    classes: list[dict[str, Any]] = []
    for class_id in ids:
        entry, weights = vocabulary[class_id], bank.input_weights[class_id]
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
        part, box = _around(photo, case.box, 0.35)
        scale = _CASE_SIDE / max(part.size)
        part = part.resize((max(1, round(part.width * scale)), max(1, round(part.height * scale))))
        picture = with_boxes(part, [([corner * scale for corner in box], "", _COLOURS[title])])
        return {
            "picture": _inlined(picture, _CASE_SIDE),
            "name": vocabulary[case.class_id].name,
            "score": case.score,
        }

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.1f}"
    scored = [row for row in classes if row["ap"].get(classifier)]
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        notes=notes,
        accuracy=accuracy,
        classifier=classifier,
        compared=list(by_class),
        classes=classes,
        ranked=sorted(scored, key=lambda row: -row["ap"][classifier]["name"]),
        gallery={title: [drawn(title, case) for case in listed] for title, listed in cases.items()},
    )


def _around(photo: Image.Image, box: Sequence[float], context: float) -> tuple[Image.Image, list[float]]:
    """The box with a margin of `context` times its longer side, and its corners in that part."""
    margin = context * max(box[2] - box[0], box[3] - box[1])
    left, top = (int(max(0, corner - margin)) for corner in box[:2])
    right, bottom = (
        int(min(side, corner + margin)) for corner, side in zip(box[2:], photo.size, strict=True)
    )
    part = photo.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    return part, [corner - offset for corner, offset in zip(box, (left, top) * 2, strict=True)]


def _inlined(picture: Image.Image, side: int) -> str:
    picture.thumbnail((side, side))
    picture.save(content := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
