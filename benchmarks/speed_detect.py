"""The default detector's time on new photos, beside plain `transformers` OWL-ViT B/32."""

import resource
import tempfile
from functools import partial
from statistics import median
from typing import Annotated, Any, cast

import typer
from PIL import Image

from benchmarks.plain_owl import PlainOwl
from benchmarks.uncached import seconds
from vocal.detector import Detector
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import CORNERS, photo_of
from vocal.language.common_nouns import common_nouns

_NAMES = ["person", "chair", "cup"]  # few, since the peer embeds them again for each photo
_EXAMPLE_PHOTOS, _BOXES_EACH = 20, 3


def detect_all(detector: Detector, photos: list[Image.Image]) -> None:
    list(detector.detect_many(photos))


def main(
    side: Annotated[int, typer.Option(help="The photos' longer side.")] = 640,
    rounds: int = 6,
    building: Annotated[bool, typer.Option(help="Also time a build from 60 boxes in 20 photos.")] = True,
) -> None:
    sample, size = load_dataset("sample", None), (side, side * 3 // 4)
    rows = sample.images.rows(named=True)
    originals = [photo_of(rows[index % len(rows)]).resize(size) for index in range(_EXAMPLE_PHOTOS)]
    photos = [
        p.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if i >= len(rows) else p for i, p in enumerate(originals)
    ]
    largest = sample.boxes.sort("area").row(-1, named=True)
    shown = {_NAMES[0]: (photo_of(rows[largest["image_id"]]), [largest[corner] for corner in CORNERS])}
    by_names, by_examples, peer = Detector(_NAMES), Detector(_NAMES, examples=cast(Any, shown)), PlainOwl()
    others = Detector(common_nouns()[:12])
    times: dict[str, list[float]] = {}
    for index in range(1 + rounds):  # the first loads the networks
        batch = [photos[(index * others.batch_size + i) % len(photos)] for i in range(others.batch_size)]
        with tempfile.TemporaryDirectory() as cache:
            for title, work, folder in (
                ("plain OWL-ViT", lambda batch=batch: [peer.detect(photo, _NAMES) for photo in batch], None),
                ("with examples", partial(detect_all, by_examples, batch), None),
                ("by names", partial(detect_all, by_names, batch), cache),
                ("other classes, cached", partial(detect_all, others, batch), cache),
            ):
                times.setdefault(title, []).append(seconds(work, folder) / len(batch))
    typical = {title: median(listed[1:]) for title, listed in times.items()}
    for title, taken in typical.items():
        beside = "by names" if "cached" in title else "plain OWL-ViT"
        print(f"{title}: {taken:.3f} s, {taken / typical[beside]:.3f} times {beside}", flush=True)
    if building:
        boxes = [
            [side * (0.1 + 0.25 * i), 0.3 * side, side * (0.3 + 0.25 * i), 0.5 * side]
            for i in range(_BOXES_EACH)
        ]
        examples = {name: [(photo, box) for photo in photos] for name, box in zip(_NAMES, boxes, strict=True)}
        built: list[Detector] = []
        build = seconds(lambda: built.append(Detector(_NAMES, examples=cast(Any, examples))))
        ratio = build / seconds(partial(detect_all, built[0], photos))
        print(f"building: {build:.1f} s, {ratio:.2f} times detecting")
    print(f"peak memory, with the peer: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    typer.run(main)
