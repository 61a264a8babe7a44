"""What loader processes take off the vision classifier's training, at `lvis`'s 64 classes a step.

`python -m benchmarks.loaders PHOTOS [LOADERS]`. Every class is that one folder of photos. The network is a
stand-in that costs nothing, as on a GPU, so what is timed is decoding, augmenting and CLIP's preprocessing.
"""

import random
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import open_clip
import torch

from vocal.bank.episodes import Episode, Loaders, draw_episode
from vocal.bank.folder_instances import FolderInstances
from vocal.encoders.crops import CropEncoder
from vocal.encoders.towers import Towers
from vocal.params import VisionParams

_CLASSES, _ROUNDS = 64, 2


def open_source(root: Path) -> FolderInstances:
    prepare = open_clip.image_transform(224, is_train=False)
    towers = Towers(
        lambda texts: torch.ones(len(texts), 3),
        lambda pictures: torch.stack([prepare(picture)[:, 0, 0] for picture in pictures]),
    )
    return FolderInstances(root, CropEncoder(towers, "stand-in", torch.float32, ""), [])


def timed(episodes: Iterator[Episode], unmeasured: int) -> tuple[float, float]:
    """Seconds a step after the start: on the clock, and of the training process's CPU."""
    for _ in range(unmeasured):
        next(episodes)
    clock, cpu = time.monotonic(), time.process_time()
    steps = sum(1 for _ in episodes)
    return (time.monotonic() - clock) / steps, (time.process_time() - cpu) / steps


def main(photos: str, loaders: str = "2") -> None:
    count, params, classes = int(loaders), VisionParams(classes_per_step=_CLASSES), range(_CLASSES)
    with tempfile.TemporaryDirectory() as folder:
        for number in classes:
            Path(folder, f"n{number:08d}").symlink_to(Path(photos).absolute())
        source, seed = open_source(Path(folder)), 0  # the same episode each time, so that steps cost alike
        alone = timed((draw_episode(source, classes, params, random.Random(seed)) for _ in range(_ROUNDS)), 0)
        ahead = Loaders(partial(open_source, Path(folder)), count)
        helped = timed(ahead.episodes(classes, params, [seed] * count * (1 + _ROUNDS)), count)
    for title, (clock, cpu) in (("alone", alone), (f"with {count} loaders", helped)):
        print(f"{title}: {clock:.2f} s a step, and {cpu:.3f} s of the training process's CPU")
    print(f"{alone[0] / helped[0]:.1f} times as fast")


if __name__ == "__main__":
    main(*sys.argv[1:])
