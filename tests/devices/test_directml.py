"""Models for DirectML keep to the opsets that it has kernels in. They run on the CPU here."""

import numpy as np
import pytest

from nnconv.plugins.devices import target_for
from tests.devices.models import assert_same, fitted, noise, parse, reference, run

SCATTER = "<int64[1,1] i = {1}, float[1] u = {7}> { y = ScatterND%s(x, i, u) }"


@pytest.mark.parametrize(
    ("body", "given", "written"),
    [
        ("{ y = Sin(x) }", 23, 21),
        ("{ y = Sin(x) }", 15, 15),
        (SCATTER % "", 21, 17),
        (SCATTER % '<reduction = "max">', 21, 21),
    ],
)
def test_the_opset_is_one_that_has_its_kernels(plugins, cpu, body, given, written):
    source, inputs = parse(f"(float[3] x) => (float[3] y) {body}", given), {"x": noise(3)}
    model = fitted(source, target_for("ort:directml", plugins.backends))
    assert {x.domain: x.version for x in model.opset_import}[""] == written
    assert_same(run(cpu, model, inputs), reference(source, inputs), 1e-6)


def test_a_type_that_it_lacks_is_widened(plugins, cpu):
    source = parse("(uint8[2] x) => (uint8[2] y) { y = Abs(x) }")
    model = fitted(source, target_for("ort:directml", plugins.backends))
    assert [node.op_type for node in model.graph.node] == ["Cast", "Abs", "Cast"]
    assert_same(run(cpu, model, {"x": np.uint8([0, 255])}), [np.uint8([0, 255])])
