"""Time and memory of the library at ten times the photos, classes or examples."""

import resource
from collections.abc import Callable
from itertools import cycle

from PIL import Image

from benchmarks.uncached import seconds as timed
from benchmarks.uncached import unseen_photo
from vocal.detector import Detector
from vocal.formats.datasets.sources import load_dataset
from vocal.language.common_nouns import common_nouns


def main() -> None:
    rows = cycle(load_dataset("sample", None).images.rows(named=True))

    def new_photo() -> Image.Image:
        return unseen_photo(next(rows))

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
    return timed(lambda: job(size)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    main()
