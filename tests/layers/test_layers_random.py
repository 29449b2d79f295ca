"""Random options, layouts, types and named dimensions: ONNX Runtime against the reference."""

import os
import random

import numpy as np
import pytest

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Symbol
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.plugins.devices import open_device, target_for

ROUNDS = int(os.environ.get("NNCONV_TEST_ROUNDS", 30))
ACTIVATIONS = ["relu", "sigmoid", "tanh"]

# A case is its operands' shapes and its options. A letter in a shape is a dimension of any size.


def numbers(r, count, low, high):
    return [r.randint(low, high) for _ in range(count)]


def arranged(layout, **sizes):
    return [sizes[letter] for letter in layout]


def some(r, **operands):
    return {name: shape for name, shape in operands.items() if r.random() < 0.6}


def sliding(r):
    options = {"strides": numbers(r, 2, 1, 4), "dilations": r.choice([[1, 1], numbers(r, 2, 1, 3)])}
    return options | {"padding": numbers(r, 4, 0, r.choice([0, 1, 4]))}


def maybe_same(r):
    return {"autoPad": "same-upper"} if r.random() < 0.3 else {}


def conv2d(r):
    groups, inputs, outputs, h, w = numbers(r, 5, 1, 3)
    layout, stored = r.choice(["nchw", "nhwc"]), r.choice(["oihw", "hwio", "ohwi", "ihwo"])
    shapes = {
        "input": arranged(layout, n="n", c=groups * inputs, h="h", w="w"),
        "filter": arranged(stored, o=groups * outputs, i=inputs, h=h, w=w),
    }
    options = {"groups": groups, "inputLayout": layout, "filterLayout": stored}
    return shapes | some(r, bias=[groups * outputs]), sliding(r) | maybe_same(r) | options


def conv_transpose2d(r):
    groups, inputs, outputs, h, w = numbers(r, 5, 1, 3)
    layout, stored = r.choice(["nchw", "nhwc"]), r.choice(["iohw", "hwoi", "ohwi"])
    shapes = {
        "input": arranged(layout, n="n", c=groups * inputs, h="h", w="w"),
        "filter": arranged(stored, o=outputs, i=groups * inputs, h=h, w=w),
    }
    options = sliding(r) | {"groups": groups, "inputLayout": layout, "filterLayout": stored}
    options["outputPadding"] = [r.randrange(stride) for stride in options["strides"]]
    return shapes | some(r, bias=[groups * outputs]), options


def pool2d(r):
    layout = r.choice(["nchw", "nhwc"])
    options = sliding(r) | maybe_same(r) | {"outputShapeRounding": r.choice(["floor", "ceil"])}
    options |= {"windowDimensions": numbers(r, 2, 1, 4)}
    shape = arranged(layout, n="n", c="c", h="h", w="w")
    return {"input": shape}, {"layout": layout} | (options if r.random() < 0.9 else {})


def matmul(r):
    a, b = ([r.choice([1, dim]) for dim in "pq"[r.randint(0, 2) :]] for _ in "ab")
    return {"a": [*a, "m", "k"], "b": [*b, "k", "n"]}, {}


def gemm(r):
    flip_a, flip_b = r.random() < 0.5, r.random() < 0.5
    shapes = {"a": "km" if flip_a else "mk", "b": "nk" if flip_b else "kn"}
    c = r.choice([[], [1], "n", ["m", 1], "mn"])
    options = {"aTranspose": flip_a, "bTranspose": flip_b}
    return shapes | some(r, c=c), options | {"alpha": r.uniform(-2, 2), "beta": r.choice([0, 1, 3])}


def batch_normalization(r):
    shape = "pqrst"[: r.randint(1, 5)]
    channels = r.choice(shape)
    shapes = {"input": shape, "mean": channels, "variance": channels}
    options = {"axis": shape.index(channels), "epsilon": r.choice([1e-5, 0.5])}
    return shapes | some(r, scale=channels, bias=channels), options


def instance_normalization(r):
    layout = r.choice(["nchw", "nhwc"])
    return {"input": layout} | some(r, scale="c", bias="c"), {"layout": layout, "epsilon": 0.01}


def layer_normalization(r):
    shape = "pqrs"[: r.randint(0, 4)]
    axes = r.sample(range(len(shape)), r.randint(0, len(shape)))
    along = [shape[axis] for axis in axes]
    return {"input": shape} | some(r, scale=along, bias=along), {"axes": axes, "epsilon": 0.01}


def softmax(r):
    rank = r.randint(1, 4)
    return {"input": "pqrs"[:rank]}, {"axis": r.randrange(rank)}


def resample2d(r):
    options = {"mode": r.choice(["nearest-neighbor", "linear"]), "axes": r.sample(range(4), 2)}
    if r.random() < 0.5:
        return {"input": "nchw"}, options | {"sizes": numbers(r, 2, 1, 15)}
    return {"input": "nchw"}, options | {"scales": r.choices([0.5, 0.7, 1, 1.5, 2, 3], k=2)}


def recurrent(r, layouts, is_cell):
    gates, hidden, inputs = len(layouts[0]), r.randint(1, 3), r.randint(1, 3)
    options = {"hiddenSize": hidden, "layout": r.choice(layouts)}
    options["activations"] = r.choices(ACTIVATIONS, k=gates - 1)
    lead = []
    if not is_cell:
        options["direction"] = r.choice(["forward", "backward", "both"])
        options |= {"steps": "s", "returnSequence": r.random() < 0.5}
        lead = [2 if options["direction"] == "both" else 1]
    rows, state = [*lead, gates * hidden], [*lead, "n", hidden]
    shapes = {"input": ["n", inputs] if is_cell else ["s", "n", inputs]}
    shapes |= {"weight": [*rows, inputs], "recurrentWeight": [*rows, hidden]}
    shapes |= some(r, bias=rows, recurrentBias=rows)
    if gates == 3:
        options["resetAfter"] = r.random() < 0.5
    else:
        shapes |= some(r, peepholeWeight=[*lead, 3 * hidden])
    for kind in ["Hidden", "Cell"][: gates - 2]:
        given = {f"{kind.lower()}State" if is_cell else f"initial{kind}State": state}
        shapes |= given if is_cell else some(r, **given)
    return shapes, options


CASES = {
    "conv2d": conv2d,
    "convTranspose2d": conv_transpose2d,
    "averagePool2d": pool2d,
    "l2Pool2d": pool2d,
    "maxPool2d": pool2d,
    "matmul": matmul,
    "gemm": gemm,
    "batchNormalization": batch_normalization,
    "instanceNormalization": instance_normalization,
    "layerNormalization": layer_normalization,
    "softmax": softmax,
    "resample2d": resample2d,
    "gru": lambda r: recurrent(r, ["zrn", "rzn"], is_cell=False),
    "gruCell": lambda r: recurrent(r, ["zrn", "rzn"], is_cell=True),
    "lstm": lambda r: recurrent(r, ["iofg", "ifgo"], is_cell=False),
    "lstmCell": lambda r: recurrent(r, ["iofg", "ifgo"], is_cell=True),
}


def build(plugins, name, shapes, options, dtype, dims):
    graph = Graph(plugins.operators)
    operands = {
        key: graph.input(key, Desc(dtype, tuple(dims.get(dim, dim) for dim in shape)))
        for key, shape in shapes.items()
    }
    for i, result in enumerate(graph.add(name, [], operands | options)):
        graph.output(f"y{i}", result)
    return graph


def data_for(name, desc, rng):
    if not desc.dtype.is_floating_point():
        return rng.integers(desc.dtype.min, desc.dtype.max, desc.shape, desc.dtype.numpy())
    low = 0.1 if name == "variance" else -1
    return rng.uniform(low, 1, desc.shape).astype(desc.dtype.numpy())


@pytest.mark.parametrize("name", CASES)
def test_the_lowering_agrees_with_the_reference(plugins, name):
    device, target = open_device("cpu", plugins.backends), target_for("cpu", plugins.backends)
    compared = 0
    for seed in range(ROUNDS):
        r, rng = random.Random(f"{name}{seed}"), np.random.default_rng(seed)
        shapes, options = CASES[name](r)
        types = plugins.operators[name].operands[0].types
        dtype = r.choice([data_type("float32"), r.choice(types)])
        sizes = {letter: r.randint(1, 14 if letter in "hw" else 4) for letter in "chkmnpqrstw"}
        named = {k: Symbol.named(k) if r.random() < 0.7 else size for k, size in sizes.items()}
        try:
            pinned = build(plugins, name, shapes, options, dtype, sizes)
        except InputError:
            continue  # The window is larger than the image.
        inputs = {key: data_for(key, x.desc, rng) for key, x in pinned.inputs.items()}
        expected = evaluate(pinned, inputs)
        for dims in (sizes, named):
            case = f"seed {seed}: {dtype} {shapes} {options} {dims} {sizes}"
            graph = build(plugins, name, shapes, options, dtype, dims)
            try:
                model = convert_graph(graph, target, Settings(optimize=False)).model
            except InputError as error:
                assert dims is named and "--shape" in str(error), case
                continue
            with loadable(model) as loaded:
                got = device.load(loaded).run(inputs)
            for key, value in evaluate(graph, inputs).items():
                np.testing.assert_array_equal(value, expected[key], case)
                assert_close(got[key], value, options.get("mode") == "linear", case)
            compared += 1
    assert compared > ROUNDS


def assert_close(got, expected, is_rounded, case):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), case
    if expected.dtype.kind == "f":
        slack = 1e-4 if expected.dtype == np.float32 else 1e-2
        np.testing.assert_allclose(got, expected, slack, slack, err_msg=case)
    else:
        assert np.abs(got.astype(object) - expected.astype(object)).max() <= is_rounded, case
