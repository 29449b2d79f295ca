"""Runs models on ONNX Runtime with its optimiser off: as they are, and rounded to float16."""

import numpy as np

from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.converter.passes.precision.rounding import simulate
from tests.optimization.harness import session


def evaluator(*samples):
    def evaluate(model):
        loaded = session(model)
        names = [x.name for x in loaded.get_outputs()]
        return [dict(zip(names, loaded.run(None, inputs), strict=True)) for inputs in samples]

    return evaluate


def run(model, inputs):
    return session(model).run(None, inputs)[0]


def run_rounded(model, inputs, *, everything=True):
    op = emitter_for(model.clone())
    simulate(op, everything=everything)
    return run(op.model, inputs)


def worst_row_snr(got, expected):
    """In dB. A quiet row is not hidden by a loud one, and NaN has to be where it is expected."""
    if got.shape != expected.shape or (np.isnan(got) != np.isnan(expected)).any():
        return -np.inf
    got, expected = (np.where(np.isnan(x), 0, x).astype(float) for x in (got, expected))
    with np.errstate(all="ignore"):
        signal, noise = (expected**2).sum(-1), ((got - expected) ** 2).sum(-1)
        # float16 has no digits below 6e-8.
        return (10 * np.log10(np.maximum(signal, 1e-8) / noise)).min()
