"""What the layers refuse, how they carry named dimensions, and where ONNX means otherwise."""

import numpy as np
import pytest

from nnconv.converter.emit.lowering import lower
from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dims, shape_text
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate
from nnconv.plugins.devices import open_device

IMAGE = {"input": [1, 3, 5, 5]}
CONV = IMAGE | {"filter": [2, 3, 3, 3]}
DECONV = IMAGE | {"filter": [3, 2, 3, 3]}
GRU = {"input": [2, 1, 4], "weight": [1, 9, 4], "recurrentWeight": [1, 9, 3]}
LSTM = {"input": ["steps", "n", 4], "weight": [1, 12, 4], "recurrentWeight": [1, 12, 3]}
SIZED = {"steps": 2, "hiddenSize": 3}
ANY_IMAGE = {"input": ["n", 3, "h", "w"]}


@pytest.fixture
def build(plugins):
    def build(name, shapes, options):
        graph = Graph(plugins.operators)
        operands = {
            key: graph.input(key, x if isinstance(x, Desc) else Desc(FLOAT32, tuple(Dims.parse(x))))
            for key, x in shapes.items()
        }
        for i, result in enumerate(graph.add(name, [], operands | options)):
            graph.output(f"y{i}", result)
        return graph

    return build


@pytest.fixture
def both(plugins, build):
    """The first result, once the reference and ONNX Runtime agree on it."""

    def both(name, options, **arrays):
        arrays = {key: np.array(x, np.float32) for key, x in arrays.items()}
        graph = build(name, {key: x.shape for key, x in arrays.items()}, options)
        with loadable(lower(graph, 21).model) as model:
            got = open_device("cpu", plugins.backends).load(model).run(arrays)["y0"]
        np.testing.assert_allclose(got, evaluate(graph, arrays)["y0"], rtol=1e-6)
        return got

    return both


@pytest.mark.parametrize(
    ("name", "shapes", "options", "message"),
    [
        ("conv2d", IMAGE | {"filter": [2, 2, 3, 4]}, {}, 'set "filterLayout": "hwio"'),
        ("conv2d", IMAGE | {"filter": [2, 1, 1, 1]}, {"groups": 3}, "do not divide into 3 groups"),
        ("conv2d", CONV | {"bias": [3]}, {}, r"its shape must be \[2\]"),
        ("conv2d", CONV | {"bias": Desc(FLOAT16, (2,))}, {}, "bias is float16"),
        ("conv2d", CONV, {"dilations": [3, 1]}, "spans 7, but the padded input's height is 5"),
        ("conv2d", CONV, {"strides": [0, 1]}, "strides"),
        ("conv2d", CONV, {"padding": [1, 1]}, "padding"),
        ("convTranspose2d", DECONV, {"outputPadding": [0, 1]}, "not below the width's stride"),
        ("convTranspose2d", DECONV, {"strides": [2, 2], "outputSizes": [13, 11]}, "11 to 12"),
        ("maxPool2d", IMAGE, {"windowDimensions": [6, 1]}, "spans 6"),
        ("l2Pool2d", IMAGE, {"windowDimensions": [2, 2], "outputSizes": [4, 3]}, "must be 4"),
        ("averagePool2d", ANY_IMAGE, {"padding": [1, 1, 1, 1]}, "--shape h=N"),
        ("matmul", {"a": [2, 3], "b": [4, 2]}, {}, "a has 3 columns, but b has 4 rows"),
        ("matmul", {"a": [3], "b": [3, 2]}, {}, "rank"),
        ("gemm", {"a": [2, 3], "b": [3, 4], "c": [3]}, {}, "does not broadcast"),
        ("batchNormalization", IMAGE | {"mean": [3], "variance": [3]}, {"axis": 4}, "axis 4"),
        ("instanceNormalization", IMAGE | {"scale": [3]}, {"layout": "nhwc"}, r"be \[5\]"),
        ("layerNormalization", IMAGE | {"scale": [3, 5]}, {"axes": [2, 1]}, r"be \[5, 3\]"),
        ("layerNormalization", IMAGE, {"axes": [1, 1]}, "twice"),
        ("softmax", IMAGE, {}, '"axis" is missing'),
        ("resample2d", IMAGE, {"scales": [0.1, 1]}, "below 1"),
        ("resample2d", IMAGE, {"sizes": [2, 2, 2]}, "two axes"),
        ("gru", GRU, SIZED | {"steps": 3}, "steps is 3"),
        ("gru", GRU, SIZED | {"direction": "both"}, r"weight .* must be \[2, 9, 4\]"),
        ("gru", GRU, SIZED | {"activations": ["relu"]}, "activations"),
        ("lstm", LSTM | {"peepholeWeight": [1, 12]}, SIZED, r"must be \[1, 9\]"),
    ],
)
def test_a_bad_use_is_refused_with_its_cause(build, name, shapes, options, message):
    with pytest.raises(InputError, match=message):
        build(name, shapes, options)


@pytest.mark.parametrize(
    ("name", "shapes", "options", "shape", "nodes"),
    [
        ("conv2d", CONV | ANY_IMAGE, {}, "[n, 2, h - 2, w - 2]", ["Conv"]),
        (
            "conv2d",
            CONV | ANY_IMAGE,
            {"autoPad": "same-upper", "strides": [2, 1]},
            "[n, 2, (h + 1)//2, w]",
            ["Conv"],
        ),
        ("averagePool2d", ANY_IMAGE, {}, "[n, 3, 1, 1]", ["GlobalAveragePool"]),
        ("resample2d", ANY_IMAGE, {"scales": [2, 3]}, "[n, 3, 2*h, 3*w]", ["Resize"]),
        ("layerNormalization", {"input": ["n", 8]}, {}, "[n, 8]", ["LayerNormalization"]),
        ("lstm", LSTM, SIZED | {"steps": "steps"}, "[1, n, 3]", ["LSTM"]),
    ],
)
def test_named_dimensions_keep_the_native_operator(build, name, shapes, options, shape, nodes):
    graph = build(name, shapes, options)
    assert shape_text(graph.outputs["y0"].shape) == shape
    assert [node.op_type for node in lower(graph, 21).graph] == nodes


@pytest.mark.parametrize(
    ("name", "expected"),
    [("averagePool2d", [-3, -4.5, 0]), ("maxPool2d", [-3, -4, 0]), ("l2Pool2d", [3, 41**0.5, 0])],
)
def test_rounding_up_keeps_a_window_that_starts_in_the_padding(both, name, expected):
    options = {"windowDimensions": [1, 2], "strides": [1, 2], "padding": [0, 0, 1, 1]}
    got = both(name, options | {"roundingType": "ceil"}, input=[[[[-3, -4, -5]]]])
    np.testing.assert_allclose(got.ravel(), expected, rtol=1e-6)


def test_nearest_breaks_every_tie_downwards(both):
    for old in range(2, 60, 4):
        for new in (3, 7, 9, 11):
            got = both("resample2d", {"sizes": [1, new]}, input=[[[range(old)]]])
            assert got[0, 0, 0, new // 2] == old // 2 - 1


def test_a_scale_means_the_decimal_that_was_written(build):
    graph = build("resample2d", {"input": [1, 1, 10, 3]}, {"scales": [0.7, 1 / 3]})
    assert graph.outputs["y0"].shape == (1, 1, 7, 1)


def test_the_output_gate_peeps_at_the_old_cell_state(both):
    # The forget gate is 3, so the cell goes from 2 to 6; the output gate is 2 * 1, not 6 * 1.
    got = both(
        "lstmCell",
        {"hiddenSize": 1, "activations": ["relu"] * 3},
        input=[[1]],
        weight=[[0], [0], [3], [0]],
        recurrentWeight=np.zeros((4, 1)),
        hiddenState=[[0]],
        cellState=[[2]],
        peepholeWeight=[0, 1, 0],
    )
    assert got == 12
