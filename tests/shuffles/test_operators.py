"""The channelShuffle operators and source, through conversion and ONNX Runtime."""

import json
from typing import get_args

import numpy as np
import pytest

import nnconv
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.source import Reading
from nnconv.plugins.operators.channel_shuffle import Variant
from tests.core.graphs import graph, run, step, tensor, write

VARIANTS = TRANSPOSE, GATHER, SORTED, CONVOLUTION = get_args(Variant.__value__)
LITERAL = nnconv.Settings(optimize=False)


@pytest.fixture
def shuffle(tmp_path):
    def file(variant=GATHER, shape=(3, 2, 12), groups=3, **more):
        spec = {"variant": variant, "shape": shape, "groups": groups, **more}
        return write(tmp_path / "shuffle.json", {"channelShuffle": spec})

    return file


def sources(path, plugins):
    return read_sources(path, Reading(plugins.extensions))


def assert_same_bits(got, expected):
    assert {name: (x.dtype, x.shape, x.tobytes()) for name, x in got.items()} == {
        name: (x.dtype, x.shape, x.tobytes()) for name, x in expected.items()
    }


@pytest.mark.parametrize("variant", VARIANTS)
def test_where_the_channels_go(shuffle, variant):
    inputs = {f"input{g}": np.arange(4 * g, 4 * g + 4, dtype=np.float32) for g in range(2)}
    got = run(nnconv.to_onnx(shuffle(variant, [8], 2)), **inputs)
    sorted_order, dealt_order = [[0, 1, 4, 5], [2, 3, 6, 7]], [[0, 4, 1, 5], [2, 6, 3, 7]]
    assert [x.tolist() for x in got.values()] == (
        sorted_order if variant == SORTED else dealt_order
    )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "options",
    [
        {"groups": 1},
        {"groups": 12},
        {"shape": [5, 12]},
        {"shape": [2, 1, 3, 2, 2, 12]},
        {"shape": [2, 12, 3, 2], "axis": 1},
        {"shape": [12, 5], "axis": 0},
        *(
            {"dataType": name}
            for name in ("float16", "int8", "uint8", "int32", "uint32", "int64", "uint64")
        ),
    ],
    ids=str,
)
def test_any_rank_type_and_group_count(shuffle, plugins, variant, options):
    path = shuffle(variant, **options)
    (source,) = sources(path, plugins)
    example = source.example()
    assert_same_bits(evaluate(source.build(), example.inputs), example.expected)
    for settings in (LITERAL, None):
        model = nnconv.to_onnx(path, settings=settings)
        assert_same_bits(run(model, **example.inputs), example.expected)
    assert {"Conv", "MatMul", "Cast"}.isdisjoint(node.op_type for node in model.graph.node)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("shape", "axis"), [(["n", "h", "w", 12], 3), (["n", 12, "h", "w"], 1)])
def test_named_dimensions(shuffle, plugins, variant, shape, axis):
    sized = [{"n": 2, "h": 3, "w": 5}.get(size, size) for size in shape]
    example = sources(shuffle(variant, sized, axis=axis), plugins)[0].example()
    for settings in (LITERAL, None):
        model = nnconv.to_onnx(shuffle(variant, shape, axis=axis), settings=settings)
        assert_same_bits(run(model, **example.inputs), example.expected)
    assert "Conv" not in [node.op_type for node in model.graph.node]


@pytest.mark.parametrize(
    ("variant", "operators"),
    [
        (TRANSPOSE, "Concat Reshape Transpose Reshape Split"),
        (GATHER, "Concat Gather Gather"),
        (SORTED, "Split Split Concat Concat"),
        (CONVOLUTION, "Concat Reshape Transpose Conv Conv Transpose Reshape Transpose Reshape"),
    ],
)
def test_the_literal_model_is_the_variant_itself(shuffle, variant, operators):
    model = nnconv.to_onnx(shuffle(variant, groups=2), settings=LITERAL)
    assert [node.op_type for node in model.graph.node] == operators.split()


def test_inside_a_graph(tmp_path):
    content = graph(
        {"x": tensor([1, 6, 1])},
        step("neg", "a", "x"),
        step("channelShuffle", "y", "a", groups=3, axis=1),
    )
    model = nnconv.to_onnx(write(tmp_path / "net.json", content))
    x = np.arange(6, dtype=np.float32).reshape(1, 6, 1)
    assert run(model, x=x)["y"].ravel().tolist() == [0, -2, -4, -1, -3, -5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 5}, "12 channels do not divide into 5 groups"),
        ({"groups": 0}, "groups: expected `int` >= 1"),
        ({"variant": "Shuffle"}, "Shuffle"),
        ({"shape": []}, "has no axis -1"),
        ({"shape": [4, "c"]}, "the number of channels must be a number"),
        ({"shape": [3 * 10**8]}, "past the limit"),
        ({"dataType": "int4"}, "must be one of"),
        ({"group": 3}, "unknown field `group`"),
    ],
)
def test_bad_shuffles(shuffle, options, message):
    with pytest.raises(nnconv.InputError, match=message):
        nnconv.to_onnx(shuffle(**options))


def test_channels_that_do_not_divide_inside_a_graph(tmp_path):
    content = graph({"x": tensor([2, 7])}, step("channelShuffle", "y", "x", groups=2))
    with pytest.raises(nnconv.InputError, match="7 channels do not divide into 2 groups"):
        nnconv.to_onnx(write(tmp_path / "net.json", content))


def benchmark(path, *calls):
    path.write_text(json.dumps({"TestCases": [{"Name": "", "Code": code} for code in calls]}))
    return path


def test_a_benchmark_gives_each_distinct_model_once(tmp_path, plugins):
    calls = [f"globalThis.testSet_4x5x6_g{g}.test_{v}();" for g in (2, 3) for v in (GATHER, SORTED)]
    found = sources(benchmark(tmp_path / "suite.json", "init();", *calls, *calls), plugins)
    assert [source.name for source in found] == [
        f"{variant}_4x5x6_g{groups}" for groups in (2, 3) for variant in (GATHER, SORTED)
    ]
    assert found[-1].build().inputs["input2"].shape == (4, 5, 2)


def test_a_benchmark_of_something_else(tmp_path):
    with pytest.raises(nnconv.InputError, match="none of this benchmark's tests"):
        nnconv.to_onnx(benchmark(tmp_path / "suite.json", "sort(list);"))
