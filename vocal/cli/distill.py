"""`vocal distill`."""

from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import Checkpoint, Device, Minutes, Size


def distill(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Unlabelled photos, folders of them, or videos.")
    ],
    bank: Annotated[
        Path, typer.Option(metavar="FILE", help="The teacher, from `vocal build` or `vocal teach`.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("fast.pt"),
    labels: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A teach project or a dataset, whose boxes overrule the teacher's."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default they follow from the photos.")
    ] = None,
    size: Size = "nano",
    minutes: Minutes = None,
    checkpoint: Checkpoint = None,
    device: Device = None,
) -> None:
    """Train a small real-time detector on the boxes that a bank finds in your photos."""
    from vocal.training import jobs

    jobs.distill(paths, bank, labels, out, size, steps, minutes, checkpoint=checkpoint, device=device)
