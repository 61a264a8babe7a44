"""Quantising an export to int8 on the user's photos, and measuring what that costs."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import polars as pl

from vocal.detector import Detector
from vocal.evaluation.average_precision import Scorer
from vocal.formats.datasets.own.find import find_dataset, read_for_scoring
from vocal.formats.datasets.tables import BOXES, DETECTIONS, IMAGES
from vocal.formats.onnx_file import Size, model_input
from vocal.formats.photos import open_photo, photos_in
from vocal.jobs.evaluate import evaluate_detector
from vocal.support.draws import evenly
from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.progress import progress

_FEWEST_PHOTOS, _MOST_CALIBRATED, _MOST_SCORED = 4, 32, 100
_LEAST_WEIGHTS = 5000  # quantising the smaller layers too made the model slower
_FLOOR = 0.01


class Calibration:
    """`source` is photos or a labelled dataset. Other photos than those that calibrate measure the loss."""

    def __init__(self, source: Path) -> None:
        self._dataset = read_for_scoring(source, None, None, False) if find_dataset(source) else None
        if self._dataset and len(unscored := self._dataset.images.filter(~pl.col("scored"))):
            self._calibrated, self._scored = list(map(Path, unscored["path"])), []
        else:
            photos = [Path(str(one)) for one in photos_in(source)]
            if len(photos) < _FEWEST_PHOTOS:
                raise VocalError(
                    f"{source}: int8 needs {_FEWEST_PHOTOS} photos or more, like those to search"
                )
            self._dataset, self._calibrated, self._scored = None, photos[::2], photos[1::2]

    def quantised(self, model: Any, layout: str, size: Size) -> Any:
        onnx, tools = extra("onnx", "onnx"), extra("onnxruntime.quantization", "onnx")
        photos = progress(evenly(self._calibrated, _MOST_CALIBRATED), "Calibrating")
        inputs = (model_input(open_photo(path), layout, size) for path in photos)
        logging.disable(logging.WARNING)  # it advises on steps that are taken here
        try:
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, "model.onnx")
                onnx.save(model, path)
                # It multiplies out the weights that were stored rounded.
                tools.quant_pre_process(path, path, skip_symbolic_shape=True)
                model = onnx.load(path)
                tools.quantize_static(
                    path,
                    path,
                    SimpleNamespace(get_next=lambda: next(inputs, None)),
                    nodes_to_quantize=list(_heavy(model, "Conv")),
                    per_channel=True,
                    activation_type=tools.QuantType.QUInt8,
                )
                # A transformer's activations have outliers, which no fixed range suits.
                if products := {*_heavy(model, "MatMul"), *_heavy(model, "Gemm")}:
                    others = [node.name for node in model.graph.node if node.name not in products]
                    tools.quantize_dynamic(path, path, ["MatMul"], per_channel=True, nodes_to_exclude=others)
                return onnx.load(path)
        finally:
            logging.disable(logging.NOTSET)

    def loss(self, exact: Detector, quantised: Detector) -> str:
        if self._dataset:
            scored = self._dataset.images.filter("scored")
            dataset = replace(self._dataset, images=scored[evenly(range(len(scored)), _MOST_SCORED)])
            before, after = (evaluate_detector(one, dataset).figures["AP50"] for one in (exact, quantised))
            photos = f"{len(dataset.images)} labelled photos"
            return f"On {photos}, AP50 is {before:.1f} in float32 and {after:.1f} in int8."
        photos = f"{min(len(self._scored), _MOST_SCORED)} other photos"
        if (agreement := _agreement(exact, quantised, evenly(self._scored, _MOST_SCORED))) is None:
            return f"The detector finds nothing in {photos}, so the loss by int8 is unknown."
        return (
            f"On {photos}, int8 has an AP50 of {agreement:.1f} against the detector's own boxes, where 100 "
            "is no change. Give a labelled dataset to measure accuracy."
        )


def _heavy(model: Any, operator: str) -> Iterator[str]:
    """The layers that are worth it. Those with few outputs give boxes and scores, and stay exact."""
    shapes = {part.name: list(part.dims) for part in model.graph.initializer}
    for node in model.graph.node:
        shape = shapes.get(node.input[1]) if node.op_type == operator else None
        if shape and prod(shape) >= _LEAST_WEIGHTS and min(shape[:2]) > 16:
            yield node.name


def _agreement(exact: Detector, quantised: Detector, photos: list[Path]) -> float | None:
    ids, images, truth, found = {name: i for i, name in enumerate(exact.names)}, [], [], []
    for place, path in enumerate(progress(photos, "Comparing")):
        photo = open_photo(path)
        images.append({"image_id": place, "width": photo.width, "height": photo.height})
        for one in exact.detect(photo):
            left, top, right, bottom = one.box
            truth.append((place, ids[one.name], *one.box, (right - left) * (bottom - top), False, None))
        found += [
            (place, ids[one.name], one.score, *one.box, None) for one in quantised.detect(photo, _FLOOR)
        ]
    if not truth:
        return None
    scorer = Scorer(
        pl.DataFrame(images, IMAGES), pl.DataFrame(truth, BOXES, orient="row"), [*ids.values()], "box", 300
    )
    return float(scorer.score(pl.LazyFrame(found, DETECTIONS, orient="row"))["AP50"].mean())  # type: ignore[arg-type]
