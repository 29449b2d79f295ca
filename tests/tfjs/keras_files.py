"""Builds the configurations that Python's Keras writes."""

from tests.tfjs.models import write_topology


def layer(kind, name, *calls, **config):
    return {
        "class_name": kind,
        "name": name,
        "config": {"name": name, **config},
        "inbound_nodes": calls,
    }


def functional(name, layers, inputs, outputs, *calls):
    return layer(
        "Functional", name, *calls, layers=layers, input_layers=inputs, output_layers=outputs
    )


def sequential(shape, *layers):
    return layer(
        "Sequential", "model", layers=[layer("InputLayer", "x", batch_shape=shape), *layers]
    )


def tensor(name, call=0):
    return {"class_name": "__keras_tensor__", "config": {"keras_history": [name, call, 0]}}


def save_model(folder, model, weights=None, version="2.15.0"):
    return write_topology(folder, {"keras_version": version, "model_config": model}, weights or {})
