"""float16 through `convert`, `compile`, `validate` and `explain`."""

import numpy as np
import onnx
import pytest

import nnconv
from nnconv import CheckFailed, InputError, Settings, UnsupportedError
from tests.core.graphs import graph, run, step, tensor, write
from tests.optimization.harness import weights

NPU = "openvino:npu"
SAMPLES = [{"x": 8 * weights(4, 64, seed=seed)} for seed in range(8)]
RMS_NORM = "s = Mul(h, h) m = ReduceMean<axes=[1]>(s) e = Add(m, tiny) r = Sqrt(e) y = Div(h, r)"
TINY = np.float32(1e-6)


@pytest.fixture
def saved(tmp_path):
    def save(nodes, opset=17, kind="float[4, 64]", **constants):
        header = f'<ir_version: 8, opset_import: ["": {opset}]>'
        model = onnx.parser.parse_model(f"{header} m ({kind} x) => ({kind} y) {{ {nodes} }}")
        for name, x in constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(x), name))
        onnx.save(model, path := tmp_path / "source.onnx")
        return path

    return save


@pytest.fixture
def data(tmp_path):
    def save(samples=SAMPLES):
        (folder := tmp_path / "data").mkdir()
        for index, sample in enumerate(samples):
            np.savez(folder / f"{index}.npz", **sample)
        return folder

    return save


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def normed(saved, gain, **options):
    return saved(f"h = MatMul(x, w) {RMS_NORM}", w=gain * weights(64, 64), tiny=TINY, **options)


def validated(path, device, **options):
    (result,) = nnconv.validate(path, devices=device, jobs=1, runs=0, **options).results
    return result


def test_the_simulation_runs_the_chosen_devices_model(saved, data):
    source, given = normed(saved, 1000), {"data": data(), "require": "snr>=50"}
    assert validated(source, "sim:fp16", **given).status == "pass"
    unrepaired = validated(source, "sim:fp16", options={"target": "cpu"}, **given)
    assert unrepaired.status == "fail"
    assert "overflows float16: its result reaches" in unrepaired.message


def test_convert_says_what_it_repaired_and_changes_nothing_else(saved, out):
    (converted,) = nnconv.convert(normed(saved, 1), out, device=NPU)
    assert converted.notes == ["repaired for float16: 1 norm"]
    plain = saved("h = MatMul(x, w) y = Relu(h)", w=weights(64, 64))
    assert nnconv.to_onnx(plain, device=NPU) == nnconv.to_onnx(plain, device="openvino:cpu")


def test_a_norm_that_an_older_opset_takes_apart_is_repaired(tmp_path):
    x = tensor([1, 4], [3000, -2000, 1000, 0])
    source = write(tmp_path / "net.json", graph({"x": x}, step("layerNormalization", "y", "x")))
    assert validated(source, "sim:fp16", settings=Settings(opset=13)).status == "pass-fp16"


def test_a_weight_past_the_range_is_refused_unless_data_lets_it_be_scaled(saved, data, out):
    source = normed(saved, 1e6)
    with pytest.raises(UnsupportedError, match=r'node "0_MatMul".* the constant "w" reaches'):
        nnconv.convert(source, out, device=NPU)
    assert not out.exists()
    (converted,) = nnconv.convert(source, out, device=NPU, data=data())
    assert converted.metrics["y"]["snr"] > 50
    np.testing.assert_allclose(*(run(x, **SAMPLES[0])["y"] for x in (out, source)), atol=1e-5)


def test_one_large_sample_among_many_is_measured(saved, data, out):
    rows = weights(4096, 64)  # so many that only some samples are measured at first
    samples = [{"x": gain * rows} for gain in (1, 1, 1, 1, 1, 40000)]
    source = normed(saved, 30, kind="float[n, 64]")
    (converted,) = nnconv.convert(source, out, device=NPU, data=data(samples))
    assert converted.metrics["y"]["snr"] > 50


def test_samples_of_one_size_pin_a_model_for_the_npu(saved, data, out):
    nnconv.convert(normed(saved, 1, kind="float[n, 64]"), out, device=NPU, data=data())
    assert onnx.load(out).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 4


@pytest.mark.parametrize("opset", [7, 11, 17])
def test_a_float16_model_has_half_the_size_and_the_same_interface(saved, data, out, opset):
    source = saved("h = MatMul(x, w) y = Tanh(h)", opset, "float[n, 64]", w=weights(64, 64))
    samples = [{"x": sample["x"][: 1 + index % 4]} for index, sample in enumerate(SAMPLES)]
    (converted,) = nnconv.convert(source, out, precision="float16", data=data(samples))
    assert "on 8 samples" in converted.notes[-1]
    before, after = (onnx.load(path).graph for path in (source, out))
    assert (after.input, after.output) == (before.input, before.output)
    assert out.stat().st_size < 0.55 * source.stat().st_size


def test_without_data_it_says_that_the_inputs_were_seeded(saved, out):
    (converted,) = nnconv.convert(normed(saved, 1), out, precision="float16")
    assert "on seeded inputs" in converted.notes[-1]


def with_a_fast_wave(saved):
    """The first product's own rounding is as small as any, but the sine magnifies it."""
    layers = " ".join(f"t{i} = Tanh(h{i}) h{i + 1} = MatMul(t{i}, w)" for i in range(8))
    nodes = f"phase = Mul(x, fast) h0 = Sin(phase) {layers} y = Neg(h8)"
    return saved(nodes, w=weights(64, 64), fast=np.float32(777))


def test_only_the_nodes_that_need_float32_keep_it(saved, data, out):
    nnconv.convert(with_a_fast_wave(saved), out, precision="float16", data=data())
    model = onnx.shape_inference.infer_shapes(onnx.load(out))
    wide = {x.name for x in model.graph.value_info if x.type.tensor_type.elem_type == 1}
    assert {x.op_type for x in model.graph.node if x.output[0] in wide} == {"Mul", "Sin"}


def test_a_model_that_falls_short_is_not_written_and_its_layers_are_named(saved, data, out, cli):
    done = cli("convert", with_a_fast_wave(saved), "-o", out, "--device", NPU, "--data", data())
    assert (done.returncode, out.exists()) == (1, False)
    assert "which fails snr>=40" in done.stderr
    assert 'rounding only node "0_Mul" gives' in done.stderr


def test_no_rule_is_met_by_leaving_everything_in_float32(saved, out):
    with pytest.raises(CheckFailed, match="fails snr>=100"):
        nnconv.convert(saved("y = Tanh(x)"), out, precision="float16", require="snr>=100")


def test_an_output_past_the_range_stays_in_float32(saved, data, out):
    source = saved("h = MatMul(x, w) y = Mul(h, big)", w=weights(64, 64), big=np.float32(1e6))
    (converted,) = nnconv.convert(source, out, precision="float16", data=data())
    assert converted.metrics["y"]["snr"] > 50


@pytest.mark.parametrize("kind", ["int32[4]", "float16[4]"])
def test_a_model_with_no_float32_is_left_as_it_is(saved, kind):
    source = saved("y = Neg(x)", kind=kind)
    assert nnconv.to_onnx(source, precision="float16") == nnconv.to_onnx(source)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp16"}, "unknown precision"),
        ({"precision": "float16", "require": "z:snr>=1"}, "no output"),
        ({"precision": "float16", "mask": "z"}, "no input"),
        ({"data": "nowhere"}, "no such file"),
    ],
)
def test_bad_options_are_refused(saved, out, options, message):
    with pytest.raises(InputError, match=message):
        nnconv.convert(saved("y = Neg(x)"), out, **options)


def test_a_compiled_float16_model_is_held_to_the_same_rules(saved, data, out):
    compiled = nnconv.compile(normed(saved, 1000), out, precision="float16", data=data())
    assert (compiled.check.status, compiled.metrics["y"]["snr"] > 50) == ("pass", True)


def test_an_overflow_that_the_cpu_hides_shows_in_the_declared_types(saved, data):
    source = saved("s = Mul(x, x) y = Sqrt(s)", kind="float16[2]")
    x = np.array([300, 2], np.float16)
    folder = data([{"x": x, "y": x}])
    on_cpu = validated(source, "cpu", data=folder)
    assert (on_cpu.status, "widened" in on_cpu.labels) == ("pass", True)
    simulated = validated(source, "sim:declared", data=folder)
    assert simulated.status == "fail"
    assert 'node "0_Mul" overflows float16: its result reaches 90000' in simulated.message


def test_explain_passes_over_what_was_repaired(saved, data):
    nodes = f"h = Mul(x, big) {RMS_NORM.replace('y =', 'n =')} z = Mul(n, big) y = Mul(z, z)"
    source = saved(nodes, big=np.float32(1000), tiny=TINY)
    (found,) = nnconv.explain(source, device="sim:fp16", data=data())
    assert (found.cause, found.operator.partition(" (")[0]) == ("float16", "operator 7")


def test_without_samples_a_compiled_model_is_held_to_its_own_data(saved, tmp_path):
    source, x = saved("y = Tanh(x)"), SAMPLES[0]["x"]
    np.savez(tmp_path / "inputs.npz", x=x)
    np.savez(tmp_path / "expected.npz", y=np.tanh(x))
    output = tmp_path / "out/model.onnx"
    assert nnconv.compile(source, output, precision="float16").check.status == "pass"
    np.savez(tmp_path / "expected.npz", y=-np.tanh(x))
    with pytest.raises(CheckFailed, match="which fails snr>=40"):
        nnconv.compile(source, output, precision="float16")


def test_rounding_is_not_blamed_for_expected_values_that_the_source_misses(saved, data, out):
    samples = data([x | {"y": -np.tanh(x["x"])} for x in SAMPLES])
    with pytest.raises(CheckFailed, match="the source itself falls short"):
        nnconv.convert(saved("y = Tanh(x)"), out, precision="float16", data=samples)
