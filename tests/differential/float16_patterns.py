"""Draws the patterns that float16 gets wrong, as exporters spell them, with data that shows it."""

import math

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.lowering import empty_model
from nnconv.converter.passes.precision.nodes import Reduction

FLOAT, BOOL = ir.DataType.FLOAT, ir.DataType.BOOL
LOWEST = float(np.finfo(np.float32).min)


class Sketch:
    """A model that is being drawn, and its inputs' data."""

    def __init__(self, random):
        self.pick = lambda *choices: random.choice(choices)
        self.rng = np.random.default_rng(random.getrandbits(32))
        self.op = Emitter(empty_model(self.pick(9, 11, 13, 18, 21, 23)))
        self.op.model.ir_version = max(self.op.model.ir_version, 4)
        self.inputs = {}
        self.is_dynamic = self.pick(False, False, True)

    def input(self, data):
        data = np.asarray(data)
        # Numbers that float16 holds, so that only the model's steps can lose anything.
        data = data.astype(np.float16).astype(np.float32) if data.dtype.kind == "f" else data
        shape = ["batch", *data.shape[1:]] if self.is_dynamic else data.shape
        dtype = ir.TensorType(ir.DataType.from_numpy(data.dtype))
        x = ir.Value(name=f"x{len(self.inputs)}", shape=ir.Shape(shape), type=dtype)
        self.op.model.graph.inputs.append(x)
        self.inputs[x.name] = data
        return x

    def normal(self, *shape, scale=1):
        return self.input(self.rng.standard_normal(shape) * scale)

    def rows(self, *sizes, width=64):
        """Two batches, each with a row of every size."""
        return self.normal(2, len(sizes), width, scale=np.array(sizes)[:, None])

    def reduce(self, op_type, x, keeps=True, axis=2):
        return Reduction(x, [axis], keeps).of(self.op, op_type, x)

    def square(self, x):
        return self.pick(lambda: self.op.Mul(x, x), lambda: self.op.Pow(x, 2.0))()

    def finish(self, result):
        result.name = "y"
        self.op.graph.outputs.append(result)
        return self.op.model


def _kept(s):
    """A padding mask for three sentences, of which the last is all padding."""
    kept = (np.arange(6) < np.array([[6], [3], [0]]))[:, None, None]
    return s.input(kept.astype(s.pick(np.int64, np.float32, bool)))


def _additive(s, kept, fill):
    op = s.op
    dropped = op.Sub(1.0, op.cast(kept, FLOAT))
    return s.pick(
        lambda: op.Mul(dropped, fill),
        lambda: op.Mul(op.Sub(op.cast(kept, FLOAT), 1.0), -fill),
        lambda: op.Neg(op.Mul(-fill, dropped)),
        lambda: op.Where(op.cast(kept, BOOL), op.const(0, FLOAT), fill),
        lambda: op.Where(op.Cast(dropped, to=BOOL), fill, dropped),
        lambda: op.Expand(op.Mul(dropped, fill), [1, 1, 6, 6]),
    )()


def _masked(s, scores, fill):
    op, kept = s.op, _kept(s)
    return s.pick(
        lambda: op.Add(scores, _additive(s, kept, fill)),
        lambda: op.Add(_additive(s, kept, fill), scores),
        lambda: op.Sub(scores, _additive(s, kept, -fill)),
        lambda: op.Where(op.cast(kept, BOOL), scores, fill),
        lambda: op.Add(op.Mul(scores, op.cast(kept, FLOAT)), _additive(s, kept, fill)),
        lambda: op.Add(scores, op.Add(s.normal(3, 2, 6, 6), _additive(s, kept, fill))),
    )()


def _softmax(s, x):
    op = s.op

    def in_pieces():
        e = op.Exp(op.Sub(x, s.reduce("ReduceMax", x, axis=3)))
        return op.Div(e, s.reduce("ReduceSum", e, axis=3))

    return s.pick(
        lambda: op.Softmax(x, axis=3),
        lambda: op.Softmax(op.Div(x, 2.0), axis=3),
        lambda: op.Softmax(op.Reshape(x, [-1, 6, 6]), axis=2),
        lambda: op.Softmax(op.Transpose(x, perm=[0, 1, 3, 2]), axis=2),
        in_pieces,
    )()


def one_mask(s):
    return _softmax(s, _masked(s, s.normal(3, 2, 6, 6, scale=3), s.pick(LOWEST, -1e9, -1e30)))


def mask_of_a_log_softmax(s):
    op, x = s.op, _masked(s, s.normal(3, 2, 6, 6, scale=3), s.pick(LOWEST, -1e9))
    x = s.pick(lambda: x, lambda: op.Where(np.tril(np.ones((6, 6), bool)), x, -1e20))()

    def in_pieces():
        shifted = op.Sub(x, s.reduce("ReduceMax", x, axis=3))
        return op.Sub(shifted, op.Log(s.reduce("ReduceSum", op.Exp(shifted), axis=3)))

    return op.Exp(s.pick(lambda: op.LogSoftmax(x, axis=3), in_pieces)())


def mask_that_keeps_its_scores(s):
    """In quarters, which float32 can add to either fill without rounding."""
    scores = s.input(s.rng.integers(-16, 16, (3, 2, 6, 6)) / 4)
    return _softmax(s, s.op.Add(scores, _additive(s, _kept(s), s.pick(-1e4, -1e6))))


def two_masks(s):
    op, first, second = s.op, s.pick(LOWEST, -1e9, -np.inf), s.pick(LOWEST, -1e9, -1e20)
    scores, causal = s.normal(3, 2, 6, 6), np.tril(np.ones((6, 6), bool))
    future = np.where(causal, 0, first).astype(np.float32)
    padding = _additive(s, _kept(s), second)
    logits = s.pick(
        lambda: op.Add(scores, op.Add(future, padding)),
        lambda: op.Add(op.Add(scores, future), padding),
        lambda: op.Add(op.Where(causal, scores, first), padding),
        lambda: op.Where(causal, op.Add(scores, padding), first),
        lambda: _masked(s, _masked(s, scores, -1e9), second),
        lambda: op.Max(_masked(s, _masked(s, scores, LOWEST), LOWEST), LOWEST),
    )()
    return _softmax(s, logits)


def masks_that_overflow_float32(s):
    op = s.op
    mask = op.Add(_additive(s, _kept(s), LOWEST), _additive(s, _kept(s), LOWEST))
    weights = op.Softmax(op.Add(s.normal(3, 2, 6, 6), mask), axis=3)
    return op.Where(op.IsNaN(weights), 0.0, weights)


def mask_of_attention(s):
    if s.op.opset < 23:
        return one_mask(s)
    mask = s.op.Expand(_additive(s, _kept(s), s.pick(-1e9, -1e30)), [1, 1, 6, 6])
    return s.op.Attention(*(s.normal(3, 2, 6, 8) for _ in "qkv"), mask)


def mask_before_a_comparison(s):
    op, fill = s.op, s.pick(LOWEST, -1e9)
    x = _masked(s, s.normal(3, 2, 6, 6), fill)
    result = s.pick(
        lambda: op.Less(x, fill / 10),
        lambda: op.Greater(x, -100.0),
        lambda: op.Equal(x, fill) if op.opset > 9 else op.Less(x, -1e4),
        lambda: op.ArgMax(x, axis=3),
        lambda: op.Sigmoid(x),
    )()
    return op.cast(result, FLOAT)


def mask_before_a_maximum(s):
    op = s.op
    kept = s.input(np.broadcast_to(np.arange(64) % 2, (2, 1, 64)))
    dropped = op.Mul(op.Sub(1.0, op.Cast(kept, to=FLOAT)), -1e9)
    return s.reduce("ReduceMax", op.Add(s.rows(1, 1), dropped))


def _divided_by_root(s, x, moment):
    op = s.op
    return s.pick(
        lambda: op.Div(x, op.Sqrt(moment)),
        lambda: op.Mul(x, op.Reciprocal(op.Sqrt(moment))),
        lambda: op.Mul(op.Div(1.0, op.Sqrt(moment)), x),
        lambda: op.Mul(x, op.Pow(moment, -0.5)),
        lambda: op.Div(x, op.Pow(moment, 0.5)),
        lambda: op.Mul(x, op.Sqrt(op.Reciprocal(moment))),
    )()


def _mean_square(s, x):
    op = s.op
    return s.pick(
        lambda: s.reduce("ReduceMean", s.square(x)),
        lambda: op.Div(s.reduce("ReduceSum", s.square(x)), 64.0),
        lambda: op.Mul(s.reduce("ReduceSumSquare", x), 1 / 64),
        lambda: op.GlobalAveragePool(s.square(x)),
        lambda: op.Reshape(s.reduce("ReduceMean", s.square(x), keeps=False), [2, -1, 1]),
        lambda: op.Div(op.Mul(s.reduce("ReduceMean", s.square(x)), 64.0), 63.0),
    )()


def rms_or_layer_norm(s):
    op, x = s.op, s.rows(0, 2e-4, 1e-3, 1, 5000)
    x = s.pick(lambda: x, lambda: op.Sub(x, s.reduce("ReduceMean", x)))()
    small = s.pick(1e-5, 1e-6, 1e-12, 1e-30)
    return _divided_by_root(s, x, op.Add(_mean_square(s, x), small))


def keras_layer_norm(s):
    op, x = s.op, s.rows(0, 1e-3, 1, 5000)
    gamma, beta = s.rng.uniform(0.5, 2, (2, 64)).astype(np.float32)
    mean = s.reduce("ReduceMean", x)
    variance = s.pick(
        lambda: s.reduce("ReduceMean", s.square(op.Sub(x, mean))),
        lambda: op.Sub(s.reduce("ReduceMean", s.square(x)), s.square(mean)),
        lambda: op.Max(op.Sub(s.reduce("ReduceMean", s.square(x)), s.square(mean)), 0.0),
    )()
    gain = op.Mul(op.Reciprocal(op.Sqrt(op.Add(variance, s.pick(1e-3, 1e-12)))), gamma)
    offset = s.pick(
        lambda: op.Sub(beta, op.Mul(mean, gain)), lambda: op.Add(op.Mul(op.Neg(mean), gain), beta)
    )()
    return op.Add(op.Mul(x, gain), offset)


def l2_norm(s):
    op, x = s.op, s.rows(0, 2e-4, 1, 10000)

    def at_least(y):
        return op.Clip(y, min=1e-12) if op.opset < 11 else op.Clip(y, 1e-12)

    return s.pick(
        lambda: op.Div(x, op.Expand(at_least(s.reduce("ReduceL2", x)), op.Shape(x))),
        lambda: op.Div(x, op.Add(op.Sqrt(s.reduce("ReduceSum", s.square(x))), 1e-8)),
        lambda: _divided_by_root(s, x, op.Max(s.reduce("ReduceSum", s.square(x)), 1e-12)),
    )()


def norm_by_einsum(s):
    if s.op.opset < 13:
        return l2_norm(s)
    op, x = s.op, s.rows(0, 2e-4, 1, 10000)
    total = s.pick(
        lambda: op.Einsum(x, x, equation=s.pick("bij,bij->bi", "...d, ...d -> ...", "...d,...d")),
        lambda: op.Einsum(s.square(x), equation="b...d->b..."),
    )()
    return _divided_by_root(s, x, op.Add(op.Unsqueeze(total, [2]), 1e-12))


def deviation_or_variance(s):
    op, spike = s.op, np.eye(1, 64) * 1000
    return s.pick(
        lambda: op.Sqrt(op.Add(_mean_square(s, s.rows(1e-3, 1, 5000)), 1e-12)),
        lambda: _mean_square(s, s.input(spike + s.rng.standard_normal((2, 3, 64)))),
        lambda: op.Sqrt(op.Add(s.square(s.rows(2e-4, 5000)), s.square(s.rows(2e-4, 5000)))),
    )()


def exponential_sum(s):
    op, x = s.op, s.rows(1, 15)
    e, keeps = op.Exp(x), s.pick(False, True)
    return s.pick(
        lambda: op.Log(op.Add(e, 1.0)),
        lambda: op.Log(op.Add(e, op.Exp(s.rows(1, 15)))),
        lambda: op.Log(s.reduce(s.pick("ReduceSum", "ReduceMean"), e, keeps)),
        lambda: op.Log(op.Add(s.reduce("ReduceSum", e, keeps), 1.0)),
        lambda: op.Div(e, s.reduce("ReduceSum", e)),
        lambda: op.Mul(e, op.Reciprocal(s.reduce("ReduceSum", e))),
        lambda: op.Mul(op.Div(1.0, op.Add(e, 1.0)), e),
        lambda: op.Div(e, op.Add(s.reduce("ReduceSum", e), 1e-7)),
        lambda: op.Div(e, op.Add(1.0, e)),
        lambda: op.Div(x, op.Add(op.Exp(op.Neg(x)), 1.0)),
        lambda: op.Reciprocal(op.Add(e, 1.0)),
    )()


def tanh_by_exponentials(s):
    op, x = s.op, s.rows(1, 10)
    e, inverse = op.Exp(op.Mul(x, 2.0)), op.Exp(op.Mul(x, -2.0))
    top, total = s.pick(
        lambda: (op.Sub(e, 1.0), op.Add(e, 1.0)),
        lambda: (op.Add(-1.0, e), op.Add(1.0, e)),
        lambda: (op.Sub(1.0, inverse), op.Add(inverse, 1.0)),
        lambda: (op.Sub(e, inverse), op.Add(e, inverse)),
    )()
    return s.pick(lambda: op.Div(top, total), lambda: op.Mul(op.Reciprocal(total), top))()


def gelu_cube(s):
    op, x, root = s.op, s.rows(1, 10, 5000), math.sqrt(2 / math.pi)
    inner = s.pick(
        lambda: op.Mul(op.Add(x, op.Mul(op.Pow(x, 3.0), 0.044715)), root),
        lambda: op.Mul(op.Add(x, op.Mul(0.044715, op.Mul(op.Mul(x, x), x))), root),
        lambda: op.Mul(op.Mul(x, root), op.Add(op.Mul(op.Mul(x, 0.044715), x), 1.0)),
    )()
    return op.Mul(op.Mul(x, 0.5), op.Add(op.Tanh(inner), 1.0))


def product(s):
    op = s.op
    return s.pick(
        lambda: op.Div(op.MatMul(s.normal(2, 4, 64, scale=90), s.normal(2, 64, 4, scale=90)), 8.0),
        lambda: op.Mul(op.Pow(s.rows(30), 3.0), 1e-3),
        lambda: op.Div(op.Mul(s.rows(1000), s.rows(1000)), 1000.0),
        lambda: op.Div(op.Mul(s.rows(1, 1000), 255.0), 254.0),
        lambda: op.Div(s.rows(10000), 1e6),
    )()


def mean_by_a_sum(s):
    """Of many values, or of a few huge ones."""
    op, (length, least) = s.op, s.pick((4096, 50), (8, 2e4))
    x = s.input(s.rng.uniform(least, 2 * least, (2, 3, length)))

    def over_kept():
        ends = np.array([0, 0.73 * length])[:, None, None]
        kept = op.Cast(s.input(np.arange(length) < ends), to=FLOAT)
        count = op.Max(s.reduce("ReduceSum", kept), 1e-9)
        return op.Div(s.reduce("ReduceSum", op.Mul(x, kept)), count)

    return s.pick(lambda: op.Div(s.reduce("ReduceSum", x), float(length)), over_kept)()


def vanishing_epsilon(s):
    op = s.op
    x = op.Abs(s.rows(0, 1))
    return s.pick(
        lambda: op.Div(x, op.Add(s.reduce("ReduceSum", x), 1e-9)),
        lambda: op.Mul(x, op.Reciprocal(op.Sqrt(op.Max(x, 1e-12)))),
        lambda: op.Log(op.Add(x, 1e-10)),
    )()


def batch_norm(s):
    sizes = np.array([1e-4, 1, 1000], np.float32)
    ones, x = np.ones(3, np.float32), s.rows(*sizes)
    return s.op.BatchNormalization(x, ones, ones, 0 * ones, sizes**2, epsilon=1e-9)


PATTERNS = {
    one_mask: "mask",
    mask_that_keeps_its_scores: "mask",
    two_masks: "mask",
    mask_of_a_log_softmax: "mask",
    masks_that_overflow_float32: "mask",
    mask_of_attention: "mask",
    mask_before_a_comparison: "mask",
    mask_before_a_maximum: "mask",
    rms_or_layer_norm: "norm",
    keras_layer_norm: "late subtraction",
    l2_norm: "norm",
    norm_by_einsum: "norm",
    deviation_or_variance: "norm",
    exponential_sum: "exponential sum",
    tanh_by_exponentials: "exponential sum",
    gelu_cube: "power",
    product: "product",
    mean_by_a_sum: "product",
    vanishing_epsilon: "epsilon",
    batch_norm: "batch norm",
}
"""Each with the repair that it needs."""
