"""Detections and time a photo beside a checkout of a release, with that release's banks and with new ones."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import torch
import typer
from torchvision.ops import box_iou

from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.report.markdown import markdown_table

_ROOT, _EXAMPLE_PHOTOS, _SAME_IOU = Path(__file__).parents[1], 3, 0.9
# It runs in either checkout, so it has only what the release's manual shows.
_PROGRAM = """
import json, os, sys, tempfile, time, vocal
results = []
for job in json.load(sys.stdin):
    os.environ["VOCAL_CACHE"] = tempfile.mkdtemp(dir=os.path.dirname(job["bank"]))
    if not os.path.exists(job["bank"]):
        vocal.Detector(job["names"], examples=job["examples"] or None).save(job["bank"])
    detector, seconds, found = vocal.Detector(bank=job["bank"]), [], []
    for photo in job["photos"]:
        started = time.perf_counter()
        found += [[photo, one.name, one.score, *one.box] for one in detector.detect(photo)]
        seconds.append(time.perf_counter() - started)
    results.append({"seconds": seconds[1:], "found": found})  # the first loads the networks
print(json.dumps(results))
"""


def run_in(checkout: Path, program: str, given: Any) -> Any:
    """From an empty cache. The program reads and prints JSON."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(checkout.absolute()), "VOCAL_CACHE": cache}
        command, text = [sys.executable, "-c", program], json.dumps(given).encode()
        return json.loads(subprocess.check_output(command, input=text, cwd=checkout, env=environment))


def jobs_of(path: Path, photos: int, scratch: Path) -> dict[str, dict[str, Any]]:
    """By names, and with up to five boxes a class from the first training photos."""
    dataset = read_for_scoring(path.absolute(), None, None, needs_training=True)
    classes, first = classes_of(dataset, None, 0)[0], dataset.images.filter("train")["path"][:_EXAMPLE_PHOTOS]
    shown = {c.name: [[one.photo, one.box] for one in c.examples if one.photo in first][:5] for c in classes}
    common = {"names": list(shown), "photos": dataset.images.filter("scored")["path"][:photos].to_list()}
    return {
        f"{path.name}, {title}": common | {"examples": examples, "bank": f"{scratch}/{path.name}-{title}.pt"}
        for title, examples in (("names", {}), ("boxes", {name: own for name, own in shown.items() if own}))
    }


def differences(theirs: list[list[Any]], ours: list[list[Any]]) -> list[str]:
    """How many boxes only one of them has, and the most that the others' scores and corners differ by."""
    old, new = (torch.tensor([row[2:] for row in rows]).view(-1, 5) for rows in (theirs, ours))
    alike = torch.tensor([one[:2] == other[:2] for one in theirs for other in ours]).view(len(old), len(new))
    rows, columns = torch.nonzero(alike * box_iou(old[:, 1:], new[:, 1:]) > _SAME_IOU).T
    apart = (old[rows] - new[columns]).abs().numpy()
    alone = len(old) + len(new) - len(rows.unique()) - len(columns.unique())
    return [str(alone), *(f"{part.max(initial=0):.3f}" for part in (apart[:, 0], apart[:, 1:]))]


def main(
    release: Path,
    folder: Annotated[Path, typer.Argument(help="It holds one dataset a folder.")],
    photos: Annotated[int, typer.Option(help="Of each dataset.")] = 4,
) -> None:
    rows = []
    for path in sorted(path for path in folder.iterdir() if path.is_dir()):
        with tempfile.TemporaryDirectory() as scratch:
            titles, jobs = zip(*jobs_of(path, photos, Path(scratch)).items(), strict=True)
            theirs = run_in(release, _PROGRAM, jobs)
            *ours, anew = run_in(_ROOT, _PROGRAM, [*jobs, jobs[-1] | {"bank": f"{scratch}/new.pt"}])
        for title, old, same, new in zip(titles, theirs, ours, (None, anew), strict=True):
            usual = median(old["seconds"])
            ratios = [f"{median(one['seconds']) / usual:.2f}" if one else "" for one in (same, new)]
            rows.append(
                [
                    title,
                    str(len(old["found"])),
                    *differences(old["found"], same["found"]),
                    f"{usual:.2f}",
                    *ratios,
                ]
            )
    header = [
        "",
        "boxes",
        "unmatched",
        "scores apart",
        "pixels apart",
        "its seconds",
        "times that",
        "with a new bank",
    ]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    typer.run(main)
