"""`vocal detect` on videos: its counts on filmed clips, its speed and its memory."""

import json
import resource
import tempfile
import time
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import typer
from PIL import Image

from vocal.detector import Detector
from vocal.formats.detections import Detection
from vocal.formats.video import Frame, video_writer
from vocal.jobs.resume_file import resume_file
from vocal.jobs.search import Search
from vocal.jobs.video import VideoOptions, detect_video
from vocal.support.outputs import OutputFolder
from vocal.tracking.regions import Line
from vocal.tracking.tracks import Tracks

_RATE, _WINDOW = 15, 0.6
app = typer.Typer()


@app.command()
def counts(clips: Path, out: Path, every: int = 1, only: str = "") -> None:
    """By name, at default settings. `clips` has a folder a clip, with clip.mp4 and truth.json."""
    out.mkdir(parents=True, exist_ok=True)
    for path in sorted(clips.glob(f"{only or '*'}/truth.json")):
        truth, name = json.loads(path.read_text()), path.parent.name
        search, options = (
            Search(Detector(truth["class"])),
            VideoOptions(every, [Line(tuple(map(tuple, truth["line"])))]),
        )
        with resume_file(out) as done:
            result = detect_video(
                search,
                name,
                path.with_name("clip.mp4"),
                options,
                "parquet",
                OutputFolder(out, "detect"),
                done,
            )
        ways = Counter(one.direction for one in result.counting.crossings)
        crossings = (f"{way} {ways[way]} of {count}" for way, count in truth["crossings"].items())
        print(f"{name}: {result.tracks.counts.total()} of {truth['objects']} objects; {', '.join(crossings)}")


@app.command()
def speed(clip: Path, bank: Path, runs: int = 4) -> None:
    """Decoded, searched, tracked, drawn and stored. The first run loads the networks, and is not timed."""
    search, options = Search(Detector(bank=bank)), VideoOptions(1, [Line.parsed("0.5,0,0.5,1")])
    for run in range(runs):
        with tempfile.TemporaryDirectory() as folder, resume_file(root := Path(folder)) as done:
            wall, cpu = time.perf_counter(), time.process_time()
            frames = detect_video(
                search, "clip", clip, options, "parquet", OutputFolder(root, "detect"), done
            ).frames
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if run:
            print(f"{frames / wall:.1f} frames a second, and {1000 * cpu / frames:.1f} CPU ms a frame")


@app.command()
def crowd(objects: int = 1000, frames: int = 60, missed: float = 0.0) -> None:
    """The tracker alone, on made-up boxes that drift over 1920 x 1080, of which a share is `missed`."""
    draws, picture = np.random.default_rng(0), Image.effect_noise((1920, 1080), 40).convert("RGB")
    places = np.array([(25 + 46 * (i % 40), 20 + 41 * (i // 40)) for i in range(objects)], float)
    corners = [places + number + draws.normal(0, 0.5, places.shape) for number in range(frames)]
    found = [[Detection("box", 0.8, (x, y, x + 24, y + 24)) for x, y in one.tolist()] for one in corners]
    found = [[box for box in one if draws.random() >= missed] for one in found]
    for _ in range(2):  # the first imports libraries
        tracks, started = Tracks(25, 0.25), time.process_time()
        deque(tracks.follow((Frame(i, i / 25, picture), one) for i, one in enumerate(found)), 0)
    seconds = (time.process_time() - started) / frames
    print(f"{tracks.counts.total()} of {objects} objects, in {1000 * seconds:.1f} CPU ms a frame")


def write_pan(path: Path, photo: Image.Image, frames: int) -> None:
    width = round(_WINDOW * photo.width)
    with video_writer(path, _RATE) as writer:
        for number in range(frames):
            left = round((photo.width - width) * number / (frames - 1))
            writer.write(photo.crop((left, 0, left + width, photo.height)), number / _RATE)


class _Grid:
    """In place of the networks, so that a long video takes minutes: 20 boxes a frame."""

    names, threshold, batch_size = ("box",), 0.25, 1

    def fingerprint(self, masks: object) -> str:
        return "grid"

    def detect_many(self, photos: list[Image.Image], *_: object, **__: object) -> list[list[Detection]]:
        grid = [Detection("box", 0.5, (30.0 * i, 15.0 * i, 30.0 * i + 25, 15.0 * i + 25)) for i in range(20)]
        return [grid for _ in photos]


def _cost(frames: int) -> tuple[float, float]:
    detector: Any = _Grid()
    with tempfile.TemporaryDirectory() as folder, resume_file(Path(folder)) as done:
        write_pan(
            clip := Path(folder, "clip.mp4"),
            Image.effect_mandelbrot((1067, 360), (-2, -1, 1, 1), 50).convert("RGB"),
            frames,
        )
        started = time.process_time()
        detect_video(
            Search(detector),
            clip.name,
            clip,
            VideoOptions(),
            "parquet",
            OutputFolder(Path(folder), "detect"),
            done,
        )
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10, (
        time.process_time() - started
    ) / frames


@app.command()
def memory() -> None:
    """Each length in a new process, at 640 x 360."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for frames in (300, 1500, 6000):
            peak, seconds = pool.submit(_cost, frames).result()
            print(f"{frames} frames: peak {peak:.0f} MB, {1000 * seconds:.0f} CPU ms a frame")


if __name__ == "__main__":
    app()
