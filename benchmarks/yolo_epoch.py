"""One ultralytics epoch on the teach page's YOLO export of a dataset, to show that a trainer takes it.

It needs `pip install ultralytics`, which VOCAL does not depend on. The weights are random, so that nothing is
downloaded, and the accuracy means nothing.
"""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import matplotlib
import typer

from vocal.report.markdown import markdown_table
from vocal.teach import edits, export
from vocal.teach.labels import take_labels
from vocal.teach.project import Project


def exported(dataset: Path, scratch: Path) -> dict[str, list[int]]:
    """Into `scratch / "moved"`, with one photo not complete. Returns each split's photos and boxes."""
    with closing(Project(dataset, scratch / "project")) as project:
        take_labels(project, None)
        project.edit(edits.complete_imported)
        photo, mark = next(iter(project.answers.said.complete.items()))
        project.edit(edits.mark_complete, photo, mark.size, False)
        shutil.move(export.dataset(project, "yolo", None)["path"], scratch / "moved")
        said, counts = project.answers.said, {}
    for split in ("train", "val"):
        names = [name for name in said.complete if said.imported[name].split == split]
        counts[split] = [len(names), sum(len(said.by_photo[name]) for name in names)]
    return counts


def offline_yolo(settings: Path) -> Any:
    (settings / "Ultralytics").mkdir(parents=True)
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # it would download them
        shutil.copy(
            Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), settings / "Ultralytics" / font
        )
    os.environ.update(YOLO_CONFIG_DIR=str(settings), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    from ultralytics import YOLO

    return YOLO("yolo11n.yaml")


def main(
    dataset: Annotated[Path, typer.Argument(help="Labelled, with a split.")] = Path(
        "../shared/data/wild/chess"
    ),
    size: Annotated[int, typer.Option(help="Of the photos, in training.")] = 96,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        expected, model = exported(dataset, scratch := Path(folder)), offline_yolo(Path(folder, "settings"))
        small = {"imgsz": size, "batch": 8, "workers": 0, "device": "cpu", "amp": False, "plots": False}
        model.train(
            data=scratch / "moved/data.yaml", epochs=1, pretrained=False, project=scratch / "runs", **small
        )
    loaders = {"train": model.trainer.train_loader, "val": model.trainer.test_loader}
    labels = {split: loader.dataset.labels for split, loader in loaders.items()}
    read = {split: [len(listed), sum(len(one["cls"]) for one in listed)] for split, listed in labels.items()}
    rows = [[split, *map(str, expected[split] + read[split])] for split in expected]
    print(markdown_table(["split", "complete photos", "their boxes", "photos read", "boxes read"], rows))
    if read != expected:
        raise SystemExit("ultralytics read other photos or boxes than the project has")


if __name__ == "__main__":
    typer.run(main)
