"""Whether the first advice of `vocal evaluate` raises the weakest class's F1 on other photos.

A dataset's `val` photos are dealt into two halves. One gives the advice, and its command is run as printed.
The other is scored before and after. Then they change places.

Where the step is to label on the teach page, true boxes stand in for the user: for more examples, photos of
the dataset's pool until the class has ten more, and for noes, the class's false alarms in the training
photos.
"""

import contextlib
import html
import io
import json
import random
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from vocal.cli import app
from vocal.detector import Detector
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.tables import CORNERS
from vocal.jobs.evaluate import evaluate_detector
from vocal.report.markdown import markdown_table
from vocal.support.errors import VocalError

Coco = dict[str, list[dict[str, Any]]]
_MORE_EXAMPLES = 10


def write_part(content: Coco, images: list[dict[str, Any]], photos: Path, root: Path, split: str) -> None:
    """Into `root / split`, beside any photos that are there."""
    (root / split).mkdir(parents=True, exist_ok=True)
    for image in images:
        shutil.copy(photos / image["file_name"], root / split)
    ids = {image["id"] for image in images}
    part = content | {
        "images": images,
        "annotations": [a for a in content["annotations"] if a["image_id"] in ids],
    }
    (root / split / f"{photos.name}.json").write_text(json.dumps(part))


def write_half(dataset: Path, half: int, root: Path) -> None:
    train, val = (json.loads(next(dataset.glob(f"annotations/*{s}*")).read_text()) for s in ("train", "val"))
    write_part(train, train["images"], dataset / "train", root, "train")
    write_part(val, val["images"][half::2], dataset / "val", root, "val")


def add_from_pool(pool: Path, name: str, root: Path) -> None:
    content = json.loads((pool / "instances.json").read_text())
    (wanted,) = (entry["id"] for entry in content["categories"] if entry["name"] == name)
    shown = [a["image_id"] for a in content["annotations"] if a["category_id"] == wanted]
    images: list[dict[str, Any]] = []
    for image in random.Random(0).sample(content["images"], len(content["images"])):
        if image["id"] in shown and sum(shown.count(one["id"]) for one in images) < _MORE_EXAMPLES:
            images.append(image)
    write_part(content, images, pool / "images", root, "train")


def built(root: Path, shots: int | None, out: Path) -> Path:
    if not out.exists():
        classes, negatives = classes_of(read_for_scoring(root, None, None, True), shots, 0)
        Detector(cast(Any, classes), negatives=cast(Any, negatives)).save(out)
    return out


def with_noes(root: Path, name: str, out: Path) -> Path:
    detector, dataset = (
        Detector(bank=built(root, None, Path("all.pt"))),
        read_for_scoring(root, None, None, True),
    )
    images = dataset.images.with_columns(scored="train")
    found = evaluate_detector(detector, replace(dataset, images=images)).detections.join(
        images, on="image_id"
    )
    wrong = found.filter(hit=False, class_id=[entry.name for entry in dataset.vocabulary].index(name))
    detector.add(negatives={name: [(path, box) for path, *box in wrong["path", *CORNERS].rows()]})
    detector.save(out)
    return out


def vocal(*words: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        app(list(words), standalone_mode=False)


def followed(dataset: Path, half: int, name: str, step: str, command: list[str]) -> Path:
    """The detector that the step gives. One that is there already is kept, since training is slow."""
    if command[1] != "teach":
        if not (out := Path(command[command.index("--out" if step == "train" else "--save") + 1])).exists():
            vocal(*command[1:])
        return out
    if step == "noes":
        return with_noes(Path("advising"), name, Path("taught.pt"))
    if not (pool := dataset.parents[1] / "pools" / dataset.name).is_dir():
        raise VocalError(f"{pool} is missing, so there are no more photos to box")
    write_half(dataset, half, root := Path("labelled"))
    add_from_pool(pool, name, root)
    return built(root, None, Path("taught.pt"))


def trial(dataset: Path, shots: int | None, half: int, skipped: list[str]) -> list[object]:
    """In the working folder."""
    write_half(dataset, half, Path("advising"))
    write_half(dataset, 1 - half, Path("other"))
    before = built(Path("advising"), shots, Path("..", "bank.pt"))
    vocal("evaluate", "advising", "--bank", str(before))
    figures = json.loads(Path("evaluation/evaluation.json").read_text())
    step = figures["classes"][name := figures["weakest"]]["advice"]["step"]
    command = html.unescape(re.findall("<pre>(.*?)</pre>", Path("evaluation/evaluation.html").read_text())[0])
    if step in skipped:
        return [name, step, *[None] * 5]
    banks = before, followed(dataset, half, name, step, shlex.split(command))
    other = read_for_scoring(Path("other"), None, None, False)
    old, new = (evaluate_detector(Detector(bank=bank), other).figures for bank in banks)
    own = [one["classes"][name] for one in (old, new)]
    return [name, step, own[0]["objects"], own[0]["F1"], own[1]["F1"], old["F1"], new["F1"]]


def main(
    datasets: Annotated[list[Path], typer.Argument(help="Each has train/, val/ and annotations/.")],
    work: Annotated[Path, typer.Option(help="For the halves and the detectors.")],
    shots: int | None = None,
    halves: Annotated[str, typer.Option(help="Those that give advice.")] = "0,1",
    skip: Annotated[str, typer.Option(help="Steps not to take, such as train.")] = "",
) -> None:
    rows = []
    for dataset in (path.absolute() for path in datasets):
        for half in map(int, halves.split(",")):
            (folder := work / f"{dataset.name}-{shots or 'all'}" / str(half)).mkdir(
                parents=True, exist_ok=True
            )
            with contextlib.chdir(folder):
                rows.append([dataset.name, half, *trial(dataset, shots, half, skip.split(","))])
    header = ["dataset", "half", "weakest", "step", "its objects", "its F1", "after", "F1 of all", "after"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    typer.run(main)
