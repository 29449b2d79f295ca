"""One peer's int8 recipe. It runs in the peers' environment, which has no nnconv.

python int8_peers.py RECIPE MODEL SAMPLES OUTPUT MOST_CPU_SECONDS
"""

import os
import resource
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

WANTED_SNR, EXACT_SNR = 20.0, 100.0


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def dynamic(model, samples, output, **options):
    quantization.quantize_dynamic(model, output, **options)


def static(model, samples, output, **options):
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        model, output, Reader(samples), activation_type=unsigned, **options
    )


def snr(signal, noise):
    return float(min(10 * np.log10(signal / (noise + 1e-30)), EXACT_SNR))


def accuracy_control(model, samples, output):
    """Under nnconv's default rule, and with half of the samples held out as nnconv has."""
    os.environ["NNCF_CI"] = "1"  # no telemetry
    import nncf

    source, session = onnx.load(model), ort.InferenceSession(model)
    held_out = [(x, session.run(None, x)[0]) for x in samples[len(samples) // 2 :]]

    def validate(candidate, items):
        run = ort.InferenceSession(candidate.SerializeToString()).run
        powers = [((y**2).sum(), ((run(None, x)[0] - y) ** 2).sum()) for x, y in items]
        return snr(*np.sum(powers, axis=0)), [snr(*pair) for pair in powers]

    has_attention = any(node.op_type == "Softmax" for node in source.graph.node)
    result = nncf.quantize_with_accuracy_control(
        source,
        nncf.Dataset(samples[: len(samples) // 2]),
        nncf.Dataset(held_out, lambda item: item[0]),
        validate,
        max_drop=EXACT_SNR - WANTED_SNR,
        model_type=nncf.ModelType.TRANSFORMER if has_attention else None,
    )
    onnx.save(result, output)


def on_one_thread(start):
    """As nnconv's search is. Idle threads spin, and would count as the peer's time."""

    def init(self, model, sess_options=None, *others, **keywords):
        options = sess_options or ort.SessionOptions()
        options.intra_op_num_threads = 1
        start(self, model, options, *others, **keywords)

    return init


RECIPES = {
    "quantize_dynamic": dynamic,
    "quantize_dynamic, per channel": partial(dynamic, per_channel=True, reduce_range=True),
    "quantize_static, per channel": partial(static, per_channel=True, reduce_range=True),
    "NNCF, accuracy control": accuracy_control,
}

if __name__ == "__main__":
    recipe, model, folder, output, seconds = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CPU, (int(seconds), int(seconds)))
    ort.InferenceSession.__init__ = on_one_thread(ort.InferenceSession.__init__)
    RECIPES[recipe](model, [dict(np.load(x)) for x in sorted(Path(folder).glob("*.npz"))], output)
