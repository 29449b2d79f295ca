"""Random valid graphs of 1 to 30 operators, each evaluated by the reference as it is added."""

import math

import numpy as np
from hypothesis import strategies

from nnconv.converter.errors import InputError, PluginError
from nnconv.converter.graph.datatypes import INT4, INT8, INT32, UINT8
from nnconv.converter.graph.dims import substitute
from nnconv.converter.graph.graph import Node, Operand
from nnconv.converter.graph.reference import evaluate_node
from tests.differential import layer_recipes  # noqa: F401  (adds to RECIPES)
from tests.differential.bounds import result_errors
from tests.differential.domains import COMPARISONS, MOVEMENT
from tests.differential.drawing import MAX_ELEMENTS, MAX_RANK, Drawing
from tests.differential.programs import Program, Step, Tensor
from tests.differential.recipes import RECIPES

_LENGTHS = (1, 2, 2, 3, 3, 4, 4, 5, 6, 8)
_MOST_OPERATORS = 30
_ATTEMPTS_PER_OPERATOR = 8

# Rewrites need particular neighbours, which a uniform choice from 95 operators seldom gives.
_FAMILIES = (
    " ".join(sorted(MOVEMENT)),
    "reshape transpose reshape transpose concat split gather slice conv2d relu",
    """conv2d conv2d convTranspose2d batchNormalization add mul relu clamp pad transpose maxPool2d
    averagePool2d hardSwish sigmoid prelu concat reduceMean resample2d""",
    "add sub mul div neg linear clamp relu max min pow sqrt reciprocal sigmoid cast expand",
    "matmul gemm add mul div transpose reshape softmax layerNormalization gelu reduceSum",
    " ".join(sorted(COMPARISONS)) + " logicalNot logicalAnd logicalOr logicalXor where cast cast",
    "quantizeLinear dequantizeLinear dequantizeLinear conv2d matmul add transpose clamp",
)
_THEMES = [sorted(RECIPES)] * 6 + [family.split() for family in _FAMILIES]
_QUANTIZED = """
    conv2d conv2d conv2d matmul matmul gemm gemm convTranspose2d add mul sigmoid softmax leakyRelu
    relu clamp averagePool2d maxPool2d concat transpose reshape where pad resample2d slice split
""".split()  # noqa: SIM905


def programs(operators, arithmetic):
    """The hypothesis strategy."""
    randoms = strategies.randoms(use_true_random=False)
    return randoms.map(lambda random: generate(random, operators, arithmetic)).filter(
        lambda program: program.steps
    )


def generate(random, operators, arithmetic):
    d, program = Drawing(random, arithmetic), Program()

    def add(name, operands, options):
        step = _apply(operators[name], operands, options, d.sizes, arithmetic)
        if step is None:
            return None
        program.steps.append(step)
        d.pool += [x for x in dict.fromkeys(operands) if x is not None and x not in d.pool]
        d.pool += filter(_is_reliable, step.results)
        return step.results[0] if step.results[0] in d.pool else None

    length = d.between(1, _MOST_OPERATORS) if d.chance(0.06) else d.pick(*_LENGTHS)
    is_quantized = d.chance(0.06)
    theme = _QUANTIZED if is_quantized else d.pick(*_THEMES)
    for _ in range(length * _ATTEMPTS_PER_OPERATOR):
        operator = operators[d.pick(*theme)]
        operands, options = RECIPES[operator.name](d, operator)
        if is_quantized:
            operands = [_through_integers(d, add, x) for x in operands]
        result = add(operator.name, operands, options)
        if is_quantized:
            _through_integers(d, add, result)
        if len(program.steps) >= length:
            break
    del program.steps[_MOST_OPERATORS:]
    if d.pool and d.chance(0.3):  # an output may be an input, a constant, or another output
        program.observed = [d.pick(*d.pool) for _ in range(d.between(1, 2))]
    return program


def _through_integers(d, add, x):
    """`x` as a quantized model has it, so that runtimes reach for their integer kernels."""
    if x is None or not x.is_float or x in d.dequantized or d.chance(0.15):
        return x
    dtype = INT32 if x.constant and x.rank == 1 else d.pick(INT8, UINT8, INT8, UINT8, INT4)
    reach = np.abs(x.data[np.isfinite(x.data)].astype(float)).max(initial=0.1).clip(max=1e3)
    scale = d.new(x.dtype, (), 1, reach / (7 if dtype == INT4 else d.pick(127, 100, 200)))
    zero_point = d.new(dtype, (), 1, d.pick(128, 0, 120) if dtype == UINT8 else d.pick(0, 0, -3))
    if x.constant or (not x.computed and d.chance(0.3)):
        levels = d.new(dtype, x.shape, x.constant)
    else:
        levels = add("quantizeLinear", [x, scale, zero_point], {})
    result = levels and add("dequantizeLinear", [levels, scale, zero_point], {})
    d.dequantized.add(result)
    return result or x


def _apply(operator, operands, given, sizes, arithmetic):
    """The step, unless it is too large, needs a size that is named, or defines nothing."""
    try:
        options = operator.parse_options(given)
        descs = operator.describe(options, [x and x.desc for x in operands])
        shapes = [[substitute(dim, sizes) for dim in desc.checked().shape] for desc in descs]
    except InputError as error:
        if (
            is_refusal_of_a_name(error)
            or "size below 1" in error.cause
            or "outputSizes" in str(error)
        ):
            return None
        raise
    if any(
        len(s) > MAX_RANK or not 0 < math.prod(s) <= MAX_ELEMENTS or min(s, default=1) < 1
        for s in shapes
    ):
        return None
    inputs = [x and Operand(x.desc) for x in operands]
    node = Node(0, operator, options, inputs, list(map(Operand, descs)))
    try:
        arrays = evaluate_node(node, [x and x.data for x in operands], dict(sizes))
    except PluginError:
        # Two named sizes that meet are taken to be equal, so one that comes to 1 may not stretch.
        if sum(x is not None for x in operands) > 1 and any(map(_has_a_name_for_one, operands)):
            return None
        raise
    errors = result_errors(node, operands, arrays, sizes, arithmetic)
    if all(np.isinf(error).all() for error in errors):
        return None
    results = [Tensor(*parts, computed=True) for parts in zip(descs, arrays, errors, strict=True)]
    return Step(operator.name, operands, given, results)


def _has_a_name_for_one(x):
    return x and any(n == 1 and dim != 1 for dim, n in zip(x.desc.shape, x.shape, strict=True))


def is_refusal_of_a_name(error):
    return "--shape" in (error.hint or "")


def _is_reliable(x):
    """Whether enough is known of a result for other operators to be judged on it."""
    if not x.is_float:
        return not x.error.any()
    size = np.abs(x.data[np.isfinite(x.data)].astype(float)).max(initial=0)
    return bool((x.error <= 0.05 * size + 1e-6).all())
