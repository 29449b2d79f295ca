"""Real exports of Keras 2 and Keras 3, most of them drawn by scripts/keras_differential/."""

from pathlib import Path

import numpy as np
import pytest

from nnconv.converter.graph.reference import evaluate
from tests.tfjs.models import assert_close, build, run, to_onnx

EXPORTS = sorted(Path(__file__).with_name("exports").iterdir())


@pytest.mark.parametrize("folder", EXPORTS, ids=lambda folder: folder.name)
def test_matches_its_framework(folder, plugins):
    inputs, expected = (dict(np.load(folder / f"{name}.npz")) for name in ("inputs", "expected"))
    graph = build(folder / "model.json", plugins)
    for results in (evaluate(graph, inputs), run(to_onnx(graph, plugins), inputs)):
        assert_close({name: results[name] for name in expected}, expected)
