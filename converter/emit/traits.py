"""ONNX's operators, grouped by what passes may assume of them."""


def _operators(names: str) -> frozenset[str]:
    return frozenset(names.split())


UNARY = _operators(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Clip Cos Cosh Elu Erf Exp Floor Gelu
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu
    Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu"""
)
"""Element-wise in their first operand. Any other operand is a scalar."""

ARITHMETIC = _operators("Add Div Max Min Mul Pow Sub")
COMPARISONS = _operators("Equal Greater GreaterOrEqual Less LessOrEqual")
BROADCASTING = (
    ARITHMETIC | COMPARISONS | _operators("And BitwiseAnd Mean Mod Or PRelu Sum Where Xor")
)
"""Element-wise in all their operands."""

ELEMENTWISE = UNARY - {"Identity"} | BROADCASTING | {"Cast"}
COMMUTATIVE = _operators("Add And BitwiseAnd Equal Max Mean Min Mul Or Sum Xor")

RESHAPES = _operators("Flatten Identity Reshape Squeeze Unsqueeze")
"""They keep the elements in their order."""

MOVING = RESHAPES | _operators(
    """Concat DepthToSpace Expand Gather GatherElements GatherND Pad ScatterElements ScatterND Slice
    SpaceToDepth Split Tile Transpose Trilu Where"""
)
"""They copy elements without looking at them."""

SELECTING = (
    MOVING
    | COMPARISONS
    | _operators("ArgMax ArgMin Clip Max MaxPool Min ReduceMax ReduceMin Relu Sign TopK")
)
"""They move or compare elements, so any type that holds the operands holds the result."""

EXACT = SELECTING | _operators(
    """Abs Cast CastLike Ceil Compress Dropout Floor GlobalMaxPool Hardmax If IsInf IsNaN Loop Neg
    NonMaxSuppression NonZero OneHot Range Round Scan"""
)
"""They do no arithmetic that rounds."""

REDUCTIONS = _operators(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare"""
)
POOLS = _operators("AveragePool GlobalAveragePool GlobalMaxPool LpPool MaxPool")
PRODUCTS = _operators("Conv ConvTranspose Gemm MatMul")
RANDOM = _operators("Bernoulli Dropout Multinomial RandomNormalLike RandomUniformLike")
SHAPE_READERS = _operators("Shape Size")
