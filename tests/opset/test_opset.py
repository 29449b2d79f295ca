"""--opset: the same results from an older opset, or a message that names what it lacks."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from nnconv.converter.emit.saving import serialize
from nnconv.converter.errors import InputError, UnsupportedError
from nnconv.converter.frontends.onnx_model import prepare
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.source import Reading
from nnconv.plugins.devices import open_device, target_for

X = np.random.default_rng(0).uniform(-4, 4, (2, 4, 5, 7)).astype(np.float32)


def source(body, opset=21, constants="", result="float[a,b,c,d]"):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]>'
        f"main (float[n,4,5,7] x) => ({result} y) <{constants}> {{ {body} }}"
    )


@pytest.fixture
def convert(plugins):
    def convert(proto, opset):
        model = prepare(ir.from_proto(proto), Reading(plugins.extensions))
        settings = Settings(opset=opset, optimize=False)
        return convert_graph(model, target_for("cpu", plugins.backends), settings).model

    return convert


@pytest.fixture
def check(plugins, convert):
    def check(proto, opset):
        device = open_device("cpu", plugins.backends)
        expected = device.load(proto.SerializeToString()).run({"x": X})["y"]
        model = convert(proto, opset)
        assert model.opset_imports[""] == opset
        assert model.ir_version == onnx.helper.OP_SET_ID_VERSION_MAP["ai.onnx", opset]
        got = device.load(serialize(model)).run({"x": X})["y"]
        np.testing.assert_allclose(got, expected, 1e-5, 1e-5, strict=True)
        return [node.op_type for node in model.graph]

    return check


@pytest.mark.parametrize("opset", [13, 17, 20])
@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("y = HardSwish(x)", ""),
        ("y = Mish(x)", ""),
        ("y = Gelu(x)", ""),
        ('y = Gelu<approximate="tanh">(x)', ""),
        ("y = LayerNormalization(x, s, s)", "float[7] s = {1, 2, 3, 4, 5, 6, 7}"),
        ("z, m, y = LayerNormalization(x, s)", "float[7] s = {1, 2, 3, 4, 5, 6, 7}"),
        ("y = Trilu<upper=0>(x)", ""),
        ("y = ReduceMean(x, axes)", "int64[2] axes = {1, -1}"),
        ("y = AveragePool<kernel_shape=[2,2], dilations=[2,3], pads=[1,0,0,1]>(x)", ""),
        ("y = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(x)", ""),
        ("y = LpPool<kernel_shape=[2,2], dilations=[2,3]>(x)", ""),
        ("p, q, y = Split<axis=3, num_outputs=3>(x)", ""),
        ("p, y = Split<axis=1, num_outputs=2>(x)", ""),
        ("y = Pad(x, p, , axes)", "int64[2] p = {1, 2}, int64[1] axes = {-2}"),
        ("y = Resize<axes=[3,2]>(x, , s)", "float[2] s = {2, 3}"),
        ("y = Resize<axes=[3,2]>(x, , , s)", "int64[2] s = {14, 5}"),
        ("s = Shape(x) y = Reshape<allowzero=1>(x, s)", ""),
        (
            "e = Slice(x, zero, zero) y = Reshape<allowzero=1>(e, s)",
            "int64[1] zero = {0}, int64[4] s = {3, 0, 2, 0}",
        ),
        ("s = Shape<start=1>(x) y = Expand(x, s)", ""),
        ("q = Cast<to=3>(x) s = Add(q, q) r = Relu(s) y = CastLike(r, x)", ""),
        (
            "w = DequantizeLinear<axis=0, block_size=4>(q, s) y = Mul(x, w)",
            "int4[7] q = {248, 16, 50, 7}, float[2] s = {0.5, 2}",
        ),
        (
            "h = Cast<to=10>(x) s = Cast<to=10>(f) q = QuantizeLinear(h, s, z)"
            "d = DequantizeLinear(q, s, z) y = Cast<to=1>(d)",
            "float f = {0.25}, int8 z = {3}",
        ),
        (
            "y = If(c) <then_branch = a () => (float[a,b,c,d] p) { p = Gelu(x) },"
            "else_branch = b () => (float[a,b,c,d] q) { q = ReduceMax(x) }>",
            "bool c = {1}",
        ),
    ],
)
def test_an_older_opset_gives_the_same_results(check, body, constants, opset):
    check(source(body, constants=constants), opset)


def test_what_the_opset_has_is_kept(check):
    assert check(source("h = HardSwish(x) y = Gelu(h)"), 20) == ["HardSwish", "Gelu"]


@pytest.mark.parametrize(("own", "opset"), [(11, 13), (11, 21), (17, 14), (13, 22), (22, 18)])
def test_an_onnx_source_moves_either_way(check, own, opset):
    proto = source("p = Add(x, w) y = Softmax<axis=1>(p)", own)
    weights = np.random.default_rng(1).random((40, 1, 4, 5, 7), np.float32)
    proto.graph.node.insert(0, onnx.helper.make_node("Gather", ["big", "i"], ["w"]))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "big"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(3), "i"))
    check(proto, opset)


def test_everything_that_cannot_be_expressed_is_named(convert):
    proto = source(
        '[wrapped] p = Pad<mode="wrap">(x, pads) [smooth] y = Resize<antialias=1>(p, , s)',
        constants="int64[8] pads = {0,0,0,1,0,0,0,1}, float[4] s = {1, 1, 0.5, 0.5}",
    )
    with pytest.raises(UnsupportedError) as raised:
        convert(proto, 17)
    assert '"wrapped": opset 17 has no Pad with mode=wrap' in str(raised.value)
    assert '"smooth": opset 17 has no Resize with antialias=1' in str(raised.value)


def test_a_type_that_the_opset_lacks_is_named(convert):
    with pytest.raises(UnsupportedError, match="opset 20 has no Cast for int4"):
        convert(source("y = Cast<to=22>(x)", result="int4[a,b,c,d]"), 20)


@pytest.mark.parametrize("opset", [0, 12, 1000])
def test_an_opset_out_of_range_is_refused(convert, opset):
    with pytest.raises(InputError, match="use 13 to"):
        convert(source("y = Relu(x)"), opset)
