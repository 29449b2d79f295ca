"""One `test_data_set_N` folder of ONNX's test data: `input_0.pb`, `output_0.pb` and so on."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, located
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.validators.cases import data_files

TOLERANCE = Tolerance("ATOL", 1e-7, 1e-3)
"""That of ONNX's own test runner."""

type Types = Mapping[str, ir.DataType | None]
"""A model's inputs or outputs, in order. None is not a tensor."""
type Load = Callable[[str], ir.TensorProtocol]


class OtherModelError(InputError):
    """A data set was not made for this model."""


def read(
    folder: Path, inputs: Types, outputs: Types, load: Load
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The inputs and the expected outputs. `load` is given each file's name."""
    for stray in data_files.matching(folder, r"(?!(in|out)put_\d+\.pb$).*\.(pb|np[yz])"):
        hint = "name the files input_0.pb, output_0.pb and so on"
        raise InputError(f"{stray.name} would be passed over", hint)
    return _tensors(folder, "input", inputs, load), _tensors(folder, "output", outputs, load)


def _tensors(folder: Path, kind: str, types: Types, load: Load) -> dict[str, Array]:
    """Each file goes to the value that it names or, failing that, to the one at its number."""
    arrays, names = {}, [*types]
    for index, file in data_files.numbered(folder, rf"{kind}_(\d+)\.pb").items():
        with located(file):
            if index >= len(names):
                raise OtherModelError(f"the model has only {len(names)} {kind}s")
            if types[names[index]] is None:
                raise InputError("only tensors can be compared, not sequences, maps or optionals")
            tensor = load(file)
        name = tensor.name if tensor.name and tensor.name in types else names[index]
        arrays[name] = _as_declared(tensor.numpy(), types[name])
    return arrays


def _as_declared(array: Array, declared: ir.DataType | None) -> Array:
    if array.dtype.kind in "SO":
        texts = [text.decode(errors="replace") for text in array.ravel().tolist()]
        return np.array(texts, object).reshape(array.shape)
    # Test data from before NumPy could hold bfloat16 stores its bits.
    if declared == ir.DataType.BFLOAT16 and array.dtype == np.uint16:
        return array.view(ir.DataType.BFLOAT16.numpy())
    return array
