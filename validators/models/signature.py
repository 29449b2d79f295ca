"""A model's inputs, and the check that data fits them."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Shape, names_in, shape_text

type Signature = Mapping[str, tuple[ir.DataType, Shape | None]]
"""Each input's type and, if its rank is known, its shape."""


def bind_sizes(signature: Signature, given: Mapping[str, Array]) -> dict[str, int]:
    """The sizes that data gives to named dimensions. Data that does not fit is refused."""
    sizes: dict[str, int] = {}
    for name, (dtype, shape) in signature.items():
        if name not in given:
            continue
        data = given[name]
        wanted = Desc(dtype, data.shape if shape is None else shape)
        same_type = data.dtype == dtype.numpy() or dtype == ir.DataType.STRING
        if not (wanted.bind(data.shape, sizes) and same_type):
            got = f"{data.dtype.name}{shape_text(data.shape)}"
            held = [f"{n} = {size}" for n, size in sizes.items() if n in names_in(wanted.shape)]
            hint = f"the data so far makes {', '.join(held)}" if held and same_type else None
            if not same_type and data.dtype in (np.float64, np.int64):
                hint = f"its values do not all fit in {dtype.numpy().name}"
            if data.dtype.kind == "f" and dtype.is_integer():
                hint = f"save it as integers, with .astype({dtype.numpy().name!r})"
            raise InputError(f"the input {quoted(name)} is {wanted}, but its data is {got}", hint)
    return sizes
