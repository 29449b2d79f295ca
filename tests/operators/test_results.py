"""Results worked out from the spec, which hold the reference to account as well as the model."""

from math import inf, nan

import numpy as np
import pytest

from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.graph.reference import evaluate
from tests.operators.applying import applied, array, literal_nodes, session, tensor

BIG = 2**53 + 1
ROW = array([10, 20, 30])


def i32(*values):
    return array(values, "int32")


def padding(before, after, **more):
    return {"beginningPadding": [before], "endingPadding": [after], **more}


RESULTS = [
    ("div", [i32(7, -7, 2**31 - 1), i32(-2, 2, 1)], {}, [-3, -3, 2**31 - 1]),
    ("pow", [i32(3, -1, 2, -2), i32(19, -3, -1, 3)], {}, [3**19, -1, 0, -8]),
    ("pow", [array([3], "uint8"), array([5], "uint8")], {}, [243]),
    ("sign", [array([nan, -inf, -0.0, 1e-45])], {}, [0, -1, 0, 1]),
    ("cast", [array([-1, 127], "int8")], {"dataType": "uint8"}, [255, 127]),
    ("cast", [array([-2.75, 6.75])], {"dataType": "int4"}, [-2, 6]),
    ("greaterOrEqual", [array([nan, 1]), array([1, 1])], {}, [0, 1]),
    ("notEqual", [array([nan, 0.0]), array([nan, -0.0])], {}, [1, 0]),
    ("clamp", [array([-inf, inf])], {"minValue": 0}, [0, inf]),
    ("clamp", [array([-5, 5])], {"minValue": nan, "maxValue": 1}, [-5, 1]),
    ("clamp", [array([BIG + 1, 0], "int64")], {"minValue": 3.9, "maxValue": BIG}, [BIG, 3]),
    ("clamp", [array([0, 255], "uint8")], {"minValue": -1, "maxValue": 1e9}, [0, 255]),
    ("prelu", [array([-3, 3], "int8"), array([[2], [-1]], "int8")], {}, [[-6, 3], [3, 3]]),
    ("pad", [ROW], padding(2, 1, mode="reflection"), [30, 20, 10, 20, 30, 20]),
    ("pad", [ROW], padding(1, 3, mode="symmetric"), [10, 10, 20, 30, 30, 20, 10]),
    ("pad", [array([1], "int64")], padding(1, 0, value=BIG), [BIG, 1]),
    ("pad", [array([1], "int4")], padding(0, 1, value=100), [1, 7]),
    ("gather", [ROW, i32(-(2**31), -1, 3)], {}, [10, 30, 30]),
    ("gather", [ROW, array([2**32 - 1], "uint32")], {}, [30]),
    ("gatherND", [array([[1, 2, 3], [4, 5, 6]]), i32([9, 9], [-9, -2])], {}, [6, 2]),
    ("scatterND", [ROW, i32([7], [-7]), array([1, 2])], {}, [2, 20, 1]),
    ("reduceL2", [array([-3, 4])], {"axes": []}, [3, 4]),
    ("reduceL2", [array([3000, 4000], "float16")], {}, 5000),
    ("reduceMean", [array([60000, 60000], "float16")], {}, 60000),
    ("reduceLogSumExp", [array([1000, -1000])], {}, 1000),
    ("reduceSum", [array([BIG, 2], "int64")], {}, BIG + 2),
    ("argMax", [array([2**63, 2**63 + 1, 1], "uint64")], {"axis": 0}, 1),
    ("cumulativeSum", [ROW], {"axis": 0, "exclusive": True, "reversed": True}, [50, 30, 0]),
    ("quantizeLinear", [array([1, 3, 99, -99]), array(2), array(1, "int4")], {}, [1, 3, 7, -8]),
    ("quantizeLinear", [array([1e20, -1e20]), array(1), array(0, "uint32")], {}, [2**32 - 1, 0]),
    ("dequantizeLinear", [i32(2**30 + 1), array([0.5]), i32(2**30)], {}, [0.5]),
]


@pytest.mark.parametrize("constant", [False, True], ids=["inputs", "constants"])
@pytest.mark.parametrize(("name", "arrays", "options", "expected"), RESULTS)
def test_result(name, arrays, options, expected, constant):
    descs = [tensor(*x.shape, dtype=x.dtype.name) for x in arrays]
    graph = applied(name, *(arrays if constant else descs), **options)
    inputs = {} if constant else {f"x{i}": x for i, x in enumerate(arrays)}
    wanted = array(expected, type_name(graph.outputs["y0"].dtype))
    np.testing.assert_array_equal(evaluate(graph, inputs)["y0"], wanted, strict=True)
    np.testing.assert_array_equal(session(graph).run(inputs)["y0"], wanted, strict=True)


X = tensor(4, 6)


@pytest.mark.parametrize(
    ("name", "operands", "options", "nodes"),
    [
        ("hardSwish", [X], {}, ["HardSwish"]),
        ("linear", [X], {"alpha": 2}, ["Mul"]),
        ("prelu", [X, tensor(6)], {}, ["PRelu"]),
        ("gather", [X, i32(0, -1, 99)], {}, ["Gather"]),
        ("gather", [X, tensor(2, dtype="int32")], {}, ["Clip", "Gather"]),
        ("gatherND", [X, i32(1, 2)], {}, ["GatherND"]),
        ("expand", [tensor("n", 1)], {"newShape": ["n", 3]}, ["Expand"]),
        ("slice", [tensor("n", 3)], {"starts": [0, 1], "sizes": ["n", 2]}, ["Slice"]),
        *(
            (
                "quantizeLinear",
                [X, np.ones(shape, "f"), np.ones(shape, "b")],
                {},
                ["QuantizeLinear"],
            )
            for shape in [(1, 1), (4, 1), (4, 2)]
        ),
    ],
)
def test_lowering_has_no_needless_node(name, operands, options, nodes):
    assert literal_nodes(applied(name, *operands, **options)) == nodes


N3 = tensor("n", 3)


@pytest.mark.parametrize(
    ("name", "operands", "options", "shape"),
    [
        ("add", [N3, tensor(3)], {}, "n, 3"),
        ("prelu", [tensor(3), N3], {}, "n, 3"),
        ("reshape", [N3], {"newShape": [3, "n"]}, "3, n"),
        ("expand", [tensor("n", 1)], {"newShape": ["n", "n", "n"]}, "n, n, n"),
        ("concat", [N3, N3, tensor(1, 3)], {"axis": 0}, "2*n + 1, 3"),
        ("tile", [N3], {"repetitions": [2, "n"]}, "2*n, 3*n"),
        ("slice", [N3], {"starts": [0, 0], "sizes": ["n", 3], "strides": [2, 1]}, "(n + 1)//2, 3"),
        ("pad", [tensor("n")], padding(1, 1, mode="symmetric"), "n + 2"),
        ("reverse", [N3], {}, "n, 3"),
        ("gather", [N3, i32(2, -2)], {}, "2, 3"),
        ("gatherND", [N3, i32([2, 7])], {}, "1"),
        ("reduceSum", [N3], {"axes": [0]}, "3"),
        ("quantizeLinear", [N3, array([1, 2, 4]), array([0, 1, 2], "int8")], {}, "n, 3"),
    ],
)
def test_one_model_serves_every_size_of_a_named_dimension(name, operands, options, shape):
    graph = applied(name, *operands, **options)
    assert ", ".join(map(str, graph.outputs["y0"].shape)) == shape
    model = session(graph)
    for n in (1, 2, 5):
        shapes = {key: x.desc.pinned({"n": n}).shape for key, x in graph.inputs.items()}
        inputs = {key: np.arange(np.prod(s), dtype="f").reshape(s) - 2 for key, s in shapes.items()}
        expected = evaluate(graph, inputs)["y0"]
        np.testing.assert_array_equal(model.run(inputs)["y0"], expected, strict=True)
