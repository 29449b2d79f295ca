"""Options, platforms and short names, on the real runtimes and on backends written as plugins."""

import onnx
import pytest

from nnconv.converter.errors import InputError, MissingDeviceError, UnsupportedError
from nnconv.plugins.backend import Backend, Device, DeviceInfo
from nnconv.plugins.devices import full_name, open_device
from tests.devices.models import noise, opened, parse

SUM = parse("(float[2,3] x) => (float[2,3] y) { y = Add(x, x) }").SerializeToString()


def with_options(name, plugins, options):
    opened(name, plugins)
    return open_device(name, plugins.backends, threads=1, options=options)


@pytest.mark.parametrize(
    ("name", "options", "own"),
    [
        ("ort:cpu", {"session.x64quantprecision": "1"}, {}),
        ("ort:webgpu", {"preferredLayout": "NCHW"}, {"enableInt64": "1"}),
        ("openvino:cpu", {"PERFORMANCE_HINT": "THROUGHPUT"}, {"INFERENCE_PRECISION_HINT": "f32"}),
        ("tvm:llvm", {"opt-level": "1", "fast-math": "false"}, {}),
    ],
)
def test_options_are_recorded_with_the_drivers_own(plugins, name, options, own):
    device, x = with_options(name, plugins, options), noise(2, 3)
    assert device.info.options.items() >= (options | own).items()
    session = device.load(SUM)
    assert (session.run({"x": x})["y"] == x + x).all()
    assert len(session.timer({"x": x})(3, 60)) == 3


def test_an_option_reaches_the_runtime(plugins, tmp_path):
    model = parse("(float[2,3] x) => (float[2,3] y) { a = Identity(x) b = Relu(a) y = Neg(b) }")
    for disabled, count in (("ConstantFolding", 2), ("EliminateIdentity", 3)):
        options = {"optimization.disable_specified_optimizers": disabled}
        device = with_options("ort:cpu", plugins, options)
        (file,) = device.compile(model.SerializeToString(), tmp_path / "net.onnx")
        assert len(onnx.load(file).graph.node) == count


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("ort:cpu", "use_tf32", "1"),
        ("ort:cpu", "session.x64quantprecison", "1"),
        ("ort:webgpu", "session.disable_cpu_ep_fallback", "0"),
        ("ort:webgpu", "forceCpuNodeNames", "y"),
        ("ort:webgpu", "preferredLayout", "diagonal"),
        ("openvino:cpu", "NO_SUCH_PROPERTY", "1"),
        ("openvino:cpu", "PERFORMANCE_HINT", "HASTE"),
        ("tvm:llvm", "mcpus", "znver3"),
        ("tvm:llvm", "opt-level", "high"),
    ],
)
def test_an_option_that_is_unknown_or_would_fall_back_is_an_error(plugins, name, key, value):
    with pytest.raises(InputError, match=f"--option: {name} .*{key}"):
        with_options(name, plugins, {key: value})


class Chip(Device):
    probed = True

    def __init__(self, kind):
        self.info, self.closed = DeviceInfo("chip:npu", "test 1", "none", kind=kind), False

    def load(self, model, *, optimize=True):
        raise UnsupportedError("it runs nothing")

    def close(self):
        self.closed = True


class Chips(Backend):
    """Has the signature that `open` had before it took options."""

    name, devices, gpus, npus = "chip", ("npu",), ("npu",), ("npu",)

    def __init__(self, kind):
        self.chip = kind and Chip(kind)

    def open(self, device, *, threads=None, compile_only=False, platform=None):
        if not self.chip:
            raise MissingDeviceError("chip:npu is not plugged in")
        return self.chip


class Loose(Chips):
    def open(self, device, **options):
        return self.chip


@pytest.mark.parametrize("backend", [Chips, Loose])
def test_a_backend_that_does_not_name_options_opens_only_without_them(backend):
    backends = {"chip": backend("hardware")}
    assert open_device("chip:npu", backends, options={}).info.kind == "hardware"
    with pytest.raises(InputError, match="takes no options"):
        open_device("chip:npu", backends, options={"speed": "high"})


@pytest.mark.parametrize("kind", ["hardware", "emulator", None])
def test_short_names_stand_only_for_real_devices(kind):
    backends = {"chip": Chips(kind)}
    expected = ["chip:npu"] * 2 if kind == "hardware" else ["openvino:npu", "ort:webgpu"]
    assert [full_name(name, backends) for name in ("npu", "gpu")] == expected
    assert kind is None or backends["chip"].chip.closed
