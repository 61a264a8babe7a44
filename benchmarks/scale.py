"""Time and memory of `data`, `align` and `evaluate` on generated inputs of LVIS's size."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl
import typer

from stages import artifacts
from vocal.project.profiles import apply_profile

_PROJECT = Path(__file__).parents[1]


def measure(stage: str) -> None:
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", f"stages.{stage}"], env=os.environ | {"PYTHONPATH": str(_PROJECT)}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{stage} failed")
    print(f"{stage}: {time.monotonic() - started:.0f} s, {usage.ru_maxrss / 2**20:.1f} GB", flush=True)


def write_dataset() -> None:
    from benchmarks import generated_lvis

    generated_lvis.write_dataset(Path("datasets"))


def write_model_outputs(wordings: int) -> None:
    from benchmarks import generated_lvis
    from vocal.bank.aggregator import Aggregator
    from vocal.classes import load_vocabulary
    from vocal.detectors.runs import RUNS, DetectionStore

    generated_lvis.embeddings(load_vocabulary(artifacts.VOCABULARY)).save(artifacts.EMBEDDINGS)
    Aggregator("generated", generated_lvis.WIDTH, 4, 0.5).save(artifacts.AGGREGATOR)
    store, runs = DetectionStore(artifacts.DETECTIONS), [("lvis", "text", "names", "names", True)]
    for index, part in enumerate(generated_lvis.detections(pl.read_parquet(artifacts.SCORED_BOXES))):
        store.write_part(f"{index:05d}", {"names": part})
    for wording in (f"set{number:02d}" for number in range(1, wordings + 1)):
        (artifacts.DETECTIONS / wording).symlink_to("names")
        runs.append(("lvis", "text", wording, wording, False))
    store.write_runs(pl.DataFrame(runs, schema=RUNS, orient="row"))


def main(synonym_sets: int = 5) -> None:
    """`evaluate` scores one classifier: boxes and masks under the names, and boxes under each synonym set."""
    # Inputs are made in another process, because a child's peak memory starts at its parent's.
    maker = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), maker:
        shutil.copytree(_PROJECT / "profiles", "profiles")
        Path("synonyms.txt").touch()
        apply_profile(
            Path(), "lvis", ["data.root=datasets", "data.transfer=[]", "data.synonyms=synonyms.txt"]
        )
        maker.submit(write_dataset).result()
        measure("data")
        measure("synonyms")
        maker.submit(write_model_outputs, synonym_sets).result()
        measure("align")
        measure("evaluate")


if __name__ == "__main__":
    typer.run(main)
