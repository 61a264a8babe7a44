"""`vocal export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import Checkpoint
from vocal.support.errors import VocalError
from vocal.support.outputs import keeping_earlier


def export(
    bank: Annotated[Path, typer.Option(metavar="FILE", help="From `vocal build` or `vocal train`.")],
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("model.onnx"),
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Of the usual photo, if not that of the examples.")
    ] = None,
    layout: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="boxes: from a photo to its boxes. yolo: a fixed input, for more runtimes."
        ),
    ] = "boxes",
    int8: Annotated[
        Path | None,
        typer.Option(metavar="PHOTOS", help="Quantise, calibrated on these photos or this labelled dataset."),
    ] = None,
    checkpoint: Checkpoint = None,
) -> None:
    """Save a detector as one ONNX model, with its names and thresholds in a JSON file beside it."""
    usual = None if size is None else _size_in(size)
    from vocal.formats.onnx_file import facts_file
    from vocal.jobs.onnx_model import export_onnx

    with keeping_earlier(out, "export"), keeping_earlier(facts_file(out), "export"):
        made = export_onnx(bank, checkpoint, out, usual, layout, int8)
        photos = "{} x {}".format(*made.size) if made.size else "any size"
        print(f"{out}: {out.stat().st_size / 10**6:,.1f} MB, for photos of {photos}")
        if made.loss:
            print(made.loss)


def _size_in(text: str) -> tuple[int, int]:
    from vocal.formats.photos import MAX_PIXELS

    found = re.fullmatch(r"\s*(\d{1,9})\s*[x\u00d7*, ]\s*(\d{1,9})\s*", text, re.IGNORECASE)
    if not found or not 0 < int(found[1]) * int(found[2]) <= MAX_PIXELS:
        raise VocalError(
            f"--size cannot be {text!r}; it accepts a width and a height, such as 1920x1080, of up to "
            f"{MAX_PIXELS // 10**6} megapixels"
        )
    return int(found[1]), int(found[2])
