import json

import ml_dtypes
import numpy as np
import pytest

import nnconv
from nnconv import InputError
from nnconv.converter.graph.reference import evaluate
from tests.core.graphs import run
from tests.formats.samples import floats

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def text(nodes, consts="", inputs="x: f32[2, 3];", outputs="y"):
    blocks = f"inputs {{ {inputs} }}\nconsts {{ {consts} }}\nnodes {{ {nodes} }}"
    return f'webnn_graph "g" v2 @quantized {{\n{blocks}\noutputs {{ {outputs} }} }}'


@pytest.fixture
def compute(write, cases):
    def compute(*parts, **named):
        (case,) = cases(write("g.webnn", text(*parts, **named)))
        return evaluate(case.build(), {"x": X})["y"]

    return compute


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = x;", X),
        ("/a/b.0 = neg(x); y = abs(/a/b.0);", X),
        ("y = concat([x, x], axis=-1);", np.concatenate([X, X], 1)),
        ("y = concat(x, x, axis=0);", np.concatenate([X, X])),
        ("y = concat([x, x], 0);", np.concatenate([X, X])),
        ("[a, y] = split(x, splits=[1, 2], axis=1);", X[:, 1:]),
        ('y = cast(x, to="int32");', X.astype(np.int32)),
        ("y = reduce_sum(x, axes=[-1], keep_dimensions=true,);", X.sum(1, keepdims=True)),
        ("y = reshape(x, newShape=[-1, 2]);", X.reshape(3, 2)),
        ("y = unsqueeze(x, axes=[-1, 0]);", X[None, :, :, None]),
        ("t = unsqueeze(x, axes=[1]); y = squeeze(t);", X),
        ("y = slice(x, starts=[-3], ends=[99], axes=[1], steps=[2]);", X[:, ::2]),
        ("y = slice(x, starts=[1, 0], sizes=[1, 2]);", X[1:, :2]),
        ("y = gemm(x, x, c, bTranspose=true);", X @ X.T + 0.5),
        ("y = gemm(x, x, c=c, bTranspose=true, alpha=null);", X @ X.T + 0.5),
    ],
)
def test_statements(compute, nodes, expected):
    np.testing.assert_array_equal(compute(nodes, "c: f32[2] @scalar(0.5);"), expected, strict=True)


def test_a_flag_says_which_optional_operand_follows(compute):
    nodes = "y = layerNormalization(x, b, axes=[1], hasScale=false, hasBias=true);"
    assert compute(nodes, "b: f32[3] @scalar(7);")[0, 1] == 7


def test_dynamic_dimensions_are_named(tmp_path, write):
    nodes = 'y = reshape(x, newShape=[{"name": "n", maxSize: 8}, 3, 1]);'
    source = write("g.webnn", text(nodes, inputs='x: f32[dyn("n", 8), 3];'))
    (model,) = nnconv.convert(source, tmp_path)
    assert run(model.path, x=np.ones((5, 3), np.float32))["y"].shape == (5, 3, 1)


def manifest(offset, **changes):
    entry = {"dataType": "float32", "shape": [3], "byteOffset": offset, "byteLength": 12}
    return json.dumps({"version": 1, "tensors": {"layer.w": entry | changes}})


def safetensors(array, dtype):
    entry = {"dtype": dtype, "shape": [3], "data_offsets": [0, array.nbytes]}
    header = json.dumps({"layer.w": entry}).encode()
    return len(header).to_bytes(8, "little") + header + array.tobytes()


W = floats(1, 2, 4)
HEADED = b"WGWT\1\0\0\0" + W.tobytes()
ADDING = ("y = add(x, w);", 'w: f32[3] @weights("layer_w");')


@pytest.mark.parametrize(
    "files",
    [
        {"g.weights": HEADED, "g.manifest.json": manifest(8), "manifest.json": manifest(0)},
        {"model.weights": W.tobytes(), "manifest.json": manifest(0)},
        {"g.safetensors": safetensors(W, "F32")},
        {"g.safetensors": safetensors(W.astype(ml_dtypes.bfloat16), "BF16")},
    ],
)
def test_weight_files(write, compute, files):
    for item in files.items():
        write(*item)
    np.testing.assert_array_equal(compute(*ADDING), X + W)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (None, "g.manifest.json"),
        (manifest(0), "header included"),
        (manifest(12), "has only 20"),
        (manifest(8, dataType="int32"), r"is int32\[3\], but the graph says float32\[3\]"),
        (manifest(8, byteLength=8), "8 bytes"),
        (manifest(8).replace("layer.w", "other"), 'no tensor "layer_w"'),
    ],
)
def test_weights_that_do_not_fit_are_refused(write, compute, index, message):
    write("g.weights", HEADED)
    if index:
        write("g.manifest.json", index)
    with pytest.raises(InputError, match=message):
        compute(*ADDING)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["y = neg(x)"], 'line 4, column 20: malformed .webnn text: found "}", expected ";"'),
        (["y = neg(y);"], '"y" is not defined'),
        (["x = neg(x);"], '"x" is already defined'),
        (["y = x;", "c: f32[1] @scalar(1); c: f32[1] @scalar(2);"], "declared twice"),
        (["y = x;", "c: f32[1] @bytes([1, 2, 3, 256]);"], 'constant "c"'),
        (["y = x;", "c: f32[99999, 99999] @scalar(0);"], "past the limit"),
        (["t = foo(x); y = bar(t);"], 'unknown operators: "foo".*"bar"'),
        ([f"y = neg(x, a={'[' * 200}{']' * 200});"], "nested"),
    ],
)
def test_bad_text_is_refused(compute, parts, message):
    with pytest.raises(InputError, match=message):
        compute(*parts)


@pytest.mark.parametrize(("sign", "status"), [(-1, "pass"), (1, "fail")])
def test_expected_outputs_beside_the_graph(write, statuses, sign, status):
    data = {"inputs": {"x": X.tolist()}, "outputs": {"y": (sign * X).ravel().tolist()}}
    write("g.expected.json", json.dumps(data))
    assert statuses(write("g.webnn", text("y = neg(x);"))) == {"g": status}
