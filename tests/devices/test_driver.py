"""Which rule is chosen for a node, and what is said when none fits."""

import numpy as np
import pytest

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import FLOAT32, FLOATS, INT8, INT32, INT64
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Graph
from nnconv.converter.passes.fitting.profile import Profile
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.plugins.backends.ort.profiles import cpu as ort_cpu
from nnconv.plugins.devices import device_names, target_for
from tests.devices.models import (
    assert_same,
    edges,
    fitted,
    one_node,
    operators,
    parse,
    reference,
    run,
)


@pytest.mark.parametrize("op_type", ["Add", "Mul", "Sub", "Equal", "Max", "Less"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint32, np.uint64])
def test_another_type_gives_the_same_bits(cpu, op_type, dtype):
    model, inputs = one_node(op_type, edges(dtype)[:, None], edges(dtype))
    rewritten = fitted(model, Profile(kernels={op_type: [INT32, INT64]}))
    assert "Cast" in operators(rewritten)
    assert_same(run(cpu, rewritten, inputs), reference(model, inputs))


@pytest.mark.parametrize(
    ("op_type", "dtype", "kernels"),
    [
        ("Add", np.int64, [INT32]),
        ("Add", np.int8, FLOATS),
        ("Div", np.uint64, FLOATS),
        ("Max", np.int32, FLOATS),
        ("Max", np.int64, [INT32]),
    ],
)
def test_a_type_that_could_change_the_result_is_not_used(op_type, dtype, kernels):
    model, _ = one_node(op_type, edges(dtype), edges(dtype))
    with pytest.raises(UnsupportedError, match=f"has no {op_type} for {np.dtype(dtype)}"):
        fitted(model, Profile(kernels={op_type: kernels}))


def test_int64_is_narrowed_where_its_values_are_known_to_fit(cpu):
    model = parse("""(int32[12] x) => (int32[12] y) <int64 low = {-5}, int64 high = {5}> {
        wide = Cast<to=7>(x)  clipped = Clip(wide, low, high)  y = Cast<to=6>(clipped) }""")
    rewritten = fitted(model, Profile(kernels={"Clip": [INT32]}))
    assert rewritten.graph.node[0].op_type == "Clip"
    inputs = {"x": edges(np.int32)}
    assert_same(run(cpu, rewritten, inputs), reference(model, inputs))


def test_arithmetic_on_shapes_is_left_to_the_runtime(plugins):
    model = parse("""(float[N,6] x) => (float[M,3] y)
        <int64[2] up = {2,1}, int64[2] down = {1,2}> {
        shape = Shape(x)  more = Mul(shape, up)  sizes = Div(more, down)
        y = Reshape(x, sizes) }""")
    assert operators(fitted(model, target_for("ort:webgpu", plugins.backends))) == operators(model)


def test_nodes_in_subgraphs_are_fitted(cpu):
    model = parse("""(bool c, int32[12] x) => (int32[12] y) { y = If(c) <
        then_branch = a () => (int32[12] p) { p = Abs(x) },
        else_branch = b () => (int32[12] q) { q = Neg(x) } > }""")
    rewritten = fitted(model, Profile(kernels={"Abs": (), "Neg": ()}))
    assert "Neg" not in str(rewritten.graph.node).replace("/Neg", "")
    for condition in (True, False):
        inputs = {"c": np.array(condition), "x": edges(np.int32)}
        assert_same(run(cpu, rewritten, inputs), run(cpu, model, inputs))


def test_what_a_profile_does_not_know_is_left_alone(plugins):
    model = parse("""(float[N] x, double[2] d) => (float[N] y, double[2] e) {
        unknown = com.microsoft.QuickGelu(x)  y = Abs(unknown)  e = Round(d) }""")
    for name in ("ort:cpu", "ort:webgpu", "openvino:cpu"):
        assert operators(fitted(model, target_for(name, plugins.backends))) == operators(model)


def test_an_old_opset_is_retyped_as_it_stands(cpu):
    model = parse("(uint32[8] x) => (uint32 y) { y = ReduceMax<axes=[0], keepdims=0>(x) }", 11)
    rewritten = fitted(model, Profile(kernels={"ReduceMax": [INT64]}))
    assert operators(rewritten) == ["Cast", "ReduceMax", "Cast"]
    assert run(cpu, rewritten, {"x": edges(np.uint32)}) == [2**32 - 1]


@pytest.mark.parametrize(("own", "written"), [(7, 13), (11, 13), (13, 13), (17, 17)])
def test_a_workaround_reaches_an_old_opset(cpu, own, written):
    model = parse("(int32[4] a, int32[4] b) => (int32[4] y) { y = Div(a, b) }", own)
    rewritten = fitted(model, ort_cpu.TARGET)
    assert rewritten.opset_import[0].version == written
    inputs = {"a": np.int32([7, -(2**31), 9, -9]), "b": np.int32([0, -1, 2, 2])}
    assert run(cpu, rewritten, inputs)[0].tolist() == [0, -(2**31), 4, -4]


def test_an_old_opset_stays_where_no_workaround_acts():
    model = parse("(int32[4] a) => (int32[4] y) <int32 b = {2}> { y = Div(a, b) }", 7)
    assert fitted(model, ort_cpu.TARGET).opset_import[0].version == 7


def test_a_workaround_that_cannot_reach_an_old_opset_is_a_refusal():
    text = "(int32 a, double x) => (int32 y, double z) { y = Div(a, a)  z = Clip<min=0.0>(x) }"
    with pytest.raises(UnsupportedError, match="needs Div rewritten, at opset 18, but ONNX cannot"):
        fitted(parse(text, 9), ort_cpu.TARGET)


def test_an_uncertain_profile_leaves_the_refusal_to_the_runtime():
    model, _ = one_node("Add", edges(np.int64), edges(np.int64))
    assert operators(fitted(model, Profile(kernels={"Add": FLOATS}, certain=False))) == ["Add"]


def test_every_misfit_is_listed_with_its_source_operator(plugins):
    graph = Graph(plugins.operators)
    graph.output("a", graph.call("abs", graph.input("x", Desc(INT8, (4,))), label="first/one"))
    graph.output("b", graph.call("neg", graph.input("y", Desc(INT64, (4,)))))
    with pytest.raises(UnsupportedError) as raised:
        convert_graph(graph, target_for("ort:webgpu", plugins.backends), Settings())
    first, second = str(raised.value).splitlines()
    assert first.startswith('operator 0 (abs, label "first/one"): ort:webgpu has no Abs for int8')
    assert second.startswith("operator 1 (neg): ort:webgpu has no Neg for int64")


def test_the_npu_asks_for_static_shapes_and_no_empty_tensors(plugins):
    npu = target_for("npu", plugins.backends)
    with pytest.raises(UnsupportedError, match="--shape x=N,3"):
        fitted(parse("(float[batch,3] x) => (float[batch,3] y) { y = Abs(x) }"), npu)
    with pytest.raises(UnsupportedError, match="size 0"):
        fitted(parse("(float[0,3] x) => (float[0,3] y) { y = Abs(x) }"), npu)


def test_a_model_that_fits_is_not_changed(plugins):
    for name in device_names(plugins.backends):
        graph = Graph(plugins.operators)
        graph.output("y", graph.call("relu", graph.input("x", Desc(FLOAT32, (2, 3)))))
        conversion = convert_graph(graph, target_for(name, plugins.backends), Settings())
        assert [node.op_type for node in conversion.model.graph] == ["Relu"], name
