"""Time and memory of the library at ten times the photos, classes or examples."""

import os
import resource
import tempfile
import time
from collections.abc import Callable
from itertools import count

from PIL import Image

from vocal.custom.detector import Detector
from vocal.datasets.sources import load_dataset
from vocal.datasets.tables import photo_of
from vocal.language.common_nouns import common_nouns


def main() -> None:
    rows, shades = load_dataset("sample", None).images.rows(named=True), count()

    def new_photo() -> Image.Image:
        shade = next(shades)
        photo = photo_of(rows[shade % len(rows)]).resize((640, 480))
        photo.putpixel((0, 0), (shade, 0, 0))  # so that no cache knows it
        return photo

    detector = Detector("mug", examples={"mug": new_photo()})
    detector.detect(new_photo())  # loads the networks
    jobs: dict[str, tuple[int, Callable[[int], object]]] = {
        "photos": (2, lambda n: [detector.detect(new_photo()) for _ in range(n)]),
        "classes": (16, lambda n: Detector(common_nouns()[:n])),
        "examples": (3, lambda n: Detector(examples={"mug": [new_photo() for _ in range(n)]})),
    }
    for title, (few, job) in jobs.items():
        (seconds, peak), (more_seconds, more_peak) = (measure(job, n) for n in (few, 10 * few))
        print(
            f"{10 * few} {title} against {few}: {more_seconds / seconds:.1f} times the time, "
            f"{more_peak / peak:.2f} times the process's peak memory",
            flush=True,
        )


def measure(job: Callable[[int], object], size: int) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["VOCAL_CACHE"] = empty
        started = time.perf_counter()
        job(size)
        return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    main()
