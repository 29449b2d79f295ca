"""Exports seeded random Keras models with tensorflowjs, as folders for `nnconv validate`.

    python export.py --keras 3 --models 2000 exports/

Run it with the packages of requirements.txt, and @tensorflow/tfjs on NODE_PATH (see docs/tfjs.md).
The expected outputs are tfjs's where it runs the file, and otherwise Keras's. A seed always gives
the same model, and one that is already exported is left alone.
"""

import argparse
import json
import logging
import random
import select
import shutil
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tensorflow as tf
from draw_models import Models

TFJS_SECONDS = 20


def exporter():
    """tensorflowjs's Keras exporter, without the packages that its other converters import."""
    for name in ("tensorflowjs", "tensorflowjs.converters"):
        sys.modules[name] = module_from_spec(find_spec(name))
    return import_module("tensorflowjs.converters.keras_h5_conversion").save_keras_model


def reloaded(keras, model):
    """A model that has been saved and loaded has other names for its weights."""
    with TemporaryDirectory() as folder:
        model.save(path := f"{folder}/model.{'keras' if keras.__name__ == 'keras' else 'h5'}")
        return keras.models.load_model(path)


def export(keras, save, seed, folder):
    """Draws until Keras can run and save a model. Returns it, with its inputs and outputs."""
    numbers = random.Random(seed)
    while True:
        keras.backend.clear_session(**{"free_memory": False} if keras.__name__ == "keras" else {})
        plain = numbers.random() < (0.15 if keras.__name__ == "keras" else 0.45)
        try:
            model, inputs = Models(keras, numbers, plain).draw()
            if numbers.random() < 0.15:
                model = reloaded(keras, model)
            tensors = [tf.constant(x) for x in inputs.values()]
            results = model(tensors if len(tensors) > 1 else tensors[0], training=False)
            outputs = [np.float32(y) for y in tf.nest.flatten(results)]
            if all(y.size and np.abs(y).max() < 1e6 for y in outputs):
                save(model, str(folder))
                return model, inputs, outputs
        except Exception as error:
            logging.debug("seed %d draws again: %s", seed, error)


@cache
def tfjs():
    script, pipe = Path(__file__).with_name("run_tfjs.js"), subprocess.PIPE
    return subprocess.Popen(["node", script], stdin=pipe, stdout=pipe, text=True)


def ask_tfjs(folder, model, inputs, outputs):
    """tfjs's outputs, or why they do not count."""
    node, data = tfjs(), [(x.tolist(), x.dtype.name) for x in inputs.values()]
    print(json.dumps({"folder": str(folder), "inputs": data}), file=node.stdin, flush=True)
    if not select.select([node.stdout], [], [], TFJS_SECONDS)[0]:
        node.kill()
        tfjs.cache_clear()
        return "it never finishes"
    answer = json.loads(node.stdout.readline())
    if "error" in answer:
        return answer["error"]
    results = [np.array(y, np.float32) for y in answer["outputs"]]
    if [y.shape for y in results] != [y.shape for y in outputs]:
        return "its outputs have other shapes"
    for layer in model._flatten_layers():
        kind = type(layer).__name__
        if kind == "BatchNormalization" and layer.axis != [layer.input_spec.ndim - 1]:
            return "its CPU backend normalises the last axis, whichever is asked for"
        if kind.endswith("1D") and getattr(layer, "data_format", None) == "channels_first":
            return f"it takes the channels of {layer.name} to come last"
        if kind == "Resizing":
            return f"it declares {layer.name} without its batch"
        if layer.name in answer["shapes"] and layer.inbound_nodes and layer is not model:
            shape = tf.nest.flatten(layer.get_output_at(0))[0].shape
            if not any(shape[1:].is_compatible_with(y[1:]) for y in answer["shapes"][layer.name]):
                return f"it gives {layer.name} another shape"
    return results


def output_names(folder):
    config = json.loads((folder / "model.json").read_bytes())["modelTopology"]["model_config"]
    ends = config["config"].get("output_layers") or [
        config["config"]["layers"][-1]["config"]["name"]
    ]
    names = [x for x in tf.nest.flatten(ends) if isinstance(x, str)]
    return [f"{x}:{n}" if (n := names[:at].count(x)) else x for at, x in enumerate(names)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keras", type=int, choices=(2, 3), required=True)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the first model's")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.run_functions_eagerly(True)
    keras, save = import_module("keras" if arguments.keras == 3 else "tf_keras"), exporter()
    for seed in range(arguments.seed, arguments.seed + arguments.models):
        folder = arguments.folder / f"keras{arguments.keras}-{seed}"
        if (folder / "expected.npz").exists():
            continue
        shutil.rmtree(folder, ignore_errors=True)
        with redirect_stdout(None):
            model, inputs, outputs = export(keras, save, seed, folder)
        answer = ask_tfjs(folder, model, inputs, outputs)
        is_keras = isinstance(answer, str)
        oracle = f"Keras, as tfjs fails: {answer.splitlines()[0]}" if is_keras else "tfjs"
        (folder / "oracle.txt").write_text(f"{oracle}\n", encoding="utf-8")
        expected = dict(zip(output_names(folder), outputs if is_keras else answer, strict=True))
        np.savez(folder / "inputs.npz", **inputs)
        np.savez(folder / "expected.npz", **expected)


if __name__ == "__main__":
    main()
