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
    Unlabelled,
    VocabularyFile,
)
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
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="Lower finds more.")] = None,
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
        list[str] | None, typer.Option(metavar="X1,Y1,X2,Y2", help="Count a video's crossings of it.")
    ] = None,
    zone: Annotated[
        list[str] | None, typer.Option(metavar="X1,Y1,X2,Y2,X3,Y3,...", help="Time a video's visits to it.")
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
    from vocal.formats.live import LiveSource
    from vocal.jobs.detect import DetectJob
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
        return Search(detector, threshold, all_labels, sam)

    if workers and ray is None:
        raise VocalError("--workers needs --ray")
    options = VideoOptions(every, list(map(Line.parsed, line or ())), list(map(Zone.parsed, zone or ())))
    live = next(filter(None, map(LiveSource.of, paths)), None)
    if live and (len(paths) > 1 or ray):
        raise VocalError(f"{live.name} is live, so it is searched alone and without --ray")
    with output_folder(out, "detect") as folder:
        if live:
            detect_live(search, live, options, export, folder)
            return
        job = DetectJob(list(map(Path, paths)), folder, export, options)
        if ray is None:
            job.run(search, bool(sam))
        else:
            job.run_on_cluster(search, ray, workers)
