"""Operations that Keras records as layers, against NumPy. Real exports are in test_exports.py."""

import numpy as np
import pytest

from tests.tfjs.keras_files import functional, layer, save_model, tensor
from tests.tfjs.models import assert_close, build, floats, run, to_onnx

X = floats(2, 4, 3)
WHOLE = np.int32(X * 500)


def of_keras(kind, *args, **config):
    return layer(kind, "y", {"args": [tensor("x"), *args]}, **config), "3.16.0"


def of_tensorflow(function, **keywords):
    return layer("TFOpLambda", "y", ["x", 0, 0, keywords], function=function), "2.15.0"


@pytest.mark.parametrize(
    ("operation", "x", "expected"),
    [
        (of_keras("Cast", dtype="uint8"), WHOLE, np.int32(WHOLE.astype(np.uint8))),
        (of_tensorflow("cast", dtype="int8"), WHOLE, np.int32(WHOLE.astype(np.int8))),
        (of_keras("Mean", axis=1), WHOLE, np.float32(WHOLE.mean(1))),
        (of_tensorflow("math.reduce_mean", axis=1), WHOLE, np.int32(WHOLE.mean(1))),
        (of_keras("Slice", [0, 1, 0], shape=[-1, 2, -1]), X, X[:, 1:3]),
        (of_tensorflow("slice", begin=[0, 1, 1], size=[-1, 2, -1]), X, X[:, 1:3, 1:]),
        (of_tensorflow("strided_slice", begin=[0, 1], end=[2, 4], strides=[1, 2]), X, X[:, 1::2]),
        (of_keras("Diff", n=2, axis=1), X, np.diff(X, 2, 1)),
        (of_keras("Append", tensor("x"), axis=None), X, np.append(X, X)),
        (of_keras("Cumprod", axis=-1), X, X.cumprod(-1)),
        (of_keras("Logaddexp", 0.5), X, np.logaddexp(X, 0.5)),
        (of_keras("Norm", ord=np.inf, axis=1), X, np.abs(X).max(1)),
        (
            of_keras("Discretization", bin_boundaries=[-1, 0, 1]),
            X.round(),
            np.int32(np.digitize(X.round(), [-1, 0, 1])),
        ),
        (of_keras("Pipeline", layers=[layer("Rescaling", "z", scale=2)]), X, X * 2),
    ],
)
def test_each_gives_the_result_of_its_framework(tmp_path, plugins, operation, x, expected):
    last, version = operation
    start = layer("InputLayer", "x", batch_shape=[None, 4, 3], dtype=x.dtype.name)
    model = functional("model", [start, last], ["x", 0, 0], ["y", 0, 0])
    graph = build(save_model(tmp_path, model, version=version), plugins)
    assert_close(run(to_onnx(graph, plugins), {"x": x}), {"y": expected})


def test_either_open_size_of_an_einsum_may_be_stretched(tmp_path, plugins):
    last, version = of_keras("Einsum", tensor("z"), subscripts="...a,...b->...ab")
    starts = [layer("InputLayer", name, batch_shape=[None, None, 3]) for name in "xz"]
    model = functional("model", [*starts, last], [["x", 0, 0], ["z", 0, 0]], ["y", 0, 0])
    proto = to_onnx(build(save_model(tmp_path, model, version=version), plugins), plugins)
    for x, z in ((X, X[:, :1]), (X[:, :1], X)):
        assert_close(run(proto, {"x": x, "z": z}), {"y": x[..., None] * z[..., None, :]})
