import numpy as np
import pytest

from nnconv.converter.errors import InputError
from nnconv.converter.graph.reference import evaluate
from tests.tfjs.models import build, floats, node, write


@pytest.fixture
def load(tmp_path, plugins):
    """The constants of a manifest, each as an output of a graph."""

    def loaded(*groups, **shards):
        names = [spec["name"] for _, specs in groups for spec in specs if spec["dtype"] != "string"]
        manifest = [{"paths": paths, "weights": specs} for paths, specs in groups]
        nodes = [node(name, "Const") for name in names]
        path = write(tmp_path, {"modelTopology": {"node": nodes}, "weightsManifest": manifest}, b"")
        for name, data in shards.items():
            (tmp_path / name).write_bytes(data)
        return evaluate(build(path, plugins), {})

    return loaded


def spec(name, shape, dtype="float32", **quantization):
    return {"name": name, "shape": shape, "dtype": dtype, "quantization": quantization or None}


def test_a_weight_may_span_shards(load):
    first, second, third = floats(5), floats(2, 3), floats(4)
    data = first.tobytes() + second.tobytes()
    got = load(
        (["a", "b", "c"], [spec("first", [5]), spec("second", [2, 3])]),
        (["d"], [spec("third", [4])]),
        a=data[:7],
        b=data[7:30],
        c=data[30:],
        d=third.tobytes(),
    )
    np.testing.assert_equal(got, {"first": first, "second": second, "third": third})


@pytest.mark.parametrize(
    ("dtype", "stored", "packing", "expected"),
    [
        ("float32", np.float16([0.1, -np.inf]), {}, np.float16([0.1, -np.inf])),
        ("float32", np.uint8([0, 255]), {"scale": 0.5, "min": -1}, [-1, 126.5]),
        ("float32", np.uint16([2, 65535]), {"scale": 0.25, "min": 1}, [1.5, 16384.75]),
        ("int32", np.uint8([1, 8]), {"scale": 0.5, "min": -2}, [-1, 2]),  # Math.round
    ],
)
def test_quantized_weights(load, dtype, stored, packing, expected):
    described = spec("w", [2], dtype) | {"quantization": {"dtype": stored.dtype.name, **packing}}
    got = load((["a"], [described]), a=stored.tobytes())
    np.testing.assert_array_equal(got["w"], np.array(expected, dtype), strict=True)


def test_strings_are_stepped_over(load):
    strings = b"\2\0\0\0hi" + b"\0\0\0\0"
    specs = [spec("message", [2], "string"), spec("w", [1], "int32")]
    assert load((["a"], specs), a=strings + np.int32(7).tobytes()) == {"w": [7]}


@pytest.mark.parametrize(
    ("paths", "shape", "message"),
    [
        (["a"], [3], "need 12 bytes, but the shards have 8"),
        (["a"], [1], "need 4 bytes, but the shards have 8"),
        (["a"], [10**6, 10**6], "need 4,000,000,000,000 bytes"),
        (["gone"], [2], '"gone" is missing'),
        (["../a"], [2], "outside the model's folder"),
        (["a"], [-2], "shape"),
    ],
)
def test_a_manifest_that_does_not_fit_its_shards(load, paths, shape, message):
    with pytest.raises(InputError, match=message):
        load((paths, [spec("w", shape)]), a=bytes(8))
