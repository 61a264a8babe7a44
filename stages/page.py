"""Write the report as one HTML page."""

from typing import Any

import polars as pl

from stages import artifacts
from vocal.classes import load_vocabulary
from vocal.detectors.kinds import kind_for, trained_classifier
from vocal.detectors.runs import DetectionStore
from vocal.evaluation.examples import without_example_matches
from vocal.language.synonyms import NAMES
from vocal.project.params_file import load_params
from vocal.report.gallery import choose_cases
from vocal.report.intervals import verdict
from vocal.report.page import render_page
from vocal.report.summary import basis
from vocal.support.errors import exit_on_error
from vocal.support.files import read_json, write_text

_GALLERY_PHOTOS = 500


def main() -> None:
    params = load_params()
    classifier, dataset = trained_classifier(params), params.data.dataset
    images, examples = pl.read_parquet(artifacts.IMAGES), pl.read_parquet(artifacts.EXAMPLES)
    searched = images.filter("scored", dataset=dataset).head(_GALLERY_PHOTOS)
    wanted, store = (
        pl.col("image_id").is_in(searched["image_id"].implode()),
        DetectionStore(artifacts.DETECTIONS),
    )
    folder = store.runs().filter(dataset=dataset, classifier=classifier, wording=NAMES)["folder"].item()
    detections = without_example_matches(store.scan(folder).filter(wanted), examples.filter(wanted)).collect()
    truth = pl.scan_parquet(artifacts.SCORED_BOXES).filter(wanted).collect()
    metrics = read_json(artifacts.METRICS, dict[str, Any])
    page = render_page(
        [verdict(metrics["alignment"], dataset), basis(images, dataset), kind_for(params).setting(params)],
        {name: metrics[name] for name in (dataset, *params.data.transfer)},
        read_json(artifacts.BY_CLASS, dict[str, Any]),
        classifier,
        load_vocabulary(artifacts.VOCABULARY),
        read_json(artifacts.ALIGNMENT, dict[str, Any])["input_weights"],
        images,
        examples,
        choose_cases(detections, truth, searched),
    )
    write_text(artifacts.PAGE, page)
    print(f"Open {artifacts.PAGE}")


if __name__ == "__main__":
    exit_on_error(main)
