"""Seeded random models, made of what the passes look for, give the same results afterwards."""

import random
from collections import Counter

import numpy as np

from tests.optimization.harness import BLOCKED, NCHW, NHWC, PLAIN, check, conv, weights


class RandomModel:
    """Grows a model of images, each of which has its channels first or last."""

    def __init__(self, op, x, seed):
        self.op, self.random = op, random.Random(seed)
        self.axis = self.random.choice([1, 3])
        self.values = [x if self.axis == 1 else op.transpose(x, NHWC)]

    def grow(self):
        steps = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("add_")]
        steps += [self.add_convolution] * 6 + [self.add_arithmetic, self.add_residual] * 2
        for _ in range(self.random.randint(2, 14)):
            x = self.values[-1] if self.random.random() < 0.85 else self.random.choice(self.values)
            if (y := self.random.choice(steps)(self.op, x)) is not None:
                self.values.append(y)
        last = self.op.Neg(self.values[-1])
        others = [x for x in self.values[1:] if self.random.random() < 0.08]
        return list(dict.fromkeys([last, *others]))

    def first(self, x, function):
        if self.axis == 1:
            return function(x)
        return self.op.transpose(function(self.op.transpose(x, NCHW)), NHWC)

    def constant(self, x):
        count = x.shape[self.axis]
        shapes = [(), (1, 1), (count, 1, 1) if self.axis == 1 else (count,)]
        shape = self.random.choice([*shapes, shapes[-1], (1,) * (4 - len(shapes[-1])) + shapes[-1]])
        data = weights(count, seed=self.random.randrange(99))[: int(np.prod(shape))]
        return (data + np.copysign(np.float32(0.2), data)).reshape(shape)

    def with_list(self, op_type, since, x, name, numbers, **attributes):
        if self.op.opset >= since:
            return self.op.emit(op_type, x, self.op.const(numbers), **attributes)
        return self.op.emit(op_type, x, **{name: numbers}, **attributes)

    def clip(self, x):
        return self.op.Clip(x, 0.0, 6.0) if self.op.opset >= 11 else self.op.Clip(x, min=0, max=6)

    def add_convolution(self, op, x):
        size, depthwise = self.random.choice([1, 1, 3]), self.random.random() < 0.3
        outputs = None if depthwise else self.random.choice([None, 1, 4, 16, 18, 24, 27, 32, 40])
        groups = x.shape[self.axis] if depthwise else 1
        bias, pads = self.random.random() < 0.5, [size // 2] * 4
        return self.first(x, lambda x: conv(op, x, outputs, size, groups, bias, pads=pads))

    def add_padded_convolution(self, op, x):
        pads = [0, 0, 1, 2, 0, 0, 1, 0] if self.axis == 1 else [0, 1, 2, 0, 0, 1, 0, 0]
        return self.first(self.with_list("Pad", 11, x, "pads", pads), lambda x: conv(op, x, size=3))

    def add_transposed_convolution(self, op, x):
        count = x.shape[self.axis]
        groups = 2 if count % 2 == 0 else 1
        filter = weights(count, 9, 1, 1)
        return self.first(x, lambda x: op.ConvTranspose(x, filter, group=groups))

    def add_pool(self, op, x):
        kind = self.random.choice(["MaxPool", "AveragePool"])
        return self.first(x, lambda x: op.emit(kind, x, kernel_shape=[3, 3], pads=[1] * 4))

    def add_arithmetic(self, op, x):
        kind, operands = self.random.choice(["Add", "Sub", "Mul", "Div"]), [x, self.constant(x)]
        return op.emit(kind, *(operands if kind == "Div" else self.random.sample(operands, 2)))

    def add_batch_norm(self, op, x):
        a, b, c, d = (weights(x.shape[self.axis], seed=seed) for seed in range(4))
        return self.first(x, lambda x: op.BatchNormalization(x, a, b, c, abs(d) + 0.5))

    def add_activation(self, op, x):
        kind = self.random.choice(["Relu", "Tanh", "LeakyRelu", "Clip", "Abs"])
        bounded = op.Max(op.Min(x, 3.0), 0.0)
        return self.random.choice([bounded, self.clip(x) if kind == "Clip" else op.emit(kind, x)])

    def add_prelu(self, op, x):
        slope = self.constant(x)
        pieces = op.Add(op.Relu(x), op.Mul(-slope, op.Relu(op.Neg(x))))
        return self.random.choice([op.PRelu(x, slope), pieces])

    def add_hard_swish(self, op, x):
        return op.Div(op.Mul(self.clip(op.Add(x, 3.0)), x), self.random.choice([6.0, 5.0]))

    def add_residual(self, op, x):
        other = self.random.choice([y for y in self.values if y.shape == x.shape])
        return op.emit(self.random.choice(["Add", "Add", "Sum", "Max", "Sub"]), x, other)

    def add_shortcut(self, op, x):
        pads, extra = [0] * 8, self.random.choice([2, 4, 8, 13])
        pads[4 + self.axis] = extra
        wider = self.first(x, lambda x: conv(op, x, x.shape[1] + extra))
        return op.Add(self.with_list("Pad", 11, x, "pads", pads), wider)

    def add_gate(self, op, x):
        pooled = self.first(x, lambda x: conv(op, op.GlobalAveragePool(x)))
        return op.Mul(x, op.Sigmoid(pooled))

    def add_centring(self, op, x):
        axes = self.random.choice([[1], [-1], [1, 2], [2, 3]])
        return op.Sub(x, self.with_list("ReduceMean", 18, x, "axes", axes))

    def add_dropping_reduction(self, op, x):
        return op.Add(x, self.with_list("ReduceMax", 18, x, "axes", [0, 1], keepdims=0))

    def add_concat(self, op, x):
        other = self.random.choice([y for y in self.values if y.shape == x.shape])
        axis = self.axis - self.random.choice([0, 4] if op.opset >= 11 else [0])
        return op.Concat(x, other, axis=axis) if x.shape[axis] < 50 else None

    def add_slice(self, op, x):
        if x.shape[self.axis] < 3:
            return None
        if op.opset < 10:
            return op.Slice(x, starts=[1], ends=[-1], axes=[self.axis])
        return op.Slice(x, [-2], [0], [self.axis], [-1])

    def add_upsampling(self, op, x):
        if op.opset < 13 or not isinstance(x.shape[2], int) or x.shape[2] > 12:
            return None
        scales = np.float32([1, 1, 2, 3] if self.axis == 1 else [1, 2, 3, 1])
        return op.Resize(x, None, scales, mode=self.random.choice(["nearest", "linear"]))

    def add_round_trip(self, op, x):
        order = self.random.sample(range(4), 4)
        return op.transpose(op.Relu(op.transpose(x, order)), np.argsort(order))


def check_seed(seed):
    choose = random.Random(seed).choice
    shape = choose([(1, 24, 6, 8), (2, 3, 5, 5), ("N", 18, 8, 8), ("N", 16, "H", "W")])
    return check(
        lambda op, x: RandomModel(op, x, seed).grow(),
        shape,
        opset=choose([9, 11, 13, 18, 21, 21]),
        target=choose([BLOCKED, BLOCKED, PLAIN]),
        strict=choose([False, False, True]),
    )


def test_random_models_keep_their_results():
    changes = sum((check_seed(seed).changes for seed in range(250)), Counter())
    reached = ("choose layouts", "fold padding", "keep the NCHWc layout", "widen channels")
    assert min(changes[name] for name in reached) >= 10
