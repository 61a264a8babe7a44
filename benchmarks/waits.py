"""What users wait for, beside a checkout of a release. Each job has a new process and an empty cache."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer
from PIL import Image

from benchmarks.beside_release import run_in
from benchmarks.speed_release import many_names
from vocal.formats.datasets.examples import classes_of
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.report.markdown import markdown_table

_ROOT, _HUGE = Path(__file__).parents[1], (12_000, 9_000)
# It runs in either checkout, so it has only what the release's manual shows.
_PROGRAM = """
import json, os, resource, statistics, sys, time, vocal
def timed(work, *given):
    started = time.process_time()
    return work(*given), time.process_time() - started
job = json.load(sys.stdin)
os.environ["VOCAL_CACHE"], bank = job["cache"], job["cache"] + "/bank.pt"
if os.path.exists(bank):
    detector, build = vocal.Detector(bank=bank), 0
    detector.detect(job["first"][0])
else:
    vocal.Detector("thing", examples={"thing": [job["first"]]})  # loads the networks
    detector, build = timed(lambda: vocal.Detector(job["names"], examples=job["examples"] or None))
    detector.save(bank)
each = statistics.median(timed(detector.detect, photo)[1] for photo in job["photos"])
print(json.dumps([build, each, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))
"""


def _figures(checkout: Path, job: dict[str, Any]) -> list[float]:
    """A second process finds the features on the disk, and has nothing in memory."""
    with tempfile.TemporaryDirectory() as cache:
        (build, new, peak), again = (run_in(checkout, _PROGRAM, job | {"cache": cache}) for _ in range(2))
    return [build, new, again[1], peak]


def _job(folder: Path, shots: int, photos: int) -> dict[str, Any]:
    dataset = read_for_scoring(folder.absolute(), None, None, needs_training=True)
    examples = {
        c.name: [[one.photo, one.box] for one in c.examples] for c in classes_of(dataset, shots, 0)[0]
    }
    paths = dataset.images.filter("scored")["path"].to_list()
    first = [paths[-1], [50, 50, 250, 250]]
    return {"names": list(examples), "examples": examples, "photos": paths[:photos], "first": first}


def jobs(wild: Path, scratch: Path) -> dict[str, dict[str, Any]]:
    seven = _job(wild / "aquarium", 5, 5)
    eighty = _job(wild.parent / "coco-mini", 10_000, 5)
    # Each class's largest box, since tiles would hide what the classes cost.
    largest = {
        name: [max(own, key=lambda one: (one[1][2] - one[1][0]) * (one[1][3] - one[1][1]))]
        for name, own in eighty["examples"].items()
    }
    Image.open(seven["photos"][0]).resize(_HUGE).save(huge := scratch / "huge.jpg")
    return {
        "seven classes": seven,
        "80 classes": eighty | {"examples": largest},
        "768 small boxes": _job(wild / "oil-palms", 768, 2),
        "tiles": _job(wild / "bolts-washers", 2, 2),
        "1,000 names": seven | {"names": many_names(1000), "examples": {}},
        "12,000 px": seven | {"names": ["fish"], "examples": {}, "photos": [str(huge)]},
    }


def main(
    release: Path,
    wild: Annotated[
        Path, typer.Argument(help="It holds aquarium, oil-palms and bolts-washers; coco-mini is beside it.")
    ],
    only: list[str] | None = None,
) -> None:
    """CPU seconds, and in brackets as a share of the release's."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for title, job in jobs(wild, Path(scratch)).items():
            if not only or title in only:
                pairs = zip(*(_figures(one, job) for one in (_ROOT, release)), strict=True)
                rows.append([title, *(f"{ours:.2f} ({ours / theirs:.2f})" for ours, theirs in pairs)])
    print(markdown_table(["", "build", "a new photo", "a cached photo", "GB"], rows))


if __name__ == "__main__":
    typer.run(main)
