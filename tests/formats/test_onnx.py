import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import nnconv
from nnconv import InputError, Settings
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.graph.weights import StoredTensor
from nnconv.converter.source import Reading
from tests.core.graphs import run
from tests.formats.samples import floats

NET = """(float[N, 2] x) => (float[N, 2] y) {
    w = Constant<value = float[2] {10, 20}>()
    [adder] t = Add(x, w)
    y = Neg(t)
}"""
X = floats([1, 2])


def model(graph=NET, opset=17, ir_version=8, functions=""):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{header} net {graph} {functions}")


@pytest.fixture
def convert(tmp_path, write):
    def convert(proto, **settings):
        source = write("in/net.onnx", proto.SerializeToString())
        return nnconv.convert(source, tmp_path / "out", settings=Settings(**settings))[0].path

    return convert


def interface(path):
    graph = onnx.load(path).graph
    dims = lambda x: [d.dim_param or d.dim_value for d in x.type.tensor_type.shape.dim]  # noqa: E731
    return {x.name: dims(x) for x in (*graph.input, *graph.output)}


def test_a_model_keeps_its_opset_and_names(convert):
    path = convert(model(opset=11))
    assert onnx.load(path).opset_import[0].version == 11
    assert interface(path) == {"x": ["N", 2], "y": ["N", 2]}
    np.testing.assert_array_equal(run(path, x=X)["y"], [[-11, -22]])


def test_passes_get_shapes_and_initializers(write, plugins):
    path = write("net.onnx", model().SerializeToString())
    graph = read_sources(path, Reading(plugins.extensions))[0].build().graph
    assert [node.op_type for node in graph] == ["Add", "Neg"]
    assert (list(graph.initializers), graph[0].outputs[0].shape) == (["w"], ["N", 2])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"shapes": {"N": (3,)}}, {"x": [3, 2], "y": [3, 2]}),
        ({"shapes": {"x": (3, 2)}}, {"x": [3, 2], "y": [3, 2]}),
        ({"outputs": ["adder"]}, {"x": ["N", 2], "t": ["N", 2]}),
        ({"inputs": ["t"], "shapes": {"t": (5, 2)}}, {"t": [5, 2], "y": [5, 2]}),
    ],
)
def test_settings_pin_and_cut(convert, settings, expected):
    assert interface(convert(model(), **settings)) == expected


# As exporters write it. At opset 11, ONNX's inference loses the rank at the Reshape.
HEADS = """(float[N, 6] x) => (float[N, 2, 3] y) {
    size = Shape(x)
    first = Constant<value = int64[1] {0}>()
    rest = Constant<value = int64[2] {2, -1}>()
    batch = Gather(size, first)
    wanted = Concat<axis = 0>(batch, rest)
    heads = Reshape(x, wanted)
    t = Neg(heads)
    y = Add(t, t)
}"""


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"outputs": ["t"]}, {"x": ["N", 6], "t": ["N", 2, 3]}),
        ({"outputs": ["t"], "shapes": {"N": 4}}, {"x": [4, 6], "t": [4, 2, 3]}),
        ({"inputs": ["t"]}, {"t": ["N", 2, 3], "y": ["N", 2, 3]}),
        ({"inputs": ["t"], "shapes": {"x": (4, 6)}}, {"t": [4, 2, 3], "y": [4, 2, 3]}),
        ({"inputs": ["rest"], "outputs": ["wanted"]}, {"rest": [2], "x": ["N", 6], "wanted": [3]}),
    ],
)
def test_a_cut_follows_computed_shapes(convert, settings, expected):
    assert interface(convert(model(HEADS, opset=11), **settings)) == expected


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize("name", ["x", "size", "rest", "batch", "wanted", "heads", "t"])
def test_any_tensor_can_end_a_model(tmp_path, write, name, device):
    proto, x = model(HEADS, opset=11), np.arange(24, dtype=np.float32).reshape(4, 6)
    source = write("net.onnx", proto.SerializeToString())
    settings = Settings(outputs=[name], shapes={"N": 4})
    (cut,) = nnconv.convert(source, tmp_path / "out", device=device, settings=settings)
    proto.graph.output.add(name=name)
    feed = {"x": x} if "x" in interface(cut.path) else {}
    np.testing.assert_array_equal(run(cut.path, **feed)[name], run(proto, x=x)[name])


@pytest.mark.parametrize(("side", "other"), [("outputs", "x"), ("inputs", "y")])
def test_a_cut_may_follow_an_operator_of_onnx_runtime(convert, side, other):
    proto = model("""(float[N, 2] x) => (float[N, 2] y) {
        g = com.microsoft.Gelu(x)
        t = Neg(g)
        y = Abs(t)
    }""")
    proto.opset_import.add(domain="com.microsoft", version=1)
    assert interface(convert(proto, **{side: ["t"]})) == {"t": ["N", 2], other: ["N", 2]}


def test_layer_normalization_before_its_opset(convert):
    graph = """(float[N, 3] x) => (float[N, 3] y) <float[3] w = {1, 2, 3}, float[3] b = {4, 5, 6}>
    { t = LayerNormalization<epsilon = 0.5>(x, w, b) y = Neg(t) }"""
    proto, x = model(graph, opset=11), floats([1, 2, 7])
    np.testing.assert_allclose(run(convert(proto), x=x)["y"], run(proto, x=x)["y"], rtol=1e-6)
    assert interface(convert(proto, outputs=["t"]))["t"] == ["N", 3]


def test_an_output_needs_no_declared_rank(convert):
    proto = model(HEADS.replace("float[N, 2, 3] y", "float[] y"), opset=11)
    assert interface(convert(proto))["y"] == ["N", 2, 3]


def test_shape_gives_an_input_its_rank(convert):
    proto = model("(float[] x) => (float[] y) { y = Transpose(x) }")
    assert interface(convert(proto, shapes={"x": (2, 3)})) == {"x": [2, 3], "y": [3, 2]}


def test_open_dimensions_are_not_taken_to_be_equal(convert):
    proto = model("(float[?, ?] x) => (float[?, ?] y) { y = Transpose(x) }")
    for dim in proto.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    assert interface(convert(proto, shapes={"x": (2, 3)})) == {"x": [2, 3], "y": [3, 2]}


def test_stale_sizes_do_not_fix_a_dynamic_batch(convert):
    graph = """(float[N, 2] x) => (float[1, 2] y, int64[2] size) <float[1, 2] t> {
        t = Relu(x)
        size = Shape(t)
        y = Reshape(t, size)
    }"""
    path = convert(model(graph))
    assert interface(path)["y"][0] != 1
    assert run(path, x=np.ones((3, 2), np.float32))["size"].tolist() == [3, 2]


def test_declared_outputs_fill_what_inference_cannot_tell(convert):
    graph = "(float[N, 6] x, int64[2] size) => (float[N, 6] y) { y = Reshape(x, size) }"
    assert interface(convert(model(graph)))["y"] == ["N", 6]
    assert interface(convert(model(graph), shapes={"N": (4,)}))["y"] == [4, 6]


def test_what_runtimes_tolerate_is_put_right(convert):
    functions = '<domain: "local", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }'
    graph = """(float[1, 2] x) => (float[7, 7] y) {
        [same] y = Neg(t)
        [same] t = local.Twice(x)
    }"""
    path = convert(model(graph, ir_version=onnx.IR_VERSION, functions=functions))
    assert interface(path)["y"] == [1, 2]
    np.testing.assert_array_equal(run(path, x=X)["y"], [[-2, -4]])


def test_old_models_list_their_constants_as_inputs(convert):
    graph = "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 1}> { y = Add(x, w) }"
    assert [*interface(convert(model(graph, opset=7, ir_version=3)))] == ["x", "y"]


@pytest.mark.parametrize(
    ("graph", "settings", "message"),
    [
        ("(float[2] x) => (float[2] y) { y = Neg(t) t = Neg(y) }", {}, "cycle"),
        ("(float[2] x) => (float[2] y) { t = Neg(x) }", {}, 'nothing computes the output "y"'),
        ("(float[2] x) => (float[2] y) { y = Neg(z) }", {}, "not valid ONNX"),
        ("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", {}, "not valid ONNX"),
        ("(float[] x) => (float[] y) { y = Neg(x) }", {}, "--shape x="),
        ("(float[1000000, 1000000] x) => (float[] y) { y = Neg(x) }", {}, "past the limit"),
        (NET, {"outputs": ["addr"]}, 'did you mean "adder"'),
        (NET, {"shapes": {"x": (1, 3)}}, "does not fit"),
    ],
)
def test_bad_models_are_refused(convert, graph, settings, message):
    with pytest.raises(InputError, match=message):
        convert(model(graph), **settings)


def with_external_weights(location, size=5000):
    proto = model(f"(float[{size}] x) => (float[{size}] y) {{ y = Add(x, w) }}")
    tensor = proto.graph.initializer.add(name="w", dims=[size], data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(location))
    return proto


def test_external_data_is_streamed_and_listed(tmp_path, write, plugins):
    weights = np.arange(5000, dtype=np.float32)
    data = write("in/w.bin", weights.tobytes())
    source = write("in/net.onnx", with_external_weights("w.bin").SerializeToString())
    reading = Reading(plugins.extensions)
    built = read_sources(source, reading)[0].build()
    assert isinstance(built.graph.initializers["w"].const_value, StoredTensor)
    assert list(reading.files) == [source, data]
    (converted,) = nnconv.convert(source, tmp_path / "out", external_above=0)
    np.testing.assert_array_equal(run(converted.path, x=weights)["y"], 2 * weights)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("in_attribute", [False, True])
def test_external_data_stays_in_the_folder(write, convert, absolute, in_attribute):
    outside = write("other.bin", bytes(20000))
    proto = with_external_weights(outside if absolute else "../other.bin")
    if in_attribute:
        value = proto.graph.initializer.pop()
        proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=value))
    with pytest.raises(InputError, match="outside the model's folder"):
        convert(proto)


@pytest.fixture
def folder(write):
    return write("net/model.onnx", model().SerializeToString()).parent


@pytest.mark.parametrize(("last", "status"), [(-22, "pass"), (-22.1, "fail")])
@pytest.mark.parametrize("named", ["", "model.onnx"])
def test_archives_beside_a_model(folder, statuses, named, last, status):
    np.savez(folder / "inputs.npz", x=X.astype(">f4"))
    np.savez_compressed(folder / "expected.npz", y=floats([-11, last]))
    assert statuses(folder / named) == {"net": status}


@pytest.mark.parametrize(("name", "arrays"), [("outputs.npz", {"y": X}), ("expected.npz", {})])
def test_an_archive_is_never_passed_over(folder, results, name, arrays):
    np.savez(folder / "inputs.npz", x=X)
    np.savez(folder / name, **arrays)
    assert f'"{name}" gives no expected outputs' in results(folder)["net"].message


def test_an_input_with_no_shape_takes_that_of_its_data(folder, write, statuses):
    write("net/model.onnx", model(NET.replace("[N, 2]", "[]")).SerializeToString())
    np.savez(folder / "inputs.npz", x=X)
    np.savez(folder / "expected.npz", y=floats([-11, -22]))
    assert statuses(folder) == {"net": "pass"}


def test_archives_are_never_unpickled(folder, results):
    np.savez(folder / "inputs.npz", x=np.array([{}], object))
    assert "inputs.npz: it is not a .npz archive of numbers" in results(folder)["net"].message


def test_each_data_set_is_a_case(folder, write, statuses):
    for number, last in ((0, -22), (2, -22.01), (10, -23)):
        for name, array in (("input_0", X), ("output_0", floats([-11, last]))):
            content = numpy_helper.from_array(array).SerializeToString()
            write(f"net/test_data_set_{number}/{name}.pb", content)
    names = [f"net test_data_set_{number}" for number in (0, 2, 10)]
    assert [*statuses(folder).items()] == list(zip(names, ["pass", "pass", "fail"], strict=True))
    write("net/data.json", '{"rtol": 1e-5}')
    assert [*statuses(folder).values()] == ["pass", "fail", "fail"]
    write("net/test_data_set_0/input_0.pb", b"\xff")
    assert statuses(folder)[names[0]] == "error"


@pytest.mark.parametrize("opset", [None, 21])
@pytest.mark.parametrize(
    ("declared", "last", "expected"),
    [
        ("N, S", "y = Slice(t, one, end, one)", [[-2]]),
        ("N, S", "y = Tile(t, twice)", [[-1, -2, -1, -2]]),
        ("1, 2", "y = Slice(t, n, end, one)", [[-2]]),
    ],
)
def test_a_loosely_declared_output_keeps_its_nodes(convert, declared, last, expected, opset):
    source = f"""(float[{declared}] x, int64[1] n) => (float[{declared}] y)
        <int64[1] one = {{1}}, int64[1] end = {{9}}, int64[2] twice = {{1, 2}}>
        {{ t = Neg(x) {last} }}"""
    path = convert(model(source), opset=opset)
    np.testing.assert_array_equal(run(path, x=X, n=np.array([1]))["y"], expected)


def test_the_default_of_an_input_decides_no_shape(convert):
    source = """(float[1, 2] x, int64[2] to = {1, 2}) => (float[A, B] y) {
        t = Reshape(x, to)
        y = Neg(t)
    }"""
    path = convert(model(source))
    np.testing.assert_array_equal(run(path, x=X, to=np.array([2, 1]))["y"], [[-1], [-2]])


@pytest.mark.parametrize("channels", [16, 18])
def test_a_loop_may_follow_a_convolution(convert, channels):
    state = f"float[1, {channels}, 8, 8]"
    proto = model(f"""(float[1, 16, 8, 8] x, bool c) => ({state} y) {{
        t = Conv(x, w)
        y = Loop(, c, t) <body = body (int64 i, bool a, {state} u) => (bool b, {state} v) {{
            b = Not(a)
            v = Neg(u)
        }}>
    }}""")
    weights = np.ones((channels, 16, 1, 1), np.float32)
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    y = run(convert(proto), x=np.ones((1, 16, 8, 8), np.float32), c=np.array(True))["y"]
    np.testing.assert_array_equal(y, np.full((1, channels, 8, 8), -16))


def test_data_takes_the_place_of_a_default(write, statuses):
    source = "(float[1, 2] x, float[2] k = {1, 1}) => (float[1, 2] y) { y = Mul(x, k) }"
    folder = write("net/model.onnx", model(source).SerializeToString()).parent
    np.savez(folder / "inputs.npz", x=X, k=np.float32([2, 2]))
    np.savez(folder / "expected.npz", y=2 * X)
    assert statuses(folder) == {"net": "pass"}


@pytest.mark.parametrize("last", ["", ", 1"])
def test_a_signal_may_lack_its_last_dimension(convert, last):
    source = f"""(float[N, 8{last}] x) => (float[N, 2, 3, 2] y) <int64 four = {{4}}> {{
        signal = Neg(x)
        y = STFT<onesided = 1>(signal, four, , four)
    }}"""
    x = np.arange(8, dtype=np.float32)[None] ** 2
    spectrum = np.fft.rfft(-x.reshape(1, 2, 4))
    y = run(convert(model(source)), x=x[..., None] if last else x)["y"]
    np.testing.assert_allclose(y, np.stack([spectrum.real, spectrum.imag], -1), atol=1e-4)


@pytest.mark.parametrize("opset", [11, 13, 19])
def test_the_reference_dequantizes_at_any_opset(write, statuses, opset):
    source = """(uint8[2, 3] x) => (float[2, 3] y) <float scale = {0.5}, uint8 zero = {3}> {
        y = DequantizeLinear(x, scale, zero)
    }"""
    path = write("net.onnx", model(source, opset, ir_version=9).SerializeToString())
    assert statuses(path) == {"net": "pass"}


@pytest.mark.parametrize(("opset", "operands"), [(17, "x, , scales"), (10, "x, scales")])
def test_a_size_that_onnx_miscounts_decides_nothing(convert, write, opset, operands):
    source = model(
        f"""(float[1, 1, 10, 10] x) => (float[A, B, C, D] y)
        <float[4] scales = {{1, 1, 0.7, 0.7}}, int64[1] zero = {{0}}, int64[1] six = {{6}},
         int64[1] two = {{2}}> {{
            t = Resize({operands})  u = Neg(t)  head = Slice(u, zero, six, two)  y = Abs(head)
        }}""",
        opset,
    )
    x = np.arange(100, dtype=np.float32).reshape(1, 1, 10, 10)
    expected = run(write("source.onnx", source.SerializeToString()), x=x)
    np.testing.assert_array_equal(run(convert(source), x=x)["y"], expected["y"], strict=True)


@pytest.mark.parametrize(("size", "is_folded"), [(9, True), (10, False)])
def test_a_window_that_starts_in_padding_is_not_counted(convert, size, is_folded):
    source = f"""(float[1, 1, {size}] x) => (int64[3] y) {{
        t = MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(x)
        y = Shape(t)
    }}"""
    operators = [node.op_type for node in onnx.load(convert(model(source))).graph.node]
    assert ("Shape" not in operators) == is_folded
