"""Every operator and layer gives what the real TensorFlow.js gave (scripts/tfjs_goldens/)."""

import pytest

from nnconv.converter.graph.reference import evaluate
from tests.tfjs.models import arrays, assert_close, build, goldens, run, to_onnx, write_golden


@pytest.mark.parametrize("sizes", ["open", "pinned"])
@pytest.mark.parametrize("name", goldens())
def test_matches_tfjs(name, sizes, tmp_path, plugins):
    case = goldens()[name]
    inputs, expected = arrays(case["inputs"]), arrays(case["expected"])
    shapes = {key: x.shape for key, x in inputs.items() if sizes == "pinned"}
    graph = build(write_golden(tmp_path, case), plugins, shapes=shapes)
    assert_close(evaluate(graph, inputs), expected)
    for optimize in (False, True):
        assert_close(run(to_onnx(graph, plugins, optimize), inputs), expected)
