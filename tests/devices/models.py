"""Small ONNX models written as text, and what they compute before and after fitting."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

from nnconv.converter.emit.saving import serialize
from nnconv.converter.errors import MissingDeviceError
from nnconv.converter.passes.fitting.driver import fit
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.target import Target
from nnconv.plugins.devices import open_device


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    return onnx.shape_inference.infer_shapes(onnx.parser.parse_model(f"{header} main {text}"))


def one_node(op_type, *operands, outputs=1, **attributes):
    """Arrays become inputs, and anything else a constant. Returns the model and its inputs."""
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(operands)]
    given = {name: x for name, x in zip(names, operands, strict=True) if name}
    inputs = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    results = [f"y{i}" for i in range(outputs)]
    constants = {name: x for name, x in given.items() if name not in inputs}
    node = onnx.helper.make_node(op_type, names, results, name="node", **attributes)
    return model_of([node], inputs, constants, results), inputs


def model_of(nodes, inputs, constants, results):
    graph = onnx.helper.make_graph(
        nodes,
        "main",
        [
            onnx.helper.make_tensor_value_info(name, ir.DataType.from_numpy(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(np.array(x), name) for name, x in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 21)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def fitted(model, target):
    """The checked model for a target, or for a target that has only this profile."""
    if not isinstance(target, Target):
        target = Target("test:device", [fit(target)])
    conversion = convert_graph(ir.from_proto(model), target, Settings(optimize=False))
    return onnx.load_from_string(serialize(conversion.model))


def operators(model):
    return [node.op_type for node in model.graph.node]


def reference(model, inputs):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, inputs)


def run(device, model, inputs):
    return list(device.load(model.SerializeToString()).run(inputs).values())


def assert_same(got, expected, tolerance=0.0):
    for a, b in zip(got, expected, strict=True):
        if tolerance and b.dtype.kind == "f":
            np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


def noise(*shape, dtype=np.float32):
    """Floats near 1, or integers from the whole range of their type."""
    random = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def edges(dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.max // 2, info.max // 2 + 1, info.max - 1, info.max]
    return np.array(values + [-1, -7, info.min + 1, info.min] * (info.min < 0), dtype)


def opened(name, plugins):
    try:
        return open_device(name, plugins.backends, threads=1)
    except MissingDeviceError as error:
        pytest.skip(error.cause)
