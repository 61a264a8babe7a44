"""`vocal detect`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vocal.cli.options import BankFile, Checkpoint, Classes, Examples, Model, Negatives, VocabularyFile
from vocal.support.errors import warn


class Export(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    PARQUET = "parquet"
    CSV = "csv"


def detect(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Photos, or folders of them.")],
    classes: Classes = None,
    examples: Examples = None,
    vocabulary: VocabularyFile = None,
    bank: BankFile = None,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="Lower finds more.")] = None,
    export: Annotated[Export, typer.Option("--format", case_sensitive=False)] = Export.COCO,
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("detections"),
    checkpoint: Checkpoint = None,
    negatives: Negatives = None,
    model: Model = None,
    all_labels: Annotated[
        bool, typer.Option("--all-labels", help="Every label that fits an object.")
    ] = False,
) -> None:
    """Find your classes in photos: draw labelled boxes, and write the detections."""
    from vocal.formats.exports import DRAWN, MAIN_FILES
    from vocal.jobs import detections_folder
    from vocal.jobs.photo_list import list_photos

    photos = list_photos(paths, out)
    folder = detections_folder.claim_folder(out, photos, export)
    from vocal.detector import Detector
    from vocal.jobs.folder import detect_photos

    names = ",".join(classes or ())
    detector = Detector(
        names,
        examples=examples,
        vocabulary=vocabulary,
        negatives=negatives,
        bank=bank,
        checkpoint=checkpoint,
        model=model,
    )
    results = detect_photos(detector, photos, threshold, all_labels, folder)
    detections_folder.export(folder, photos, results, detector.names, export)
    count, skipped = sum(len(photo.detections) for photo in results), len(photos) - len(results)
    print(f"{count} detections in {len(results)} photos: {out / MAIN_FILES[export]}, drawn in {out / DRAWN}")
    if skipped:
        warn(f"{skipped} of {len(photos)} photos could not be read")
