"""matmul and gemm."""

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Operator, Options, Value
from nnconv.plugins.operators._checks import check_operand
from nnconv.plugins.operators._lowering import as_onnx, plain
from nnconv.plugins.operators._numbers import Finite


def infer_matmul(o: Options, a: Desc, b: Desc) -> Desc:
    check_operand("b", b, a.dtype)
    _check_inner(a.shape[-1], b.shape[-2])
    return a.with_shape((*api.broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))


def matmul_budget(o: Options, a: Desc, b: Desc) -> int:
    return 2 * api.known(a.shape[-1], "the number of columns of a")


class Gemm(Options):
    alpha: Finite = 1.0
    beta: Finite = 1.0
    a_transpose: bool = False
    b_transpose: bool = False


def infer_gemm(o: Gemm, a: Desc, b: Desc, c: Desc | None = None) -> Desc:
    check_operand("b", b, a.dtype)
    check_operand("c", c, a.dtype)
    rows, a_inner = a.shape[::-1] if o.a_transpose else a.shape
    b_inner, columns = b.shape[::-1] if o.b_transpose else b.shape
    _check_inner(a_inner, b_inner)
    if c is not None and not api.broadcasts_to(c.shape, (rows, columns)):
        raise InputError(f"c is {c}, which does not broadcast to {api.shape_text((rows, columns))}")
    return a.with_shape((rows, columns))


def lower_gemm(op: Emitter, o: Gemm, a: Value, b: Value, c: Value | None) -> Value:
    return op.Gemm(a, b, c, alpha=o.alpha, beta=o.beta, transA=o.a_transpose, transB=o.b_transpose)


def gemm(o: Gemm, a: Array, b: Array, c: Array | None) -> Array:
    y: Array = o.alpha * ((a.T if o.a_transpose else a) @ (b.T if o.b_transpose else b))
    return y if c is None else y + o.beta * c


def gemm_budget(o: Gemm, a: Desc, b: Desc, c: Desc | None = None) -> int:
    inner = api.known(a.shape[0 if o.a_transpose else 1], "the number of columns of a")
    adds_c = c is not None and o.beta != 0
    return 2 * inner + (o.alpha != 1) + adds_c + (adds_c and o.beta != 1)


def _check_inner(columns: api.Dim, rows: api.Dim) -> None:
    if api.differ(columns, rows):
        raise InputError(f"a has {columns} columns, but b has {rows} rows")


OPERATORS = [
    Operator(
        "matmul",
        Options,
        infer_matmul,
        as_onnx("MatMul"),
        plain(np.matmul),
        ranks=dict.fromkeys("ab", range(2, api.MAX_RANK + 1)),
        budget=matmul_budget,
    ),
    Operator(
        "gemm",
        Gemm,
        infer_gemm,
        lower_gemm,
        gemm,
        ranks={"a": 2, "b": 2, "c": range(3)},
        budget=gemm_budget,
    ),
]
