"""Builds a small ONNX model twice, optimises one copy, and runs both on ONNX Runtime."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir
import onnxruntime

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.lowering import empty_model
from nnconv.converter.emit.saving import serialize
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.policy import FAST_MATH, STRICT
from nnconv.converter.pipeline import context_for, passes_for, run_passes
from nnconv.converter.settings import Settings
from nnconv.converter.target import Target
from nnconv.plugins.backends.ort.forms.choices import ORT_CPU, ORT_FAST_FORMS

PLAIN = Target("plain", fast_forms=ORT_FAST_FORMS)
BLOCKED = Target("blocked", forms=ORT_CPU, fast_forms=ORT_FAST_FORMS)
AWKWARD = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0], np.float32)
NCHW, NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
_NAMED_SIZES = {"N": 2, "H": 10, "W": 12}


def weights(*shape, seed=0):
    rng = np.random.default_rng([seed, *shape])
    return (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def conv(op, x, outputs=None, size=1, groups=1, bias=True, **attributes):
    inputs = x.shape[1]
    outputs = outputs or inputs
    filter = weights(outputs, inputs // groups, size, size, seed=len(op.graph))
    return op.Conv(x, filter, weights(outputs) if bias else None, group=groups, **attributes)


def build(function, *shapes, opset=21, dtype=ir.DataType.FLOAT):
    op = Emitter(empty_model(opset))
    op.model.ir_version = max(op.model.ir_version, 4)
    for index, shape in enumerate(shapes):
        value = ir.Value(name=f"x{index}", shape=ir.Shape(shape), type=ir.TensorType(dtype))
        op.graph.inputs.append(value)
    results = function(op, *op.graph.inputs)
    for index, value in enumerate([results] if isinstance(results, ir.Value) else results):
        value.name = f"y{index}"
        op.graph.outputs.append(value)
    return op


@dataclass
class Optimized:
    graph: ir.Graph
    context: Context
    changes: Counter

    @property
    def operators(self):
        return [node.op_type for node in self.graph]

    def count(self, op_type):
        return self.operators.count(op_type)


def optimize(op, target=PLAIN, strict=False, tuned=None):
    context, changes = context_for(op, target, STRICT if strict else FAST_MATH, tuned), Counter()
    for name, count in run_passes(
        passes_for(replace(target, fitting=()), Settings()), context
    ).changes:
        changes[name] += count
    return Optimized(op.graph, context, changes)


def session(model, optimized=False, path=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if path:
        options.optimized_model_filepath = str(path)
    return onnxruntime.InferenceSession(serialize(model), options)


def feeds(graph, awkward=False):
    rng, found = np.random.default_rng(1), {}
    for x in graph.inputs:
        shape = [size if isinstance(size, int) else _NAMED_SIZES[size.value] for size in x.shape]
        data = found[x.name] = np.array(3 * rng.standard_normal(shape), x.dtype.numpy())
        if awkward:
            data.flat[rng.integers(data.size, size=len(AWKWARD))] = AWKWARD
    return found


def check(
    function, *shapes, target=PLAIN, strict=False, tuned=None, exact=False, awkward=False, **options
):
    """Optimise the model, and require the same interface and results as before."""
    op = build(function, *shapes, **options)
    interface = [(x.name, x.dtype, x.shape) for x in (*op.graph.inputs, *op.graph.outputs)]
    inputs = feeds(op.graph, awkward)
    before = session(op.model).run(None, inputs)
    result = optimize(op, target, strict, tuned)
    assert [(x.name, x.dtype) for x in (*op.graph.inputs, *op.graph.outputs)] == [
        entry[:2] for entry in interface
    ]
    assert [x.shape for x in op.graph.inputs] == [entry[2] for entry in interface[: len(inputs)]]
    # The runtime's own fusions lose NaN, with or without our passes.
    after = session(op.model, optimized=not (awkward or exact)).run(None, inputs)
    for expected, got in zip(before, after, strict=True):
        if exact or expected.dtype.kind != "f":
            np.testing.assert_array_equal(got, expected, strict=True)
            assert (np.signbit(got) == np.signbit(expected))[expected == 0].all()
        else:
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-2)
            rounding = max(2e-5, 4 * np.finfo(expected.dtype).eps)
            np.testing.assert_allclose(got, expected, 0, rounding * largest, strict=True)
    return result
