"""Cases that differ only in their data share one conversion, and no others do."""

import pytest

from nnconv.converter.frontends.webnn_json import source_of
from nnconv.converter.graph.fingerprint import fingerprint
from nnconv.converter.source import Reading
from nnconv.validators.models.kinds import source_model
from nnconv.validators.options import RunOptions
from nnconv.validators.runner.device_under_test import open_under_test
from tests.core.graphs import tensor
from tests.validation.cases import PLUGINS, case


def graph(x=(1, 2), c=0.0, alpha=0.0, operator="sub", operands=("x", "c"), label="", size=2):
    inputs = {
        "x": tensor([size], list(x) if size == len(x) else 0),
        "c": tensor([1], [c], constant=True),
    }
    steps = [
        {"name": operator, "arguments": [{"a": operands[0]}, {"b": operands[1]}], "outputs": "t"},
        {
            "name": "elu",
            "arguments": [{"x": "t"}, {"options": {"alpha": alpha, "label": label}}],
            "outputs": "y",
        },
    ]
    return source_of(case("", inputs, steps), None, "", Reading(PLUGINS.extensions)).build()


@pytest.mark.parametrize(
    "change",
    [
        {"c": -0.0},
        {"alpha": -0.0},
        {"operator": "add"},
        {"operands": "cx"},
        {"operands": "xx"},
        {"label": "a"},
        {"size": 3},
    ],
    ids=str,
)
def test_any_other_difference_counts(change):
    assert fingerprint(graph(**change)) not in (None, fingerprint(graph()))


def test_the_model_is_shared_but_not_the_session():
    device = open_under_test("cpu", PLUGINS, RunOptions(threads=1))
    with (
        device.load(source_model(graph()), {}) as first,
        device.load(source_model(graph(x=(3, 4))), {}) as second,
        device.load(source_model(graph(c=1)), {}) as third,
    ):
        assert first.model is second.model is not third.model
        assert first.session is not second.session
