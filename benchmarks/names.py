"""The default detector by names alone: on COCO's classes, on LVIS's others, and on photos without any."""

import json
import random
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import polars as pl
import typer

from vocal.classes import ObjectClass, tidy_name
from vocal.detector import Detector
from vocal.formats.datasets.coco_format import read_coco_format
from vocal.formats.datasets.lvis import lvis_part
from vocal.formats.datasets.own.find import read_for_scoring
from vocal.formats.datasets.sources import load_dataset
from vocal.formats.datasets.tables import Dataset, photo_of
from vocal.jobs.evaluate import evaluate_detector
from vocal.support.progress import progress

app = typer.Typer()


def names_of(dataset: Dataset) -> list[str]:
    return [entry.name for entry in dataset.vocabulary]


@app.command()
def coco(folder: Path) -> None:
    """coco-mini's validation photos, with its 80 names."""
    dataset = load_dataset("coco-mini", folder)
    figures = evaluate_detector(Detector(names_of(dataset)), dataset).figures
    print({key: value for key, value in figures.items() if key not in ("classes", "doubts")})


@app.command()
def lvis(annotations: Path, photos: Path, coco_to_synset: Path) -> None:
    """By LVIS's rules, with the names of the classes that have a box. `photos` holds val2017/."""
    dataset = read_coco_format(
        [lvis_part(annotations, photos, train=False)],
        lambda category: ObjectClass("lvis", tidy_name(category.name), "other", wordnet_id=category.synset),
    )
    in_coco = {entry["synset"] for entry in json.loads(coco_to_synset.read_text()).values()}
    shown = [dataset.vocabulary[class_id] for class_id in sorted(set(dataset.boxes["class_id"]))]
    classes = evaluate_detector(Detector([entry.name for entry in shown]), dataset).figures["classes"]
    outside = [classes[entry.name] for entry in shown if entry.wordnet_id not in in_coco]
    print(
        len(outside), "classes:", {key: fmean(c[key] for c in outside) for key in ("AP50", "AP50_all_labels")}
    )


@app.command()
def absent(wild: Path, coco_mini: Path) -> None:
    """The percent of photos that get a box though they show none of the classes."""
    sets = [read_for_scoring(path, None, None, False) for path in sorted(wild.iterdir()) if path.is_dir()]
    everyday = load_dataset("coco-mini", coco_mini)

    def scored(dataset: Dataset) -> list[dict]:
        return dataset.images.filter("scored").rows(named=True)

    def alarms(detector: Detector, rows: list[dict]) -> float:
        return 100 * fmean(bool(detector.detect(photo_of(row))) for row in progress(rows, "Detecting"))

    for dataset in sets:
        detector = Detector(names_of(dataset))
        others = [row for other in sets if other is not dataset for row in scored(other)]
        wild_share, coco_share = alarms(detector, others), alarms(detector, scored(everyday))
        print(
            f"{names_of(dataset)[0]}, ...: {wild_share:.1f} of the other sets, {coco_share:.1f} of coco-mini"
        )
    for count in (3, 10):
        shares = []
        for seed in range(5):
            ids = random.Random(seed).sample(range(len(everyday.vocabulary)), count)
            having = everyday.boxes.filter(pl.col("class_id").is_in(ids))
            without = replace(everyday, images=everyday.images.join(having, on="image_id", how="anti"))
            shares.append(alarms(Detector([names_of(everyday)[i] for i in ids]), scored(without)))
        print(f"{count} of COCO's names: {fmean(shares):.1f} of coco-mini, at worst {max(shares):.1f}")


if __name__ == "__main__":
    app()
