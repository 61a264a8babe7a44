"""A detector as one ONNX file, with a JSON file beside it."""

from dataclasses import dataclass
from pathlib import Path

import torch

from vocal.detector import Detector
from vocal.formats.onnx_file import BOXES, YOLO, Size, facts_file, facts_of, require_replaceable, write_model
from vocal.jobs import onnx_trace
from vocal.jobs.onnx_int8 import Calibration
from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.files import remove_scratch, replacing, write_json


@dataclass(frozen=True)
class Export:
    size: Size | None  # of the photos that it is for; None if any will do
    loss: str = ""  # by int8


def export_onnx(
    bank: Path,
    checkpoint: Path | None,
    out: Path,
    size: Size | None,
    layout: str = BOXES,
    int8: Path | None = None,
) -> Export:
    """`size` is that of the photos to come, or else the examples'. `int8` are photos to calibrate on."""
    extra("onnxscript", "onnx")
    if (layout := layout.strip().lower()) not in (BOXES, YOLO):
        raise VocalError(f"--layout cannot be {layout!r}; it accepts {BOXES} or {YOLO}")
    require_replaceable(out)
    calibration = Calibration(int8) if int8 else None
    detector, refusal = Detector(bank=bank, checkpoint=checkpoint, device="cpu"), f"{bank} cannot be exported"
    if calibration and detector.has_bank:
        raise VocalError(f"{refusal}: int8 is for a small or nano detector, from `vocal train --size`")
    remove_scratch([out])
    with replacing(out) as scratch:
        try:
            with torch.no_grad():
                graph, size = detector.as_module(size, layout)
                model = (
                    onnx_trace.of_fixed_size(graph, size) if layout == YOLO else onnx_trace.of_any_size(graph)
                )
        except (VocalError, RuntimeError) as error:  # torch reports a network that it cannot trace at length
            raise VocalError(f"{refusal}: {str(error).strip().splitlines()[0]}") from None
        facts = facts_of(layout, size, detector.threshold, detector.thresholds)
        write_model(calibration.quantised(model, layout, size) if calibration else model, facts, scratch)
        loss = calibration.loss(detector, Detector(bank=scratch, device="cpu")) if calibration else ""
        require_replaceable(out)  # minutes have passed
    write_json(facts_file(out), facts)
    return Export(size if detector.has_bank or layout == YOLO else None, loss)
