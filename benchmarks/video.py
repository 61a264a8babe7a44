"""`vocal detect` on videos: its counts and its memory. The clips are stand-ins, panned over still photos."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import polars as pl
import typer
from PIL import Image

from vocal.detector import Detector
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import photo_of
from vocal.formats.detections import Detection
from vocal.formats.video import video_writer
from vocal.jobs.resume_file import resume_file
from vocal.jobs.search import Search
from vocal.jobs.video import detect_video
from vocal.support.outputs import OutputFolder

_RATE, _FRAMES, _WINDOW = 15, 40, 0.6
app = typer.Typer()


def write_pan(path: Path, photo: Image.Image, frames: int) -> None:
    width = round(_WINDOW * photo.width)
    with video_writer(path, _RATE) as writer:
        for number in range(frames):
            left = round((photo.width - width) * number / (frames - 1))
            writer.write(photo.crop((left, 0, left + width, photo.height)), number / _RATE)


@app.command()
def counts(coco_mini: Path, out: Path, clips: int = 4, seed: int = 0) -> None:
    """On wide photos with 3 to 8 objects, none small, by the names of the photo's classes."""
    dataset, folder = load_dataset("coco-mini", coco_mini), OutputFolder(out, "detect")
    suitable = dataset.boxes.filter(
        pl.len().over("image_id").is_between(3, 8), pl.min("area").over("image_id") > 32**2
    )
    images = dataset.images.filter("scored", pl.col("width") > pl.col("height")).join(
        suitable, on="image_id", how="semi", maintain_order="left"
    )
    out.mkdir(parents=True, exist_ok=True)
    for image in images.sample(clips, seed=seed).rows(named=True):
        labels = [dataset.vocabulary[i].name for i in suitable.filter(image_id=image["image_id"])["class_id"]]
        detector, clip = Detector(sorted(set(labels))), out / f"{image['source_id']}.mp4"
        if not clip.exists():
            write_pan(clip, photo_of(image), _FRAMES)
        print(
            clip.name,
            "labelled",
            sorted(labels),
            "in the still photo",
            detector.detect(photo_of(image)).counts(),
        )
        for every in (5, 1):
            with resume_file(out) as done:
                result = detect_video(Search(detector), clip.name, clip, every, "parquet", folder, done)
            print(f"  --every {every}: {dict(result.objects)}")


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
            Search(detector), clip.name, clip, 1, "parquet", OutputFolder(Path(folder), "detect"), done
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
