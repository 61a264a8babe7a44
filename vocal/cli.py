"""The `vocal` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vocal.params_file import PARAMS_FILE, load_params
from vocal.profiles import apply_profile
from vocal.support.errors import VocalError, exit_on_error, warn

app = typer.Typer(
    help="Open-vocabulary object detection from words, example pictures, or both.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Classes = Annotated[list[str] | None, typer.Option("--classes", metavar="NAMES", help="Separated by commas.")]
Examples = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of pictures for each class.")]
VocabularyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Classes as text, CSV or YAML.")]
Checkpoint = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A frozen or centernet2 detector, for the default one.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", "-S", metavar="KEY=VALUE", help="A value to set on top.")
]


class Export(StrEnum):
    COCO = "coco"
    YOLO = "yolo"
    PARQUET = "parquet"


@app.command()
def detect(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Photos, or folders of them.")],
    classes: Classes = None,
    examples: Examples = None,
    vocabulary: VocabularyFile = None,
    bank: Annotated[Path | None, typer.Option(metavar="FILE", help="Classes from `vocal build`.")] = None,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="Lower finds more.")] = None,
    export: Annotated[Export, typer.Option("--format", case_sensitive=False)] = Export.COCO,
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("detections"),
    checkpoint: Checkpoint = None,
) -> None:
    """Find your classes in photos: draw labelled boxes, and write the detections."""
    from vocal.custom.photo_list import DRAWN, list_photos

    photos = list_photos(paths, out)
    from vocal.custom.detector import Detector
    from vocal.custom.exports import EXPORTS, label_files
    from vocal.custom.folder_job import detect_photos

    if export is Export.YOLO:
        label_files(photos)  # refuses a clash now, not after the last photo
    names = ",".join(classes or ())
    detector = Detector(names, examples=examples, vocabulary=vocabulary, bank=bank, checkpoint=checkpoint)
    results = detect_photos(detector, photos, threshold, out)
    written = EXPORTS[export](results, detector.names, out)
    count, skipped = sum(len(photo.detections) for photo in results), len(photos) - len(results)
    print(f"{count} detections in {len(results)} photos: {written}, drawn in {out / DRAWN}")
    if skipped:
        warn(f"{skipped} of {len(photos)} photos could not be read")


@app.command()
def build(
    classes: Classes = None,
    examples: Examples = None,
    vocabulary: VocabularyFile = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("bank.pt"),
    checkpoint: Checkpoint = None,
) -> None:
    """Save your classes as a classifier bank, for `vocal detect --bank`."""
    from vocal.custom.detector import Detector

    detector = Detector(
        ",".join(classes or ()), examples=examples, vocabulary=vocabulary, checkpoint=checkpoint
    )
    detector.save(out)
    print(f"{len(detector.names)} classes: {out}")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")] = Path(),
    assignments: Assignments = None,
) -> None:
    """Write the DVC project into a folder, to train and evaluate on your own dataset."""
    from vocal.project import init_project

    init_project(folder, assignments or ())
    print(
        f"Next, in {folder}: set data.dataset, data.format and data.root in {PARAMS_FILE}, and run: dvc repro"
    )


@app.command()
def profile(
    name: Annotated[str, typer.Argument(help="A file in profiles/, without .yaml.")],
    assignments: Assignments = None,
) -> None:
    """Write a profile's values to params.yaml. Keys that it does not name return to their defaults."""
    apply_profile(Path(), name, assignments or ())
    print(f"{PARAMS_FILE} now holds the profile {name}. Next: dvc repro")


@app.command()
def check() -> None:
    """List what a run with params.yaml still lacks."""
    from vocal.readiness import downloads, faults, lacks

    params = load_params()
    if pending := downloads(params):
        print("The data stage will download:" + "".join(f"\n  - {note}" for note in pending), flush=True)
    if problems := faults(params) + lacks(params):
        raise VocalError("not ready to run:" + "".join(f"\n  - {problem}" for problem in problems))
    print("Ready to run.")


@app.command()
def study(
    name: Annotated[str, typer.Argument(help="classifiers (the first paper) or synonyms (the second).")],
    repeats: Annotated[int | None, typer.Option(min=1, help="Trainings for each row.")] = None,
    queue: Annotated[bool, typer.Option("--queue", help="Only queue them, for `dvc queue start`.")] = False,
) -> None:
    """Run a paper's table as DVC experiments on top of params.yaml, and gather them in reports/."""
    from vocal.studies.run import run_study

    run_study(name, repeats, queue)


def main() -> None:
    exit_on_error(app)
