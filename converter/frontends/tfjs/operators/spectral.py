"""Complex numbers, each held as two real tensors, and Fourier transforms."""

from functools import partial
from typing import Any

import onnx_ir as ir

from nnconv.converter.errors import InputError
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.values import Complex
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Converter, Table, integer
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand

_PART_BY_PART = """Add AddN AddV2 Concat ConcatV2 ExpandDims Gather GatherV2 Neg Pack Pad Reshape
    ReverseV2 Slice Squeeze StridedSlice Sub Tile Transpose ZerosLike""".split()  # noqa: SIM905


def _complex(b: Builder, x: Operand | Complex) -> Complex:
    if isinstance(x, Complex):
        return x
    real = arithmetic.floats(b, x)
    return Complex(real, shaping.fill(b, x.shape, 0, real.dtype))


def magnitude(b: Builder, node: TfNode, z: Complex) -> Operand:
    return b.sqrt(b.add(b.mul(z.real, z.real), b.mul(z.imag, z.imag)))


def multiply(b: Builder, node: TfNode, *factors: Operand | Complex) -> Complex:
    x, y = (_complex(b, factor) for factor in factors)
    real = b.sub(b.mul(x.real, y.real), b.mul(x.imag, y.imag))
    return Complex(real, b.add(b.mul(x.real, y.imag), b.mul(x.imag, y.real)))


def fourier(b: Builder, z: Operand | Complex, inverse: bool = False) -> Complex:
    *outer, length, _ = (signals := shaping.stack(b, _complex(b, z), -1)).shape
    spectra = b.dft(shaping.reshape(b, signals, (product(outer), length, 2)), inverse=inverse)
    return Complex(*indexing.unstack(b, shaping.reshape(b, spectra, signals.shape), -1))


def _fitted(b: Builder, x: Operand, length: int) -> Operand:
    """`x` cut or padded to `length` on its last axis."""
    size = b.number(x.shape[-1], "the length of a signal")
    padded = shaping.pad(b, x, [*[(0, 0)] * (x.rank - 1), (0, max(length - size, 0))])
    return indexing.window(b, padded, -1, 0, length)


def real_fourier(b: Builder, node: TfNode, x: Operand, length: Operand | None = None) -> Complex:
    x = _fitted(b, x, integer(b, length, "fft_length")) if length else x
    bins: Dim = x.shape[-1] // 2 + 1
    return Complex(*(indexing.window(b, part, -1, 0, bins) for part in fourier(b, x)))


def inverse_real_fourier(
    b: Builder, node: TfNode, z: Complex, length: Operand | None = None
) -> Operand:
    count = 2 * (b.number(z.real.shape[-1], "the number of bins") - 1)
    count = integer(b, length, "fft_length") if length else count
    real, imag = (_fitted(b, part, count // 2 + 1) for part in z)
    mirror = {real.rank - 1: indexing.Span((count - 1) // 2, 0, -1)}
    whole = Complex(
        shaping.concat(b, [real, indexing.strided(b, real, mirror)], -1),
        shaping.concat(b, [imag, indexing.strided(b, b.neg(imag), mirror)], -1),
    )
    return fourier(b, whole, inverse=True).real


def _part_by_part(convert: Converter, b: Builder, node: TfNode, *inputs: Any) -> Complex:
    real, imag = ([x[part] if isinstance(x, Complex) else x for x in inputs] for part in (0, 1))
    return Complex(convert(b, node, *real), convert(b, node, *imag))


def _either(
    real: Converter, complex: Converter | None, b: Builder, node: TfNode, *inputs: Any
) -> Any:
    if not any(isinstance(x, Complex) for x in inputs):
        return real(b, node, *inputs)
    if complex is None:
        raise InputError("it does not take complex numbers")
    return complex(b, node, *inputs)


def with_complex_numbers(real: Table) -> Table:
    """The operators on real numbers, each with its complex form if it has one, and this family."""

    def cast(b: Builder, node: TfNode, x: Operand | Complex) -> Any:
        if node.get("DstT") == ir.DataType.COMPLEX64:
            return _complex(b, x)
        return real["Cast"](b, node, x.real if isinstance(x, Complex) else x)

    complex: Table = {
        **{op: partial(_part_by_part, real[op]) for op in _PART_BY_PART},
        **{op: real[op] for op in ("Identity", "IdentityN", "Snapshot", "StopGradient")},
        "Abs": magnitude,
        "Mul": multiply,
        "Shape": lambda b, node, z: b.shape_of(z.real),
    }
    return {
        **{op: partial(_either, convert, complex.get(op)) for op, convert in real.items()},
        "Cast": cast,
        "Complex": lambda b, node, real, imag: Complex(real, imag),
        "ComplexAbs": partial(_either, real["Abs"], magnitude),
        "FFT": lambda b, node, z: fourier(b, z),
        "IFFT": lambda b, node, z: fourier(b, z, inverse=True),
        "IRFFT": inverse_real_fourier,
        "Imag": lambda b, node, z: _complex(b, z).imag,
        "RFFT": real_fourier,
        "Real": lambda b, node, z: _complex(b, z).real,
    }
