"""What a Keras file is refused for, whose numbers it gives, and how it carries states."""

import numpy as np
import pytest

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.plugins.devices import open_device, target_for
from tests.tfjs.keras_files import functional, layer, save_model, sequential, tensor
from tests.tfjs.models import assert_close, build, floats

X = floats(2, 4, 3)


def called(kind, *args, version="3.16.0", kwargs=None, **config):
    last = layer(kind, "y", {"args": args or [tensor("x")], "kwargs": kwargs or {}}, **config)
    layers = [layer("InputLayer", "x", batch_shape=[None, 4, 3]), last]
    return functional("model", layers, ["x", 0, 0], ["y", 0, 0]), {}, version


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (called("Flatten", order="F"), 'the setting "order"'),
        (called("Flatten", kwargs={"order": "F"}), 'the setting "order"'),
        (called("Max", initial=2), 'the setting "initial"'),
        (called("TimeDistributed", layer=layer("ELU", "inner", beta=2)), 'the setting "beta"'),
        (called("Activation", activation=layer("ELU", "inner", beta=2)), 'the setting "beta"'),
        (called("Dropout", rate=0.5, kwargs={"training": True}), "training=True"),
        (called("Flatten", dtype="int8_from_float32"), 'policy "int8_from_float32"'),
        (called("Acme>Flatten"), "unsupported layer: Acme>Flatten"),
        (
            called("TimeDistributed", layer=layer("ELU", "a") | {"module": "acme"}),
            "layer: acme>ELU",
        ),
        (called("TFOpLambda", function="linalg.svd", version="2.15.0"), "TFOpLambda linalg.svd"),
    ],
)
def test_what_might_change_the_result_is_refused(tmp_path, plugins, model, message):
    with pytest.raises(InputError, match=message):
        build(save_model(tmp_path, *model), plugins)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (called("Average", axis=[1]), X.mean(1)),
        (called("Average", [tensor("x"), tensor("x")], trainable=True), X),
        (called("Reshape", newshape=[-1, 6]), X.reshape(-1, 6)),
        (called("Reshape", target_shape=[-1, 6], trainable=True), X.reshape(2, -1, 6)),
        (called("Concatenate", [tensor("x"), tensor("x")], axis=0), np.concatenate([X, X])),
    ],
)
def test_an_operation_is_not_the_layer_of_its_name(tmp_path, plugins, model, expected):
    graph = build(save_model(tmp_path, *model), plugins)
    assert_close(evaluate(graph, {"x": X}), {"y": expected})


@pytest.mark.parametrize(
    ("last", "slope"),
    [
        (layer("Dropout", "z"), 0),
        (layer("Identity", "z"), 0.5),
        (layer("Dropout", "z", activity_regularizer={"class_name": "L2"}), 0.5),
        (layer("Flatten", "z"), 0.5),  # which tfjs cannot do with an open length
    ],
)
def test_one_framework_holds_however_the_model_is_cut_or_pinned(tmp_path, plugins, last, slope):
    model = sequential([None, None, 3], layer("ReLU", "y", negative_slope=0.5), last)
    graph = build(save_model(tmp_path, model), plugins, outputs=["y"], shapes={"x": X.shape})
    assert_close(evaluate(graph, {"x": X}), {"y": np.where(X > 0, X, slope * X)})


@pytest.fixture
def lstm(tmp_path, plugins):
    def built(steps, stateful):
        last = layer("LSTM", "y", stateful=stateful, use_bias=False, recurrent_activation="sigmoid")
        weights = {"y/kernel": floats(3, 8), "y/recurrent_kernel": floats(2, 8)}
        return build(save_model(tmp_path, sequential([2, steps, 3], last), weights), plugins)

    return built


@pytest.mark.parametrize(
    ("target", "device"),
    [("cpu", "cpu"), ("openvino:cpu", "openvino:cpu"), ("openvino:npu", "openvino:cpu")],
)
def test_two_runs_of_a_stateful_layer_continue_one_sequence(lstm, plugins, target, device):
    pytest.importorskip("openvino" if "openvino" in device else "onnxruntime")
    graph = lstm(2, stateful=True)
    model = convert_graph(graph, target_for(target, plugins.backends), Settings()).model
    with loadable(model) as data:
        session = open_device(device, plugins.backends).load(data)
    first = session.run({"x": X[:, :2].copy()} | ({} if device == "cpu" else graph.defaults))
    states = {name: first[f"new_{name}"] for name in ("y_state_0", "y_state_1")}
    second = session.run({"x": X[:, 2:].copy(), **states})
    assert_close({"y": second["y"]}, evaluate(lstm(4, stateful=False), {"x": X}))
