"""A bank and its networks as one ONNX file."""

import hashlib
import json
import logging
import operator
import os
import warnings
from pathlib import Path
from typing import Any

import torch

from vocal.detector import Detector
from vocal.support.errors import VocalError
from vocal.support.extras import extra
from vocal.support.files import read_bytes, remove_scratch, replacing

Size = tuple[int, int]  # (width, height)

_VERSION, _OPSET = 1, 18
_MAX_BYTES = 2**31 - 10**6  # of a protobuf message


def export_onnx(bank: Path, checkpoint: Path | None, out: Path, size: Size | None) -> Size:
    """`size` is that of the photos to come, or else the examples' is taken. It returns the one used."""
    extra("onnxscript", "onnx")
    _require_replaceable(out)
    detector, refusal = Detector(bank=bank, checkpoint=checkpoint, device="cpu"), f"{bank} cannot be exported"
    remove_scratch([out])
    with replacing(out) as scratch, scratch.open("wb") as file:
        try:
            with torch.no_grad():
                graph, size = detector.as_module(size)
                model = _traced(graph)
        except (VocalError, RuntimeError) as error:  # torch reports a network that it cannot trace at length
            raise VocalError(f"{refusal}: {str(error).strip().splitlines()[0]}") from None
        facts = {"names": detector.names, "threshold": detector.threshold, "usual_size": size}
        for key, value in (facts | {"vocal_format": _VERSION}).items():
            model.metadata_props.add(key=key, value=json.dumps(value))
        file.write(content := model.SerializeToString())
        file.write(_seal(content))
        _require_replaceable(out)  # minutes have passed
    return size


def _traced(graph: torch.nn.Module) -> Any:
    for talkative in ("torch.onnx", "onnxscript"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        traced = torch.export.export(
            graph,
            (torch.zeros(701, 907, 3, dtype=torch.uint8),),
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC},),
        )
        for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.clamp.default):
            if node.meta["val"].is_floating_point():  # the converter fails on bounds such as (0, 4.5)
                node.args = tuple(float(part) if isinstance(part, int) else part for part in node.args)
        program = torch.onnx.export(
            traced,
            input_names=["image"],
            output_names=["boxes", "scores", "labels"],
            dynamic_shapes=({0: "height", 1: "width"},),
            opset_version=_OPSET,
            custom_translation_table={operator.le: _at_most},
            optimize=False,  # its rewrites take minutes, and runtimes make their own
            verbose=False,
        )
    assert program
    optimizer = extra("onnxscript.optimizer", "onnx")
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    weights = [value.const_value for value in program.model.graph.initializers.values()]
    if sum(tensor.nbytes for tensor in weights if tensor is not None) > _MAX_BYTES:
        raise VocalError("its networks exceed the 2 GB of one ONNX file; build it with a smaller model")
    return program.model_proto


def _at_most(size: Any, bound: Any) -> Any:
    """The tracer's own bounds on sizes can exceed 64 bits, on which the converter fails."""
    return extra("onnxscript", "onnx").opset18.LessOrEqual(
        size, min(bound, 2**62) if isinstance(bound, int) else bound
    )


def _seal(content: bytes | memoryview) -> bytes:
    """One more entry of the metadata, since protobuf merges messages that follow each other."""
    onnx = extra("onnx", "onnx")
    entry = onnx.StringStringEntryProto(key="vocal_sha256", value=hashlib.sha256(content).hexdigest())
    return onnx.ModelProto(metadata_props=[entry]).SerializeToString()


def _require_replaceable(out: Path) -> None:
    """Only an export that nobody has edited since is."""
    if not os.path.lexists(out):
        return
    if out.is_dir():
        raise VocalError(f"{out} is a folder; name a file for the model")
    content, length = memoryview(read_bytes(out, 2**31) if out.is_file() else b""), len(_seal(b""))
    if content[-length:] != _seal(content[:-length]):
        raise VocalError(
            f"{out}: not a model as VOCAL exported it, so it is not replaced; move it, or choose another name"
        )
