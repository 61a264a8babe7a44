"""Detections and time a photo beside a checkout of a release, with that release's banks and with new ones."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import numpy as np
import typer

from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.report.markdown import markdown_table

_ROOT, _EXAMPLE_PHOTOS = Path(__file__).parents[1], 3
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
        found += [[one.name, one.score, *one.box] for one in detector.detect(photo)]
        seconds.append(time.perf_counter() - started)
    results.append({"seconds": seconds, "found": found})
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
    """The largest in a score and in a corner, if both have the same labels in the same order."""
    if [row[0] for row in theirs] != [row[0] for row in ours]:
        return [f"other labels, on {len(ours)} boxes"] * 2
    apart = np.abs(np.subtract(*(np.reshape([row[1:] for row in rows], (-1, 5)) for rows in (theirs, ours))))
    return [f"{part.max(initial=0):.0e}" for part in (apart[:, 0], apart[:, 1:])]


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
    header = ["", "boxes", "scores apart", "pixels apart", "its seconds", "times that", "with a new bank"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    typer.run(main)
