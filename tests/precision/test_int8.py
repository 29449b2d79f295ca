"""`--precision int8`, judged by plain ONNX Runtime on samples that nnconv never saw."""

import json
from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import nnconv
from nnconv.converter.errors import CheckFailed, InputError, UnsupportedError
from nnconv.converter.quantization import forms
from nnconv.converter.quantization.layers import find_layers
from nnconv.validators.precision.int8.calibration import calibrate
from tests.devices.models import opened


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def weights(seed, *shape, axes=(0,)):
    return normal(seed, *shape) / np.float32(np.prod([shape[i] for i in axes]) ** 0.5)


def kernels(seed, *shape):
    return weights(seed, *shape, axes=(1, 2, 3))


def model_of(text, opset=21, **constants):
    header = f'<ir_version: 10, opset_import: ["": {opset}]> '
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
    return model


def residual_block(opset=21):
    model = model_of(
        """g (float[1,8,12,12] x) => (float[1,10] y) {
            [first] a = Conv <pads = [1,1,1,1]> (x, w1, b1)
            r = Relu(a)
            [second] b = Conv <pads = [1,1,1,1], group = 16> (r, w2)
            [third] c = Conv(b, w3, b3)
            s = Add(c, r)
            t = Relu(s)
            p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (t)
            [fourth] d = Conv(p, w3)
            m = GlobalAveragePool(d)
            f = Flatten(m)
            [head] y = Gemm <transB = 1> (f, w4, b4)
        }""",
        opset,
        w1=kernels(1, 16, 8, 3, 3),
        b1=normal(2, 16),
        w2=kernels(3, 16, 1, 3, 3),
        w3=kernels(4, 16, 16, 1, 1),
        b3=normal(5, 16),
        w4=normal(6, 10, 16),
        b4=normal(7, 10),
    )
    return model, lambda seed: {"x": normal(seed, 1, 8, 12, 12)}


def outlying_channel():
    """One channel is a thousand times the others, and its weights a thousandth."""
    gains = np.where(np.arange(32) == 3, 1000, 1).astype(np.float32)
    model = model_of(
        """g (float[1,n,32] x) => (float[1,n,32] y) {
            [smooth] a = MatMul(x, w1)
            r = Tanh(a)
            [easy] y = MatMul(r, w2)
        }""",
        w1=weights(1, 32, 32) / gains[:, None],
        w2=weights(2, 32, 32),
    )
    return model, lambda seed: {"x": normal(seed, 1, 4 + seed % 5, 32) * gains}


def cancelling_layer():
    """The output is the small difference of a layer's two halves, which rounding swamps."""
    half = weights(2, 32, 16)
    model = model_of(
        """g (float[4,32] x) => (float[4,16] y) {
            [before] a = MatMul(x, w1)
            [fragile] b = MatMul(a, w2)
            c, d = Split <axis = 1, num_outputs = 2> (b)
            e = Sub(c, d)
            [after] y = MatMul(e, w3)
        }""",
        w1=weights(1, 32, 32),
        w2=np.hstack([half, half + weights(3, 32, 16) / 300]),
        w3=weights(4, 16, 16),
    )
    return model, lambda seed: {"x": normal(seed, 4, 32)}


def language_model():
    """Its table has rows of very different sizes, and is also its last layer's weights."""
    table = normal(1, 1024, 64) * np.where(np.arange(1024) < 1000, 1, 200)[:, None].astype("f4")
    model = model_of(
        """g (int64[1,8] ids) => (float[1,8,1024] y) {
            e = Gather(table, ids)
            q = MatMul(e, wq)
            k = MatMul(e, wk)
            kb = Add(bias, k)
            h = Add(q, kb)
            t = Transpose(table)
            y = MatMul(h, t)
        }""",
        table=table,
        wq=weights(2, 64, 64),
        wk=weights(3, 64, 64),
        bias=normal(4, 64),
    )
    return model, lambda seed: {"ids": np.random.default_rng(seed).integers(1000, size=(1, 8))}


def padded():
    """Its padding holds values far larger than any real one."""
    model = model_of(
        """g (float[1,8,32] x, int64[1,8] mask) => (float[1,8,32] y) {
            a = MatMul(x, w1)
            r = Relu(a)
            y = MatMul(r, w2)
        }""",
        w1=weights(1, 32, 32),
        w2=weights(2, 32, 32),
    )

    def sample(seed):
        mask = (np.arange(8) < 4 + seed % 4).astype(np.int64)[None]
        x = normal(seed, 1, 8, 32) * np.where(mask, 1, 1000)[..., None].astype(np.float32)
        return {"x": x, "mask": mask}

    return model, sample


def save_samples(folder, samples):
    folder.mkdir()
    for number, sample in enumerate(samples):
        np.savez(folder / f"{number:02}.npz", **sample)
    return folder


@pytest.fixture
def stored(tmp_path):
    """Writes model.onnx and the folder `data`, and gives them as `convert`'s arguments."""

    def store(model, sample, count=16):
        onnx.save(model, tmp_path / "model.onnx")
        data = save_samples(tmp_path / "data", map(sample, range(count)))
        return {"sources": tmp_path / "model.onnx", "output": tmp_path / "out.onnx", "data": data}

    return store


def quantized(arguments, **options):
    (converted,) = nnconv.convert(**arguments, precision="int8", **options)
    return onnx.load(converted.path), "\n".join(converted.notes)


def outputs(model, samples, optimize=True):
    options = ort.SessionOptions()
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options)
    results = [(session.run(None, x)[0], x.get("mask")) for x in samples]
    return np.concatenate([(y if mask is None else y[mask != 0]).ravel() for y, mask in results])


def snr(source, model, sample, optimize=True):
    unseen = [*map(sample, range(100, 116))]
    true, got = outputs(source, unseen), outputs(model, unseen, optimize)
    return 10 * np.log10((true**2).sum() / ((true - got) ** 2).sum())


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


@pytest.mark.parametrize("opset", [10, 21])
def test_convolutions_become_integer_kernels_that_cannot_saturate(stored, tmp_path, opset):
    source, sample = residual_block(opset)
    model, notes = quantized(stored(source, sample))
    assert snr(source, model, sample) > 25
    assert "5 of 5 layers are in int8 (4 static, 1 dynamic)" in notes
    assert "on 8 samples that calibration did not use" in notes
    assert ("the opset rises from 10 to 13" in notes) == (opset == 10)
    levels = [numpy_helper.to_array(x) for x in model.graph.initializer if len(x.dims) > 1]
    assert {(x.dtype.name, np.abs(x).max()) for x in levels} == {("int8", 64)}
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    ort.InferenceSession(model.SerializeToString(), options)
    fused = operators(onnx.load(tmp_path / "fused.onnx"))
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["QuantizeLinear"]) == (4, 1, 1)


def test_weights_that_are_listed_as_inputs_become_constants(stored):
    source, sample = residual_block()
    describe = onnx.helper.make_tensor_value_info
    source.graph.input.extend(describe(x.name, 1, x.dims) for x in source.graph.initializer)
    model, notes = quantized(stored(source, sample))
    assert [x.name for x in model.graph.input] == ["x"]
    assert "7 inputs that no sample gives are now constants" in notes
    assert "5 of 5 layers" in notes


def test_a_tensor_can_feed_both_kinds_of_layer_whatever_its_neighbours_are_called(stored):
    source = model_of(
        """g (float[1,8,8] x) => (float[1,8,8] y) {
            a = Conv(x, w)
            b = MatMul(x, x_scale)
            a_scale = Add(a, b)
            y = Conv(a_scale, w)
        }""",
        w=weights(1, 8, 8, 1),
        x_scale=weights(2, 8, 8),
    )
    _, notes = quantized(stored(source, lambda seed: {"x": normal(seed, 1, 8, 8)}))
    assert "3 of 3 layers are in int8 (2 static, 1 dynamic)" in notes


def test_an_outlying_channel_is_smoothed(stored):
    source, sample = outlying_channel()
    model, notes = quantized(stored(source, sample))
    assert snr(source, model, sample) > 25
    assert "2 of 2 layers are in int8 (2 dynamic, 1 smoothed)" in notes


def test_only_the_fragile_layer_stays_in_float(stored):
    source, sample = cancelling_layer()
    model, notes = quantized(stored(source, sample))
    assert snr(source, model, sample) > 20
    assert 'left in float:\n  node "fragile"\nchecked' in notes
    assert operators(model)["MatMulInteger"] == 2


def test_a_tied_table_is_rounded_by_rows(stored):
    source, sample = language_model()
    model, _ = quantized(stored(source, sample))
    assert snr(source, model, sample) > 25
    assert (operators(model)["MatMulInteger"], operators(model)["DynamicQuantizeLinear"]) == (3, 2)
    assert model.ByteSize() < 0.6 * source.ByteSize()


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_a_mask_keeps_padding_out_of_the_ranges_and_the_verdict(stored, device):
    source, sample = padded()
    model, notes = quantized(stored(source, sample), device=device, mask="mask")
    assert snr(source, model, sample, optimize=device == "cpu") > 20
    assert "2 of 2 layers" in notes


@pytest.mark.parametrize("device", ["openvino:cpu", "npu", "ort:qnn"])
def test_other_devices_get_static_qdq(stored, device):
    source, sample = residual_block()
    model, notes = quantized(stored(source, sample), device=device)
    assert snr(source, model, sample, optimize=False) > 25
    assert "5 of 5 layers are in int8 (5 static)" in notes
    assert ("in a simulation of" in notes) == (device != "openvino:cpu")
    made_by = {node.output[0]: node.op_type for node in model.graph.node}
    products = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    assert {made_by[x] for node in products for x in node.input} == {"DequantizeLinear"}


def test_a_model_for_the_browser_needs_no_browser(stored):
    _, notes = quantized(stored(*residual_block()), device="web:wasm")
    assert "(4 static, 1 dynamic)" in notes
    assert "in a simulation of web:wasm" in notes


@pytest.mark.parametrize("device", ["cpu", "ort:qnn"])
def test_compile_holds_the_compiled_model_to_the_rules(stored, plugins, device):
    opened(device, plugins)
    given = stored(*residual_block())
    compiled = nnconv.compile(
        given["sources"], given["output"], device=device, precision="int8", data=given["data"]
    )
    assert compiled.check.status == "pass"
    assert 25 < compiled.metrics["y"]["snr"] < 60


def test_a_webnn_graph_keeps_its_integer_kernels(tmp_path):
    def operand(shape, data=None):
        values = {} if data is None else {"data": data.ravel().tolist(), "constant": True}
        return {"descriptor": {"shape": shape, "dataType": "float32"}, **values}

    options = {"inputLayout": "nhwc", "filterLayout": "ohwi"}
    arguments = [{"input": "x"}, {"filter": "w"}, {"options": options}]
    graph = {
        "inputs": {"x": operand([1, 6, 6, 4]), "w": operand([8, 3, 3, 4], kernels(1, 8, 3, 3, 4))},
        "operators": [{"name": "conv2d", "arguments": arguments, "outputs": "y"}],
        "outputs": ["y"],
    }
    (path := tmp_path / "net.json").write_text(json.dumps(graph))

    def sample(seed):
        return {"x": normal(seed, 1, 6, 6, 4)}

    data = save_samples(tmp_path / "data", map(sample, range(16)))
    model = nnconv.to_onnx(path, precision="int8", data=data)
    assert snr(nnconv.to_onnx(path), model, sample) > 25
    assert operators(model)["QuantizeLinear"] == 2


def test_a_rule_that_cannot_be_met_writes_nothing_and_names_the_layers(stored, cli, tmp_path):
    stored(*cancelling_layer())
    options = "--precision", "int8", "--data", "data", "--require", "snr>=70"
    result = cli("convert", "model.onnx", "-o", "out.onnx", *options)
    assert (result.returncode, result.stdout) == (1, "")
    assert not (tmp_path / "out.onnx").exists()
    assert "which fails snr>=70" in result.stderr
    assert (
        result.stderr.partition("the layers to blame")[2].split("\n")[1].split()[1] == '"fragile":'
    )


def test_expected_values_that_the_float_model_misses_are_not_blamed_on_int8(stored):
    source, sample = cancelling_layer()
    given = stored(source, lambda seed: {**sample(seed), "y": normal(seed, 4, 16)})
    with pytest.raises(CheckFailed, match="it fails even with every layer in float"):
        quantized(given)


def test_the_verdict_is_on_samples_that_calibration_did_not_use(stored):
    """A sample that is far larger than the rest either widens the range, or is seen to clip."""
    source = model_of(
        "g (float[1,4,6,6] x) => (float[1,4,6,6] y) { y = Conv(x, w) }", w=kernels(1, 4, 4, 1, 1)
    )
    given, outcomes = stored(source, lambda seed: {"x": normal(seed, 1, 4, 6, 6)}, 8), set()
    for seed in range(6):
        np.savez(given["data"] / "00.npz", x=normal(100 + seed, 1, 4, 6, 6) * 30)
        (converted,) = nnconv.convert(**given, precision="int8", require="snr>=-10")
        graph = onnx.load(converted.path).graph
        (scale,) = (x for x in graph.initializer if x.name == graph.node[0].input[1])
        outcomes.add((numpy_helper.to_array(scale) > 0.1, converted.metrics["y"]["snr"] < 3))
    assert outcomes == {(True, False), (False, True)}


def test_the_same_samples_give_the_same_bytes_in_any_process(stored, cli, tmp_path):
    given = stored(*outlying_channel())
    quantized(given)
    result = cli(
        "convert", "model.onnx", "-o", "again.onnx", "--precision", "int8", "--data", "data"
    )
    assert result.returncode == 0
    assert "float32 here" in result.stderr
    assert (tmp_path / "again.onnx").read_bytes() == given["output"].read_bytes()


def test_what_cannot_be_quantized_is_refused_before_the_search(stored, tmp_path):
    source, sample = cancelling_layer()
    given = stored(source, sample)
    repeated = save_samples(tmp_path / "repeated", (sample(seed % 7) for seed in range(20)))
    with pytest.raises(InputError, match="int8 needs samples, from --data"):
        quantized(given | {"data": None})
    with pytest.raises(InputError, match="needs 8 different samples; --data has 7"):
        quantized(given | {"data": repeated})
    with pytest.raises(UnsupportedError, match="no int8 models for ort:webgpu"):
        quantized(given, device="ort:webgpu")
    with pytest.raises(InputError, match="no layer that can be computed in int8"):
        onnx.save(
            model_of("g (float[4,32] x) => (float[4,32] y) { y = Relu(x) }"), given["sources"]
        )
        quantized(given)
    assert not given["output"].exists()


def test_smoothing_keeps_the_float_result():
    source, sample = language_model()
    model = ir.from_proto(onnx.shape_inference.infer_shapes(source))
    layer = find_layers(model.graph, tables=False)[0]
    seen = calibrate(model, [layer.channels], map(sample, range(4)), None)[layer.channels]
    rows = normal(9, 1, 8, 64)
    rows[0, 0] = seen.mean  # this row is all zeros once it is centred
    plain, smoothed = (
        ort.InferenceSession(ir.to_proto(part).SerializeToString()).run(None, {"e": rows})
        for part in (forms.plain(layer, model), forms.smoothed(layer, model, seen))
    )
    np.testing.assert_allclose(smoothed, plain, atol=1e-5)
