"""Runs an ONNX model with ONNX's own NumPy evaluator: the oracle where there is no WebNN graph."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.settings import DEFAULT_OPSET

_TENSOR = (np.ndarray, np.generic)


def trace_onnx(
    model: ir.Model, inputs: Mapping[str, Array], rounded: Callable[[Array], Array] | None = None
) -> dict[str, Array]:
    """Every value, by name. `rounded` is applied to whatever a node takes and gives."""
    from onnx.reference import ReferenceEvaluator

    with loadable(model) as stored:
        proto = onnx.load(stored) if isinstance(stored, Path) else onnx.load_from_string(stored)
    opset = model.opset_imports.get("", DEFAULT_OPSET)
    try:
        evaluator = ReferenceEvaluator(proto, new_ops=_missing_operators(opset))
        for node in evaluator.rt_nodes_ if opset < 13 else ():
            if node.op_type in ("Softmax", "LogSoftmax", "Hardmax"):
                axis = next((a.i for a in node.onnx_node.attribute if a.name == "axis"), 1)
                node.axis, node.run = 1, partial(_run_flattened, node.run, axis)
        for node in evaluator.rt_nodes_ if rounded else ():
            node.run = partial(_run_rounded, node.run, rounded)
        with np.errstate(all="ignore"):
            values: Any = evaluator.run(None, dict(inputs), intermediate=True)
    except Exception as error:  # it raises whatever NumPy does
        reason = str(error).partition("\n")[0][:200]
        raise UnsupportedError(f"ONNX's reference evaluator cannot run it: {reason}") from error
    return {name: np.asarray(x) for name, x in values.items() if isinstance(x, _TENSOR)}


def evaluate_onnx(
    model: ir.Model, inputs: Mapping[str, Array], rounded: Callable[[Array], Array] | None = None
) -> dict[str, Array]:
    values = trace_onnx(model, inputs, rounded)
    return {x.name: values[x.name] for x in model.graph.outputs if x.name in values}


def _missing_operators(opset: int) -> list[type]:
    """The evaluator has no DequantizeLinear before opset 19. Later versions only add to it."""
    from onnx.reference.ops import load_op

    name = "DequantizeLinear"
    return [type(name, (load_op("", name),), {})] if opset < 19 else []


def _run_flattened(run: Any, axis: int, x: Array, **context: object) -> tuple[Array]:
    """Before opset 13 these work on all axes from `axis` on, which the evaluator overlooks."""
    return (run(x.reshape(math.prod(x.shape[:axis]), -1), **context)[0].reshape(x.shape),)


def _run_rounded(run: Any, rounded: Any, *operands: object, **context: object) -> tuple[Any, ...]:
    def each(values: Any) -> tuple[Any, ...]:
        return tuple(rounded(x) if isinstance(x, _TENSOR) else x for x in values)

    return each(run(*each(operands), **context))
