"""Draws the README's picture: a validation photo of three datasets, after five training boxes a class."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer
from PIL import Image

from vocal.detector import Detector
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.drawing import with_detections
from vocal.formats.photos import open_photo

# Each dataset's photo, and the share of its width and height that is shown.
_PANELS = {
    "aquarium": ("val_004.jpg", (0, 0, 1, 1)),
    "blood-cells": ("val_003.jpg", (0, 0, 1, 1)),
    "chess": ("val_003.jpg", (0.2, 0, 0.76, 0.75)),
}
_HEIGHT, _GAP = 440, 8


def panel(folder: Path, name: str, shares: tuple[float, ...]) -> Image.Image:
    classes, _ = classes_of(read_for_scoring(folder, None, None, needs_training=True), 5, 0)
    photo = open_photo(folder / "val" / name)
    found = Detector(cast(Any, classes)).detect(photo)
    scale = _HEIGHT / (photo.height * (shares[3] - shares[1]))
    size = round(photo.width * scale), round(photo.height * scale)
    left, top, right, _ = (round(share * side) for share, side in zip(shares, size * 2, strict=True))
    drawn = with_detections(photo.resize(size, Image.Resampling.LANCZOS), found, found.names, scale)
    return drawn.crop((left, top, right, top + _HEIGHT))


def main(
    folder: Annotated[Path, typer.Argument(help="It holds one dataset a folder.")],
    out: Path = Path("docs/detections.jpg"),
) -> None:
    panels = [panel(folder / dataset, *shown) for dataset, shown in _PANELS.items()]
    picture, left = Image.new("RGB", (sum(one.width + _GAP for one in panels) - _GAP, _HEIGHT), "white"), 0
    for one in panels:
        picture.paste(one, (left, 0))
        left += one.width + _GAP
    picture.save(out, quality=88)


if __name__ == "__main__":
    typer.run(main)
