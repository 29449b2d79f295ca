"""Files as Python's Keras writes them. test_golden.py has those that tfjs writes."""

from functools import partial

import numpy as np
import pytest

from nnconv.converter.errors import InputError
from nnconv.converter.graph.reference import evaluate
from nnconv.plugins.discovery import load_plugins
from tests.tfjs.keras_files import functional, layer, save_model, sequential, tensor
from tests.tfjs.models import assert_close, build, floats, run, to_onnx

KERNEL, BIAS, X = floats(3, 3), floats(3), floats(2, 3)
DENSE = {"dense/kernel": KERNEL, "dense/bias": BIAS}


@pytest.fixture
def save(tmp_path):
    return partial(save_model, tmp_path)


@pytest.fixture
def check(plugins):
    def checked(path, x, **expected):
        graph, wanted = build(path, plugins), {k: np.float32(y) for k, y in expected.items()}
        assert_close(evaluate(graph, {"x": x}), wanted)
        assert_close(run(to_onnx(graph, plugins), {"x": x}), wanted)

    return checked


@pytest.mark.parametrize(
    "names",
    [
        ("dense/kernel", "dense/bias"),
        ("dense/kernel:0", "dense/bias:0"),
        ("model/dense/kernel", "model/dense/bias"),
        ("dense/0", "dense/1"),
    ],
)
def test_weight_names_of_each_version(save, check, names):
    model = sequential([None, 3], layer("Dense", "dense"))
    check(save(model, dict(zip(names, (KERNEL, BIAS), strict=True))), X, dense=X @ KERNEL + BIAS)


def test_a_weight_that_its_layer_does_not_read_is_refused(save, plugins):
    path = save(sequential([None, 3], layer("Dense", "dense")), DENSE | {"dense/lora_a": KERNEL})
    with pytest.raises(InputError, match='no use for the weight "dense/lora_a"'):
        build(path, plugins)


def test_units_have_to_match_the_kernel(save, plugins):
    with pytest.raises(InputError, match="it has 5 units, but its kernel is"):
        build(save(sequential([None, 3], layer("Dense", "dense", units=5)), DENSE), plugins)


def test_whole_numbers_may_have_a_point(save, check):
    model = sequential([None, 3.0], layer("RepeatVector", "y", n=2.0))
    check(save(model), X, y=np.stack([X, X], 1))


def test_the_oldest_sequential_is_a_list(save, plugins):
    model = {
        "class_name": "Sequential",
        "config": [layer("Dense", "dense", batch_input_shape=[None, 3])],
    }
    assert_close(
        evaluate(build(save(model, DENSE), plugins), {"dense_input": X}),
        {"dense": X @ KERNEL + BIAS},
    )


def nested_keras3():
    start = layer("InputLayer", "start", batch_shape=[None, 3])
    inner = [start, layer("Dense", "dense", {"args": [tensor("start")]}, use_bias=False)]
    layers = [
        layer("InputLayer", "x", batch_shape=[None, 3]),
        layer("Dense", "dense", {"args": [tensor("x")], "kwargs": {}}, activation="hard_sigmoid"),
        functional("inner", inner, ["start", 0, 0], ["dense", 0, 0], {"args": [tensor("dense")]}),
        layer("Add", "sum", {"args": [[tensor("inner", 1), tensor("x")]]}),
        layer("Multiply", "twice", {"args": [tensor("sum"), 2]}),
    ]
    weights = {f"model/{name}": x for name, x in DENSE.items()} | {"inner/dense/kernel": -KERNEL}
    return functional("model", layers, [["x", 0, 0]], {"y": ["twice", 0, 0]}), weights, "3.8.0"


def test_keras_3_with_one_name_in_two_models(save, check):
    gated = np.clip((X @ KERNEL + BIAS) / 6 + 0.5, 0, 1)
    check(save(*nested_keras3()), X, twice=2 * (gated @ -KERNEL + X))


def test_cuts(save, plugins):
    path = save(*nested_keras3())
    graph = build(path, plugins, inputs=["inner"], outputs=["sum"])
    assert_close(evaluate(graph, {"inner": 2 * X, "x": X}), {"sum": 3 * X})
    with pytest.raises(InputError, match='"dense" is used more than once'):
        build(path, plugins, outputs=["dense"])


@pytest.mark.parametrize("activation", ["tanh", "softsign"])  # by the native operator, by a loop
def test_a_gru_that_resets_after(save, check, activation):
    x, kernel, recurrent, bias = floats(2, 4, 3), floats(3, 6), floats(2, 6), floats(2, 6, seed=1)
    squash = np.tanh if activation == "tanh" else lambda v: v / (1 + abs(v))
    hidden = np.zeros((2, 2))
    for step in x.swapaxes(0, 1):
        fed, back = step @ kernel + bias[0], hidden @ recurrent + bias[1]
        update, reset = np.split(1 / (1 + np.exp(-fed - back))[:, :4], 2, 1)
        hidden = update * hidden + (1 - update) * squash(fed[:, 4:] + reset * back[:, 4:])
    gru = layer(
        "GRU", "gru", activation=activation, recurrent_activation="sigmoid", reset_after=True
    )
    weights = {"kernel": kernel, "recurrent_kernel": recurrent, "bias": bias}
    scoped = {f"gru/gru_cell_7/{name}": value for name, value in weights.items()}
    check(save(sequential([None, None, 3], gru), scoped), x, gru=hidden)


IMAGE, SIGNAL, TAPS = floats(1, 2, 2, 2), floats(1, 4, 1), floats(2, 1, 1)
VOLUME = floats(1, 2, 2, 2, 3)
DELAYED = np.pad(SIGNAL, [(0, 0), (2, 0), (0, 0)])[:, :4]
STRETCH = np.array([[1, 0], [0.75, 0.25], [0.25, 0.75], [0, 1]])
DOUBLED = np.einsum("ah,bw,nhwc->nabc", STRETCH, STRETCH, IMAGE)


@pytest.mark.parametrize(
    ("kind", "config", "weights", "x", "expected"),
    [
        (
            "Conv1D",
            {"padding": "causal", "kernel_size": [2], "dilation_rate": [2]},
            {"kernel": TAPS},
            SIGNAL,
            DELAYED * TAPS[0] + SIGNAL * TAPS[1],
        ),
        (
            "Conv1DTranspose",
            {"strides": [2]},
            {"kernel": TAPS},
            SIGNAL,
            (SIGNAL * TAPS.ravel()).reshape(1, 8, 1),
        ),
        (
            "Conv2D",
            {"groups": 2},
            {"kernel": floats(1, 1, 1, 2)},
            IMAGE,
            IMAGE * floats(1, 1, 1, 2),
        ),
        (
            "DepthwiseConv2D",
            {},
            {"kernel": floats(1, 1, 2, 1)},
            IMAGE,
            IMAGE * floats(1, 1, 2, 1).ravel(),
        ),
        (
            "BatchNormalization",
            {"axis": [1], "scale": False, "center": False, "epsilon": 0},
            {"moving_mean": floats(2), "moving_variance": np.float32([4, 4])},
            IMAGE,
            (IMAGE - floats(2)[:, None, None]) / 2,
        ),
        (
            "Normalization",
            {"axis": [-1], "mean": [1, 2, 3], "variance": 4},
            {},
            X,
            (X - [1, 2, 3]) / 2,
        ),
        (
            "ReLU",
            {"negative_slope": 0.5, "threshold": 0.1, "max_value": 0.3},
            {},
            X,
            np.where(X > 0.1, np.minimum(X, 0.3), (X - 0.1) / 2),
        ),
        ("Softmax", {"axis": [0, 1]}, {}, X, np.exp(X) / np.exp(X).sum()),
        ("GlobalMaxPooling2D", {"keepdims": True}, {}, IMAGE, IMAGE.max((1, 2), keepdims=True)),
        ("UpSampling2D", {"interpolation": "bilinear"}, {}, IMAGE, DOUBLED),
        ("Resizing", {"height": 4, "width": 4}, {}, IMAGE, DOUBLED),
        ("CenterCrop", {"height": 1, "width": 2}, {}, IMAGE, IMAGE[:, :1]),
        ("EinsumDense", {"equation": "...b,cb->...c"}, {"kernel": KERNEL}, X, X @ KERNEL.T),
        ("PositionEmbedding", {}, {"embeddings": floats(9, 1)}, SIGNAL, floats(9, 1)[None, :4]),
        ("UpSampling3D", {"size": [1, 2, 3]}, {}, VOLUME, VOLUME.repeat(2, 2).repeat(3, 3)),
        ("Cropping3D", {"cropping": [[0, 0], [1, 0], [0, 1]]}, {}, VOLUME, VOLUME[:, :, 1:, :1]),
        ("GlobalAveragePooling3D", {}, {}, VOLUME, VOLUME.mean((1, 2, 3))),
        ("DepthwiseConv1D", {}, {"kernel": TAPS[:1]}, SIGNAL, SIGNAL * TAPS[0]),
        ("UpSampling1D", {"size": 3}, {}, SIGNAL, SIGNAL.repeat(3, 1)),
        ("Cropping1D", {"cropping": [1, 2]}, {}, SIGNAL, SIGNAL[:, 1:2]),
        ("ZeroPadding1D", {"padding": 1}, {}, SIGNAL, np.pad(SIGNAL, [(0, 0), (1, 1), (0, 0)])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_keras_has_beyond_tfjs(save, check, kind, config, weights, x, expected):
    model = sequential([None, *x.shape[1:]], layer(kind, "y", use_bias=False, **config))
    check(
        save(model, {f"y/{name}": value for name, value in weights.items()}, "3.8.0"), x, y=expected
    )


def test_causal_attention(save, check):
    x, names = floats(2, 4, 3), ("query", "key", "value")
    kernels = {name: floats(3, 2, 5, seed=seed) for seed, name in enumerate(names)}
    q, k, v = (np.einsum("btc,chd->bhtd", x, kernel) for kernel in kernels.values())
    scores = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(5)))
    mixed = scores / scores.sum(3, keepdims=True) @ v
    kernels["attention_output"] = floats(2, 5, 3)
    call = [["x", 0, 0, {"value": ["x", 0, 0], "use_causal_mask": True}]]
    layers = [
        layer("InputLayer", "x", batch_input_shape=[None, None, 3]),
        layer("MultiHeadAttention", "y", call, key_dim=5, use_bias=False),
    ]
    model = functional("model", layers, [["x", 0, 0]], [["y", 0, 0]])
    path = save(model, {f"y/{name}/kernel": kernel for name, kernel in kernels.items()})
    check(path, x, y=np.einsum("bhtd,hdc->btc", mixed, floats(2, 5, 3)))


def test_custom_layers_are_listed_until_a_plugin_adds_them(save, tmp_path, plugins):
    wrapped = layer("TimeDistributed", "each", layer=layer("Acme>Scale", "scale", beta=2))
    path = save(sequential([None, 2, 3], wrapped, layer("Shift", "y")), {"y/offset": BIAS})
    with pytest.raises(InputError, match=r'layers: Scale \("scale"\); Shift \("y"\)'):
        build(path, plugins)
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "TFJS_LAYERS = {'Scale': lambda b, layer, x: b.mul(x, layer.get('beta')),"
        " 'Shift': lambda b, layer, x: b.add(x, layer.weight('offset'))}"
    )
    assert_close(
        evaluate(build(path, load_plugins([plugin])), {"x": X[None]}), {"y": 2 * X[None] + BIAS}
    )


@pytest.mark.parametrize(
    ("last", "weights", "message"),
    [
        (layer("Dense", "dense"), {"dense/kernel": KERNEL}, 'no weight named "dense/bias"'),
        (layer("Dense", "dense"), {"a/dense/kernel": KERNEL, "b/dense/kernel": KERNEL}, "both"),
        (layer("Dense", "dense"), DENSE | {"dense/kernel": floats(4, 3)}, r'"dense" \(Dense\)'),
        (layer("Activation", "y", activation="relux"), {}, 'did you mean "relu"'),
        (layer("Permute", "y"), {}, 'lacks "dims"'),
        (layer("Dropout", "x"), {}, 'two layers are named "x"'),
        ({"config": {}}, {}, "not a valid Keras model"),
    ],
)
def test_a_broken_model(save, plugins, last, weights, message):
    with pytest.raises(InputError, match=message):
        build(save(sequential([None, 3], last), weights), plugins)
