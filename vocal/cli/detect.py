"""`vocal detect`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import (
    BankFile,
    Checkpoint,
    Classes,
    Device,
    Examples,
    Model,
    Negatives,
    Thresholds,
    Unlabelled,
    VocabularyFile,
    thresholds_given,
)
from vocal.detectors.thresholds import class_named
from vocal.support.errors import VocalError
from vocal.support.outputs import output_folder


class Export(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    PARQUET = "parquet"
    CSV = "csv"
    ROBOFLOW = "roboflow"
    LABEL_STUDIO = "label-studio"
    CVAT = "cvat"


class Anchor(StrEnum):
    CENTRE = "centre"
    CENTER = "center"
    FEET = "feet"


def detect(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="Photos, folders of them, or videos. Live: -, a pipe, camera:0 or a URL."
        ),
    ],
    classes: Classes = None,
    examples: Examples = None,
    vocabulary: VocabularyFile = None,
    bank: BankFile = None,
    threshold: Thresholds = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Keep these classes alone, and list the photos that have any."),
    ] = None,
    export: Annotated[
        Export | None,
        typer.Option("--format", case_sensitive=False, help="Default: coco; for videos and Ray, parquet."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("detections"),
    checkpoint: Checkpoint = None,
    negatives: Negatives = None,
    unlabelled: Unlabelled = None,
    model: Model = None,
    all_labels: Annotated[
        bool, typer.Option("--all-labels", help="Every label that fits an object.")
    ] = False,
    masks: Annotated[bool, typer.Option("--masks", help="A mask for each box, from SAM.")] = False,
    mask_model: Annotated[str | None, typer.Option(metavar="NAME", help="Masks from another SAM.")] = None,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Search every Nth frame of a video.")] = 1,
    line: Annotated[
        list[str] | None,
        typer.Option(metavar="X1,Y1,X2,Y2", help="Count crossings of it. Pixels, or shares."),
    ] = None,
    zone: Annotated[
        list[str] | None, typer.Option(metavar="X1,Y1,X2,Y2,X3,Y3,...", help="Time a video's visits to it.")
    ] = None,
    anchor: Annotated[
        Anchor, typer.Option(case_sensitive=False, help="The point of a box that lines and zones go by.")
    ] = Anchor.CENTRE,
    grid: Annotated[
        bool, typer.Option("--grid", help="Only draw a video's first frame, with its pixels labelled.")
    ] = False,
    keep: Annotated[
        float | None,
        typer.Option(min=0.001, metavar="GB", help="Room for a live run's drawings and tracks. Default: 10."),
    ] = None,
    device: Device = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on a Ray cluster: auto, or HOST:PORT.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --ray. Default: all that fit.")
    ] = None,
) -> None:
    """Find your classes in photos and videos: draw labelled boxes, and write the detections."""
    from vocal.detector import Detector
    from vocal.encoders.sam import SAM
    from vocal.formats.live_source import LiveSource
    from vocal.jobs.detect import DetectJob
    from vocal.jobs.grid import draw_grids
    from vocal.jobs.live import detect_live
    from vocal.jobs.search import Search
    from vocal.jobs.video import VideoOptions
    from vocal.tracking.regions import Line, Zone

    sam = mask_model or (SAM if masks else None)

    def search() -> Search:
        detector = Detector(
            ",".join(classes or ()),
            examples=examples,
            vocabulary=vocabulary,
            negatives=negatives,
            unlabelled=unlabelled,
            bank=bank,
            checkpoint=checkpoint,
            model=model,
            device=device,
        )
        names = list(detector.names)
        return Search(detector, thresholds_given(threshold, names), all_labels, sam, _classes_in(only, names))

    if workers and ray is None:
        raise VocalError("--workers needs --ray")
    thresholds_given(
        threshold, [text.rpartition("=")[0].strip() for text in threshold or ()]
    )  # refuses early
    lines, zones = list(map(Line.parsed, line or ())), list(map(Zone.parsed, zone or ()))
    options = VideoOptions(every, lines, zones, anchor == Anchor.FEET)
    live = next(filter(None, map(LiveSource.of, paths)), None)
    if live and (len(paths) > 1 or ray):
        raise VocalError(f"{live.name} is live, so it is searched alone and without --ray")
    if keep and not live:
        raise VocalError("--keep is for live sources; nothing else is ever deleted")
    if grid:
        draw_grids(live or list(map(Path, paths)), [*lines, *zones], out)
        return
    with output_folder(out, "detect") as folder:
        if live:
            named = classes, *map(str, (examples, vocabulary, negatives, unlabelled, bank, checkpoint, model))
            detect_live(search, live, options, export, folder, named, keep)
            return
        job = DetectJob(list(map(Path, paths)), folder, export, options, bool(only))
        if ray is None:
            job.run(search, bool(sam))
        else:
            job.run_on_cluster(search, ray, workers)


def _classes_in(texts: list[str] | None, names: list[str]) -> list[str]:
    """Separated by commas, unless a class has one in its name."""
    parts = (part for text in texts or () for part in ([text] if text in names else text.split(",")))
    return [class_named(part.strip(), names) for part in parts if part.strip()]
