"""How to draw ONNX's arithmetic, with its attributes. A recipe returns its result."""

from onnx_ir import DataType

from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, INT8, INT32, INT64, UINT8

RECIPES = {}
BOOL = DataType.BOOL
ANY_RANK = (0, 1, 2, 2, 3, 3, 4, 4, 5)
WITH_AXES = ANY_RANK[1:]


def recipe(operators):
    """Registers `function(d, operator)` for each of the operators."""

    def register(function):
        RECIPES.update(dict.fromkeys(operators.split(), function))
        return function

    return register


def numbers(d, *ranks):
    return d.operand((INT32, INT64), sorted({*ranks})) if d.chance(0.15) else d.floats(*ranks)


@recipe("""Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Dropout Erf Exp Floor HardSwish Identity
    Mish Neg Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Tanh Celu Elu Gelu HardSigmoid
    LeakyRelu Selu Shrink ThresholdedRelu""")
def unary(d, operator, x=None):
    options = d.some(
        alpha=d.pick(0.1, 0.5, 1 / 6, 1.5),
        beta=d.pick(0.5, 0.3),
        gamma=1.2,
        bias=0.25,
        lambd=0.75,
        approximate="tanh",
    )
    return d.node(operator, x or d.floats(*ANY_RANK), **options)


@recipe("Log Reciprocal Sqrt")
def of_positives(d, operator):
    return d.node(operator, d.Add(d.Abs(d.floats(*ANY_RANK)), 0.5))


@recipe("Clip")
def clip(d, operator, x=None):
    low, high = d.pick((0.0, 6.0), (-1.0, 1.0), (0.5, 2.0), (-3.0, -0.5), (0.0, 1.0))
    return d.Clip(
        x or numbers(d, *ANY_RANK),
        **d.pick({"min": low}, {"max": high}, *[{"min": low, "max": high}] * 3),
    )


@recipe("Add Sub Mul Equal Greater GreaterOrEqual Less LessOrEqual")
def binary(d, operator):
    x = numbers(d, *ANY_RANK)
    return d.either_way(operator, x, d.partner(x.dtype, x.shape))


@recipe("Max Mean Min Sum")
def variadic(d, operator):
    x = d.floats(*ANY_RANK)
    shapes = [d.shrunk(x.shape) if d.opset > 7 else x.shape for _ in range(d.pick(0, 1, 1, 2))]
    return d.node(operator, x, *(d.like(x.dtype, shape) for shape in shapes))


@recipe("Div Mod")
def division(d, operator):
    x = d.operand((INT32, INT64), range(5)) if d.chance(0.6) else d.floats(*ANY_RANK)
    shape = d.shrunk(x.shape)
    divisor = d.new(x.dtype, shape, 0.7, d.numbers.choice([-7, -3, -2, -1, 1, 2, 3, 5, 8], shape))
    return d.node(operator, x, divisor, fmod=int(x.is_float or d.chance(0.4)))


@recipe("Pow")
def power(d, operator):
    x = numbers(d, *ANY_RANK)
    if x.is_float and d.chance(0.4):
        return d.Pow(d.Add(d.Abs(x), 0.5), d.number(x.dtype, d.pick(0.5, -0.5, -1, 1.5)))
    return d.Pow(x, d.number(d.mostly(x.dtype, INT64), d.pick(0, 1, 2, 2, 3)))


@recipe("PRelu")
def prelu(d, operator):
    x = d.floats(*WITH_AXES)
    return d.PRelu(x, d.like(x.dtype, d.shrunk(x.shape)))


def mask(d, shape):
    if d.chance(0.4):
        return d.new(BOOL, shape, 0.4, d.numbers.random(shape) < 0.5)
    condition = d.Greater(d.like(d.float_type, shape, 0), 0.25)
    return d.Not(condition) if d.chance(0.4) else condition


@recipe("And Or Xor Where")
def logic(d, operator):
    x = numbers(d, *ANY_RANK)
    condition = mask(d, d.shrunk(x.shape))
    if operator != "Where":
        condition = d.node(operator, condition, mask(d, d.shrunk(x.shape)))
    return d.Where(condition, *d.random.sample([x, d.like(x.dtype, d.shrunk(x.shape))], 2))


@recipe("Cast CastLike")
def cast(d, operator):
    x = d.pick(*d.pool) if d.pool else numbers(d, *ANY_RANK)
    for _ in range(d.pick(1, 2, 2, 3)):
        fitting = [FLOAT32, FLOAT32, FLOAT16, INT32, INT64, BOOL]
        if x.data.min() >= 0 and x.data.max() < 127:
            fitting += [INT8, UINT8]
        to = d.pick(*fitting)
        x = d.Cast(x, to=int(to)) if operator == "Cast" else d.CastLike(x, d.const([0], to))
    return x


@recipe("""ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare""")
def reduction(d, operator):
    is_exact = operator in ("ReduceMax", "ReduceMin", "ReduceSum")
    x = numbers(d, *WITH_AXES) if is_exact else d.floats(*WITH_AXES)
    options = d.some(keepdims=d.pick(0, 1), noop_with_empty_axes=d.mostly(0, 1))
    return d.node(operator, x, axes=d.signed(d.axes(x.rank), x.rank) or None, **options)


@recipe("ArgMax ArgMin Hardmax LogSoftmax Softmax LpNormalization Flatten")
def along_an_axis(d, operator):
    x = d.floats(*WITH_AXES)
    if operator == "LpNormalization" and d.chance(0.4):
        x = d.Mul(x, d.pick(1e-3, 1e-7))
    axis = d.axis(x.rank) if x.rank < 2 or d.chance(0.8) else None
    options = d.some(keepdims=0, select_last_index=1, p=1)
    return d.node(operator, x, axis=axis, **options)


@recipe("CumSum")
def cumulative_sum(d, operator):
    x = numbers(d, *WITH_AXES)
    return d.CumSum(x, d.const(d.axis(x.rank), INT64), **d.some(exclusive=1, reverse=1))


@recipe("TopK")
def top_k(d, operator):
    x = d.floats(*WITH_AXES)
    axis = d.axis(x.rank)
    k = d.between(1, x.shape[axis])
    return d.TopK(x, k=k, K=[k], axis=axis, count=2, **d.some(largest=0))


@recipe("Einsum")
def einsum(d, operator):
    equation = d.pick(
        *("ij,jk->ik", "bij,bkj->bik", "ij->ji", "ijk->k", "ij,j", "bhid,bhjd->bhij", "ij,ij->i"),
        *("i,j->ij", "ii->i", "bi,ij,bj->b"),
    )
    terms = equation.partition("->")[0].split(",")
    x = d.floats(len(terms[0]))
    sizes = dict(zip(terms[0], x.shape, strict=True))
    shapes = [[sizes.setdefault(letter, d.between(1, 4)) for letter in term] for term in terms]
    return d.Einsum(x, *(d.like(x.dtype, shape, 0.5) for shape in shapes[1:]), equation=equation)
