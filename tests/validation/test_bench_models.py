"""bench --layers, --against and --no-check."""

import numpy as np
import pytest

from nnconv import InputError, Settings, bench, convert
from nnconv.validators.latency import Turns
from nnconv.validators.reports import html, timings
from tests.core.graphs import graph, step, tensor, write
from tests.explain.test_explain import PLANTED


def convolutions(count=2):
    weights = np.random.default_rng(0).normal(0, 0.1, 16 * 16 * 9).tolist()
    inputs = {"x": tensor([1, 16, 24, 24]), "w": tensor([16, 16, 3, 3], weights, constant=True)}
    steps, x = [], "x"
    for i in range(count):
        steps.append(step("conv2d", f"c{i}", x, "w", padding=[1, 1, 1, 1], label=f"a/conv {i}"))
        steps.append(step("relu", x := "y" if i == count - 1 else f"r{i}", f"c{i}", label="a/relu"))
    return graph(inputs, *steps)


@pytest.mark.parametrize("device", ["ort:cpu", "openvino:cpu"])
@pytest.mark.parametrize("is_onnx", [False, True])
def test_fused_kernels_are_timed_under_the_names_of_the_source(tmp_path, device, is_onnx):
    source = write(tmp_path / "net.json", convolutions())
    if is_onnx:
        convert(source, source := tmp_path / "net.onnx", settings=Settings(optimize=False))
    report = bench(source, devices=device, layers=True, seconds=0.01)
    first, second = (x for x in report.results[0].layer_times if x.layer)
    assert "a/conv 0" in first.layer.name and "a/conv 1" in second.layer.name
    assert [x.index for x in first.includes + second.includes] == [1, 3]
    assert first.ms > 0
    assert "Time by operator" in timings.render(report) and "Time by layer" in html.render(report)


def test_a_wrong_model_is_timed_only_without_the_check(tmp_path):
    source = write(tmp_path / "net.json", graph({"x": tensor([1], [-1])}, step("elu", "y", "x")))
    options = {"devices": "planted:kernel", "settings": PLANTED, "seconds": 0.01}
    assert bench(source, **options).results[0].latency_ms is None
    report = bench(source, **options, check=False, layers=True)
    (result,) = report.results
    assert report.ok and result.status == "fail" and result.latency_ms.runs
    assert "FAIL" in (text := timings.render(report)) and "has no profiler" in text


def test_another_model_or_device_takes_the_place_of_the_literal_model(tmp_path):
    source, other = (write(tmp_path / f"{n}.json", convolutions(n)) for n in (1, 2))
    for against in (other, "openvino:cpu"):
        report = bench(source, against=against, require="snr>=-20", seconds=0.01)
        (result,) = report.results
        assert result.literal is None and result.against_latency_ms.runs
        assert result.speed_up.low <= result.speed_up.value <= result.speed_up.high
        assert str(against) in timings.render(report)
    with pytest.raises(InputError, match="has no speed"):
        bench(source, against="sim:reference", seconds=0.01)


@pytest.mark.parametrize(("turns", "interval"), [(6, (1, 6)), (9, (2, 8)), (20, (6, 15))])
def test_the_interval_is_that_of_the_sign_test(turns, interval):
    ratio = Turns([[1.0]] * turns).speed_up_over(Turns([[i + 1.0] for i in range(turns)]))
    assert (ratio.value, (ratio.low, ratio.high)) == ((turns + 1) / 2, interval)
