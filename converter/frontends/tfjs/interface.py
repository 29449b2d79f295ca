"""What graph models and layers models have in common: inputs, outputs, cuts and errors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.errors import InputError, NnconvError, located, printable, quoted
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, UINT8
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dim, Shape, Symbol
from nnconv.converter.graph.graph import Operand
from nnconv.converter.source import Reading, UnknownRankError

_AXIS_NAMES = {3: ("length",), 4: ("height", "width"), 5: ("depth", "height", "width")}
_MISMATCHES = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


class Declared(NamedTuple):
    """An input as the model declares it. None is a size, or a whole shape, that it leaves open."""

    dtype: ir.DataType
    shape: Sequence[int | None] | None


def declare_inputs(
    b: Builder, declared: Mapping[str, Declared], reading: Reading, *, one_batch: bool
) -> dict[str, Operand]:
    """Add the model's inputs, with names for their open sizes unless --shape gives numbers."""
    given = reading.settings.shapes
    if unknown := [name for name, x in declared.items() if x.shape is None and name not in given]:
        listed = ", ".join(map(quoted, unknown))
        raise UnknownRankError(f"the model does not state the shape of {listed}", _ask_for(unknown))
    shapes = {}
    for name, (_, shape) in declared.items():
        prefix = "".join(c if c.isalnum() else "_" for c in name) + "_"
        sizes = given[name] if shape is None else shape
        shapes[name] = _named(sizes, prefix if len(declared) > 1 else "", one_batch)
    pinned = reading.sizes(shapes)
    inputs = {}
    for name, (dtype, _) in declared.items():
        with located(f"input {quoted(name)}"):
            desc = Desc(ir.DataType.BOOL if dtype == UINT8 else dtype, shapes[name])
            x = b.input(name, desc.pinned(pinned))
        inputs[name] = b.fromBool(x) if dtype == UINT8 else x
    return inputs


def _ask_for(names: Sequence[str]) -> str:
    options = " ".join(f"--shape {printable(name)}=SIZES" for name in names)
    return f"give it with {options}, where SIZES is such as 1,224,224,3, or empty for a scalar"


def _named(sizes: Sequence[int | None], prefix: str, one_batch: bool) -> Shape:
    spatial = _AXIS_NAMES.get(len(sizes), ())
    names = ["batch", *spatial, "channels"] if spatial else ["batch"]
    if spatial and sizes[1] is not None and sizes[-1] is None and sizes[-2] is None:
        names = ["batch", "channels", *spatial]
    dims: list[Dim] = []
    for axis, size in enumerate(sizes):
        name = names[axis] if axis < len(names) else f"axis{axis}"
        shared = one_batch and axis == 0
        dims.append(Symbol.named(name if shared else prefix + name) if size is None else size)
    return tuple(dims)


def declare_cut(
    name: str, reading: Reading, trace: Callable[[], Operand], dtype: ir.DataType = FLOAT32
) -> Declared:
    """An input made by --inputs. `trace` converts the part that is cut away, to see its shape."""
    try:
        x = trace()
    except InputError as error:
        if name in reading.settings.shapes:
            return Declared(dtype, None)
        cause = f"the shape of {quoted(name)} cannot be worked out: {error.cause}"
        raise InputError(cause, _ask_for([name])) from None
    if name in reading.settings.shapes:
        return Declared(x.dtype, None)
    return Declared(x.dtype, [dim if isinstance(dim, int) else None for dim in x.shape])


def declare_output(b: Builder, name: str, x: object) -> None:
    if not isinstance(x, Operand):
        cause = f"the output {quoted(name)} is not a tensor of real numbers"
        raise InputError(cause, "choose other outputs with --outputs")
    b.label = name
    b.graph.output(name, b.toBool(x) if x.dtype == UINT8 else x)


@contextmanager
def expecting(complaint: str) -> Iterator[None]:
    """For code that unpacks what TensorFlow or Keras would have written, and may find other."""
    try:
        yield
    except _MISMATCHES as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{complaint}: {printable(detail[:200])}") from error


@contextmanager
def converting(b: Builder, noun: str, name: str, kind: str) -> Iterator[None]:
    """Label the operators, and the errors, that come from one node or layer."""
    outer, b.label = b.label, name
    try:
        with expecting("its inputs or settings are not valid"):
            yield
    except NnconvError as error:
        raise error.at(f"{noun} {quoted(name)} ({printable(kind)})") from error.__cause__
    finally:
        b.label = outer


def unsupported(noun: str, uses: Iterable[tuple[str, str]], export: str) -> InputError:
    """The error that lists every (kind, name) for which there is no converter."""
    names: dict[str, set[str]] = {}
    for kind, name in uses:
        names.setdefault(kind, set()).add(quoted(name))
    lines = [f"{printable(kind)} ({', '.join(sorted(names[kind]))})" for kind in sorted(names)]
    return InputError(
        f"unsupported {noun}{'s' * (len(lines) > 1)}: {'; '.join(lines)}",
        f"cut the model with --inputs and --outputs, or add to {export} in a --plugin",
    )
