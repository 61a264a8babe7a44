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
    checkpoint: Checkpoint = None,
) -> None:
    """Save a bank and its networks as one ONNX model, from pixels to boxes, scores and labels."""
    usual = None if size is None else _size_in(size)
    from vocal.jobs.onnx_model import export_onnx

    with keeping_earlier(out, "export"):
        width, height = export_onnx(bank, checkpoint, out, usual)
        print(f"{out}: {out.stat().st_size / 10**6:,.0f} MB, for photos of about {width} x {height}")


def _size_in(text: str) -> tuple[int, int]:
    from vocal.formats.photos import MAX_PIXELS

    found = re.fullmatch(r"\s*(\d{1,9})\s*[x\u00d7*, ]\s*(\d{1,9})\s*", text, re.IGNORECASE)
    if not found or not 0 < int(found[1]) * int(found[2]) <= MAX_PIXELS:
        raise VocalError(
            f"--size cannot be {text!r}; it accepts a width and a height, such as 1920x1080, of up to "
            f"{MAX_PIXELS // 10**6} megapixels"
        )
    return int(found[1]), int(found[2])
