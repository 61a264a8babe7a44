"""From a module to an ONNX graph."""

import logging
import operator
import warnings
from typing import Any

import torch

from vocal.formats.onnx_file import MAX_BYTES
from vocal.support.errors import VocalError
from vocal.support.extras import extra

_OPSET, _FIXED_OPSET = 18, 20  # OpenCV crashes on a GELU that is spelt out, as it is before 20


def of_any_size(graph: torch.nn.Module) -> Any:
    blank = torch.zeros(701, 907, 3, dtype=torch.uint8)
    return _traced(graph, blank, "image", ["boxes", "scores", "labels"], {0: "height", 1: "width"})


def of_fixed_size(graph: torch.nn.Module, size: tuple[int, int]) -> Any:
    # OpenCV takes any product with a `HardSigmoid` for a `HardSwish`. A ReLU between them changes no value.
    for name, module in list(graph.named_modules()):
        if name.endswith(".se.gate"):
            graph.set_submodule(name, torch.nn.Sequential(module, torch.nn.ReLU()))
    return _traced(graph, torch.zeros(1, 3, size[1], size[0]), "images", ["output0"], {})


def _traced(
    graph: torch.nn.Module, blank: torch.Tensor, name: str, outputs: list[str], axes: dict[int, str]
) -> Any:
    for talkative in ("torch.onnx", "onnxscript"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        free = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
        traced = torch.export.export(graph, (blank,), dynamic_shapes=(free,))
        for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.clamp.default):
            if node.meta["val"].is_floating_point():  # the converter fails on bounds such as (0, 4.5)
                node.args = tuple(float(part) if isinstance(part, int) else part for part in node.args)
        if not axes:  # OpenCV 4 takes a vector for a column, and so adds an axis at the wrong place
            for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.unsqueeze.default):
                node.target, node.args = (
                    torch.ops.aten.reshape.default,
                    (node.args[0], node.meta["val"].shape),
                )
        program = torch.onnx.export(
            traced,
            input_names=[name],
            output_names=outputs,
            dynamic_shapes=(axes,) if axes else None,
            opset_version=_OPSET if axes else _FIXED_OPSET,
            custom_translation_table={operator.le: _at_most},
            optimize=not axes,  # with free sizes its rewrites take minutes, and those runtimes make their own
            verbose=False,
        )
    assert program
    optimizer = extra("onnxscript.optimizer", "onnx")
    # OpenCV 4 cannot resize a constant, so a fixed graph folds all but the casts of its rounded weights.
    optimizer.fold_constants(
        program.model, should_fold=lambda node: (not axes and node.op_type != "Cast") or None
    )
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    weights = [value.const_value for value in program.model.graph.initializers.values()]
    if sum(tensor.nbytes for tensor in weights if tensor is not None) > MAX_BYTES - 10**6:
        raise VocalError("its networks exceed the 2 GB of one ONNX file; build it with a smaller model")
    return program.model_proto


def _at_most(size: Any, bound: Any) -> Any:
    """The tracer's own bounds on sizes can exceed 64 bits, on which the converter fails."""
    return extra("onnxscript", "onnx").opset18.LessOrEqual(
        size, min(bound, 2**62) if isinstance(bound, int) else bound
    )
