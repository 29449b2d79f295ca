"""Names, sizes, cuts, plugins and errors. test_golden.py has the operators' results."""

import numpy as np
import pytest

from nnconv.converter.errors import InputError
from nnconv.converter.graph.reference import evaluate
from nnconv.plugins.discovery import load_plugins
from tests.tfjs.models import (
    arrays,
    assert_close,
    build,
    floats,
    goldens,
    node,
    placeholder,
    run,
    to_onnx,
    write_golden,
    write_graph,
    write_topology,
)

CHAIN = [
    placeholder("x", [-1, 4]),
    node("decoded", "Neg", "x"),
    node("axis", "Identity", "one"),
    node("halves", "Split", "axis", "decoded", num_split={"i": "2"}),
    node("y", "Sub", "halves", "halves:1"),
]
ONE = {"one": np.array(1, np.int32)}


def described(operands):
    return {name: str(x.desc) for name, x in operands.items()}


def test_outputs_take_the_signatures_keys(tmp_path, plugins):
    signature = {
        "inputs": {"image": {"name": "x:0"}},
        "outputs": {"right": {"name": "halves:1"}, "y:0": {"name": "y:0"}},
    }
    for place in ({"signature": signature}, {"userDefinedMetadata": {"signature": signature}}):
        graph = build(write_graph(tmp_path, CHAIN, ONE, **place), plugins)
        got = evaluate(graph, {"x": np.float32([[1, 2, 4, 8]])})
        np.testing.assert_equal(got, {"right": [[-4, -8]], "y:0": [[3, 6]]})


def test_without_a_signature_the_outputs_are_what_nothing_reads(tmp_path, plugins):
    nodes = [*CHAIN, node("other", "Abs", "x", "^check"), node("check", "Assert", "x")]
    assert list(build(write_graph(tmp_path, nodes, ONE), plugins).outputs) == ["y", "other"]


def test_one_model_serves_every_size(tmp_path, plugins):
    case = goldens()["convolution: Conv2D"]
    path, (name,) = write_golden(tmp_path, case), case["inputs"]
    graph = build(path, plugins)
    assert described(graph.inputs) == {name: "float32[batch, height, width, 2]"}
    model = to_onnx(graph, plugins)
    for shape in [(1, 3, 8, 2), (3, 7, 5, 2), (2, 8, 9, 2)]:
        inputs = {name: floats(*shape)}
        assert_close(
            run(model, inputs), evaluate(build(path, plugins, shapes={name: shape}), inputs)
        )


def test_inputs_do_not_share_their_open_sizes(tmp_path, plugins):
    nodes = [placeholder("a", [-1]), placeholder("b", [-1]), node("n", "Size", "b")]
    model = to_onnx(build(write_graph(tmp_path, nodes), plugins), plugins)
    assert run(model, {"a": floats(2), "b": floats(5)}) == {"n": 5}


def test_an_open_size_may_be_broadcast(tmp_path, plugins):
    nodes = [placeholder("a", [-1]), placeholder("b", [-1]), node("sum", "Add", "a", "b")]
    graph = build(write_graph(tmp_path, [*nodes, node("n", "Size", "sum")]), plugins)
    for a, b in [(1, 5), (5, 1)]:
        assert run(to_onnx(graph, plugins), {"a": floats(a), "b": floats(b)}) == {"n": 5}


def test_a_slice_of_what_data_selects_may_be_empty(tmp_path, plugins):
    rest = node("rest", "StridedSlice", "found", "ones", "ones", "ones", end_mask={"i": "1"})
    nodes = [placeholder("x", [3]), node("found", "Where", "x"), rest, node("n", "Size", "rest")]
    model = to_onnx(build(write_graph(tmp_path, nodes, {"ones": np.int32([1])}), plugins), plugins)
    assert [run(model, {"x": np.float32([x] * 3)})["n"] for x in (0, 1)] == [0, 2]


def test_squeezing_all_axes_needs_the_batch(tmp_path, plugins):
    path = write_graph(tmp_path, [placeholder("x", [-1, 1, 3]), node("y", "Squeeze", "x")])
    with pytest.raises(InputError, match="--shape batch="):
        build(path, plugins)
    assert build(path, plugins, shapes={"batch": [1]}).outputs["y"].shape == (3,)


def test_pinned_sizes_leave_no_control_flow(tmp_path, plugins):
    case = goldens()["functions: a recurrent network"]
    shapes = {name: x.shape for name, x in arrays(case["inputs"]).items()}
    path = write_golden(tmp_path, case)
    assert "loop" in {step.operator.name for step in build(path, plugins).nodes}
    pinned = build(path, plugins, shapes=shapes)
    assert not {"loop", "shape", "scatterND"} & {step.operator.name for step in pinned.nodes}


def test_blocks_around_a_convolution_become_its_dilation(tmp_path, plugins):
    graph = build(write_golden(tmp_path, goldens()["convolution: dilated by blocks"]), plugins)
    assert {step.operator.name for step in graph.nodes} == {"pad", "conv2d", "relu"}


def test_a_size_that_is_needed_is_asked_for_by_name(tmp_path, plugins):
    path = write_graph(
        tmp_path, [placeholder("x", [2, -1, 3]), node("y", "Cumprod", "x", "one")], ONE
    )
    with pytest.raises(InputError, match=r'(?s)node "y" \(Cumprod\).*--shape length=N'):
        build(path, plugins)
    assert build(path, plugins, shapes={"length": [5]}).outputs["y"].shape == (2, 5, 3)


def test_an_input_of_unknown_rank_needs_a_shape(tmp_path, plugins):
    path = write_graph(tmp_path, [placeholder("x", None, "DT_UINT8"), node("y", "Neg", "x")])
    with pytest.raises(InputError, match="--shape x="):
        build(path, plugins)
    assert described(build(path, plugins, shapes={"x": [2, 3]}).inputs) == {"x": "int32[2, 3]"}


def test_cuts(tmp_path, plugins):
    path = write_graph(tmp_path, CHAIN, ONE)
    head = build(path, plugins, outputs=["decoded", "halves:1"])
    assert described(head.outputs) == {
        "decoded": "float32[batch, 4]",
        "halves:1": "float32[batch, 2]",
    }
    tail = build(path, plugins, inputs=["halves:1"], shapes={"x": [1, 4]})
    assert list(tail.inputs) == ["halves:1", "x"]
    got = evaluate(tail, {"x": np.float32([[1, 2, 4, 8]]), "halves:1": np.float32([[10, 20]])})
    np.testing.assert_equal(got, {"y": [[-11, -22]]})
    with pytest.raises(InputError, match='did you mean "decoded"'):
        build(path, plugins, outputs=["decode"])


def test_a_cut_removes_what_is_not_supported(tmp_path, plugins):
    nodes = [placeholder("x", [], "DT_STRING"), node("decoded", "DecodeJpeg", "x"), *CHAIN[2:]]
    path = write_graph(tmp_path, nodes, ONE)
    with pytest.raises(InputError, match="DecodeJpeg"):
        build(path, plugins)
    with pytest.raises(InputError, match="--shape decoded="):
        build(path, plugins, inputs=["decoded"])
    graph = build(path, plugins, inputs=["decoded"], shapes={"decoded": [3, 4]})
    assert described(graph.inputs) == {"decoded": "float32[3, 4]"}


def test_every_unsupported_operator_is_listed(tmp_path, cli):
    nodes = [
        placeholder("x", [2]),
        node("a", "AsString", "x"),
        node("b", "RandomShuffle", "a"),
        node("c", "AsString", "b"),
    ]
    result = cli("convert", write_graph(tmp_path, nodes), "-o", "out.onnx")
    assert result.returncode == 2
    assert 'operators: AsString ("a", "c"); RandomShuffle ("b")' in result.stderr
    assert not (tmp_path / "out.onnx").exists()


def test_the_training_arm_of_a_keras_graph_is_left_out(tmp_path, plugins):
    nodes = [
        placeholder("x", [2]),
        node("phase", "PlaceholderWithDefault", "no"),
        node("switch", "Switch", "x", "phase"),
        node("noise", "RandomShuffle", "switch:1"),
        node("y", "Merge", "switch", "noise"),
    ]
    graph = build(write_graph(tmp_path, nodes, {"no": np.array(False)}), plugins)
    np.testing.assert_equal(evaluate(graph, {"x": floats(2)}), {"y": floats(2)})


def test_a_plugin_adds_an_operator(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text('TFJS_OPERATORS = {"Scale": lambda b, node, x: b.mul(x, node.get("by"))}')
    path = write_graph(tmp_path, [placeholder("x", [2]), node("y", "Scale", "x", by={"f": 2.5})])
    got = evaluate(build(path, load_plugins([plugin])), {"x": np.float32([2, -4])})
    np.testing.assert_equal(got, {"y": [5, -10]})


def test_attributes_that_tfjs_misreads_follow_tensorflow(tmp_path, plugins):
    nodes = [
        placeholder("x", [1, 2, 2, 2]),
        node("band", "MatrixBandPart", "x", "zero", "one"),
        node("hot", "OneHot", "places", "two", "one", "zero", axis={"i": "0"}),
        node("biased", "BiasAdd", "x", "bias", data_format={"s": list(b"NCHW")}),
    ]
    numbers = {"zero": 0, "one": 1, "two": 2, "places": [1, 0, 1]}
    weights = {name: np.array(n, np.int32) for name, n in numbers.items()} | {"bias": floats(2)}
    x = floats(1, 2, 2, 2)
    expected = {
        "band": np.triu(x),
        "hot": np.int32([[0, 1, 0], [1, 0, 1]]),
        "biased": x + floats(2)[:, None, None],
    }
    graph = build(write_graph(tmp_path, nodes, weights), plugins)
    assert_close(run(to_onnx(graph, plugins), {"x": x}), expected)


def test_operators_that_tfjs_lists_but_cannot_run(tmp_path, plugins):
    nodes = [
        placeholder("x", [-1, 2, 2, 1]),
        placeholder("n", [3], "DT_INT32"),
        node("bits", "BitwiseAnd", "n", "six"),
        node("deep", "SpaceToDepth", "x", block_size={"i": "2"}),
        node("list", "TensorListSplit", "x", "six", "lengths"),
        node("pop", "TensorListPopBack", "list", "six"),
        node("last", "Identity", "pop:1"),
        node("others", "TensorListConcat", "pop"),
    ]
    weights = {"six": np.array(6, np.int32), "lengths": np.int32([1, 3, 2])}
    x, n = floats(6, 2, 2, 1), np.int32([3, -1, 8])
    expected = {"bits": n & 6, "deep": x.reshape(6, 1, 1, 4), "last": x[4:], "others": x[:4]}
    graph = build(write_graph(tmp_path, nodes, weights), plugins)
    assert_close(run(to_onnx(graph, plugins), {"x": x, "n": n}), expected)


def test_a_function_that_calls_itself(tmp_path, plugins):
    again = {"func": {"name": "again"}}
    call = node("call", "If", "x", "x", then_branch=again, else_branch=again)
    signature = {"name": "again", "inputArg": [{"name": "x"}], "outputArg": [{"name": "y"}]}
    function = {"signature": signature, "nodeDef": [call], "ret": {"y": "call:output:0"}}
    topology = {"node": [placeholder("x", []), call], "library": {"function": [function]}}
    with pytest.raises(InputError, match="nested past the limit"):
        build(write_topology(tmp_path, topology, {}), plugins)


def test_a_long_chain_needs_no_recursion(tmp_path, plugins):
    links = [node(f"n{i + 1}", "Neg", f"n{i}") for i in range(3000)]
    graph = build(write_graph(tmp_path, [*links[::-1], placeholder("n0", [1])]), plugins)
    assert len(graph.nodes) == 3000


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("y", "Neg", "nowhere")], 'no node is named "nowhere"'),
        ([node("x", "Neg", "x")], 'two nodes are named "x"'),
        (
            [node("a", "Neg", "b"), node("b", "Neg", "a"), node("y", "Neg", "a")],
            '"a" depends on itself',
        ),
        ([node("y", "Neg", "x:3")], "no output 3"),
        ([node("y", "Add", "x")], r'node "y" \(Add\)'),
        ([node("y", "MaxPool", "x")], 'the attribute "ksize" is missing'),
        ([node("y", "Unpack", "x", num={"i": "9999999999"})], "1 to 8192 parts"),
        ([node("y", "Const")], 'no weight named "y"'),
        ([node("y", "Merge", "x", "x")], "not the two arms"),
        ([node("y", "Complex", "x", "x")], "not a tensor of real numbers"),
    ],
)
def test_a_broken_graph(tmp_path, plugins, nodes, message):
    with pytest.raises(InputError, match=message):
        build(write_graph(tmp_path, [placeholder("x", [2]), *nodes]), plugins)
