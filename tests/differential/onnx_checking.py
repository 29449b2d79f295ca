"""Draws random ONNX graphs, and compares what they convert to with the oracle."""

from contextlib import suppress

import numpy as np
import onnx
import onnx_ir as ir
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from nnconv.converter.errors import InputError, UnsupportedError
from nnconv.converter.frontends.onnx_model import prepare
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.source import Reading
from nnconv.validators.models.onnx_reference import evaluate_onnx
from tests.differential import onnx_quantized, onnx_transformers  # noqa: F401  (add to PATTERNS)
from tests.differential.checking import Checker, Outcome
from tests.differential.onnx_drawing import InvalidNodeError, OnnxDrawing, evaluate, oracle
from tests.differential.onnx_patterns import PATTERNS
from tests.differential.onnx_recipes import RECIPES

_OPERATORS = [*sorted(RECIPES), *["Resize", "MaxPool", "AveragePool", "Conv", "Transpose"] * 3]
_PATTERNS = [*PATTERNS, onnx_quantized.qdq, onnx_quantized.qdq]
_ATTEMPTS = 20

_EXACT = frozenset(
    """Abs ArgMax ArgMin Cast CastLike Ceil Clip Concat ConstantOfShape DepthToSpace Dropout Equal
    Expand Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax
    Identity Less LessOrEqual Max MaxPool Min Neg OneHot Pad ReduceMax ReduceMin Relu Reshape Round
    Sign Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
_APPROXIMATED = frozenset(
    """Acos Asin Asinh Atan Atanh Celu Cos Elu Erf Gelu GRU HardSigmoid HardSwish Log LogSoftmax
    LSTM Mish RNN Selu Sigmoid Sin Sinh Softmax Softplus Tanh""".split()  # noqa: SIM905
)
"""Their errors do not shrink with their results."""
_SUMS = frozenset(
    """Attention BatchNormalization Conv ConvTranspose Gemm GridSample GroupNormalization
    InstanceNormalization LayerNormalization MatMul Resize RoiAlign""".split()  # noqa: SIM905
)
"""Their terms may cancel."""
_NOISE = {np.dtype(np.float64): 1e-5, np.dtype(np.float32): 1e-5, np.dtype(np.float16): 2e-3}
_NOISY_RUNS = 24
_MARGIN = 3


def generate(random, arithmetic):
    d = OnnxDrawing(random, arithmetic)
    wanted, share_of_patterns = d.pick(1, 1, 1, 2, 2, 3, 4), d.pick(0, 0.3, 1)
    for _ in range(_ATTEMPTS):
        with suppress(InvalidNodeError):
            if d.chance(share_of_patterns):
                d.pick(*_PATTERNS)(d)
                wanted -= 1
            else:
                operator = d.pick(*_OPERATORS)
                RECIPES[operator](d, operator)
            wanted -= 1
        if wanted <= 0:
            break
    if d.pool and d.chance(0.15):  # a fusion must keep a result that is also an output
        d.program.observed = [d.pick(*d.pool)]
    return d.program if d.program.steps else generate(random, arithmetic)


class OnnxChecker(Checker):
    def draw(self, random):
        return generate(random, self.arithmetic)

    def save(self, program, path):
        """Write a folder that `nnconv validate` reads."""
        model, inputs = program.build()
        path.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path / "model.onnx")
        np.savez(path / "inputs.npz", **inputs)
        np.savez(path / "expected.npz", **{name: x.data for name, x in program.outputs().items()})

    def _build(self, program):
        return program.build()

    def _convert(self, source, settings):
        try:
            model = prepare(ir.from_proto(source), Reading(self.plugins.extensions, settings))
        except InputError as error:
            # Each node ran alone. Together they may fail ONNX's inference, in the oracle too.
            with suppress(Fail):
                oracle(source)
                raise
            raise UnsupportedError(error.cause) from None
        return convert_graph(model, self.target, settings).model

    def _judge(self, program, source, model, inputs, got):
        expected = {name: x.data for name, x in program.outputs().items()}
        if not _difference(got, expected, dict.fromkeys(expected, 0)):
            return Outcome("pass")
        bounds = _bounds(program)
        if not (problem := _difference(got, expected, bounds)):
            return Outcome("pass")
        with suppress(UnsupportedError):
            if not _difference(got, evaluate_onnx(ir.from_proto(source), inputs), bounds):
                return Outcome("disputed", f"ONNX's reference agrees with the device: {problem}")
        return Outcome("wrong", problem)


def _difference(got, expected, bounds):
    for name, x in expected.items():
        y = got[name]
        if (y.shape, y.dtype) != (x.shape, x.dtype):
            return f"{name} is {y.dtype}{list(y.shape)}, not {x.dtype}{list(x.shape)}"
        gap = np.abs(y.astype(float) - x.astype(float))
        bound = bounds[name] if np.shape(bounds[name]) == x.shape else 0
        wrong = ~(gap <= bound + _NOISE.get(x.dtype, 0) * np.abs(x.astype(float)))
        if wrong.any():
            at = np.unravel_index(np.argmax(np.where(wrong, gap, -1)), x.shape)
            return f"{name}: {wrong.sum()} of {x.size} differ, such as {y[at]} for {x[at]}"
    return None


def _bounds(program):
    """How far each output moves when every node that rounds is disturbed a little.

    So an element may differ where rounding tips a comparison or a level, and nowhere else.
    """
    random, outputs = np.random.default_rng(0), program.outputs()
    spread = {name: np.zeros(x.shape) for name, x in outputs.items()}
    for _ in range(_NOISY_RUNS):
        values = _noisy_run(program, random)
        for name, x in outputs.items():
            gap = np.abs(values[x].astype(float) - x.data.astype(float))
            spread[name] = np.fmax(spread[name], np.nan_to_num(gap, nan=np.inf))
    return {name: _MARGIN * gap for name, gap in spread.items()}


def _noisy_run(program, random):
    def disturbed(x, floor):
        if x.dtype not in _NOISE:
            return x
        reach = _NOISE[x.dtype] * (np.abs(x.astype(float)) + floor)
        reach += np.finfo(x.dtype).smallest_subnormal
        return np.asarray(x + reach * random.uniform(-1, 1, x.shape), x.dtype)

    values = {}
    for step in program.steps:
        arrays = [x and values.get(x, x.data) for x in step.operands]
        rounds = step.operator not in _EXACT
        if rounds:
            first = next((i for i, x in enumerate(step.operands) if x and x.is_float), 0)
            arrays[first] = disturbed(arrays[first], 0)
        results = evaluate(program.opset, step.operator, arrays, step.options, len(step.results))
        for x, result in zip(step.results, results, strict=True):
            floor = 0.1 if step.operator in _APPROXIMATED else 0
            if step.operator in _SUMS:
                floor = np.median(np.abs(result.astype(float)))
            result = disturbed(result, floor) if rounds else result
            if unit := _unit_of_bias(program, step):
                result = (result + random.uniform(-unit, unit, result.shape)).astype(result.dtype)
            values[x] = result
    return values


def _unit_of_bias(program, step):
    """An integer kernel rounds a float bias to the unit of its sums: the product of two scales."""
    if step.operator not in ("Conv", "ConvTranspose", "Gemm") or len(step.operands) < 3:
        return 0
    dequantizers = (x for x in program.steps if x.operator == "DequantizeLinear")
    scales = {x.results[0]: float(x.operands[1].data.max()) for x in dequantizers}
    x, weights, bias = step.operands
    return 0 if bias in scales else scales.get(x, 0) * scales.get(weights, 0)
