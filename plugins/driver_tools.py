"""What drivers share: a check of options, facts about a machine or model, tensors as bytes."""

import platform
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

import onnx
import onnx_ir as ir

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.graph.datatypes import Array


def check_options(device: str, given: Iterable[str], known: Collection[str]) -> None:
    """For a runtime that would ignore an option that it does not know."""
    for key in given:
        if key not in known:
            hint = did_you_mean(key, [*known]) or f"use one of: {', '.join(known)}"
            raise InputError(f"--option: {device} does not take {quoted(key)}", hint)


@cache
def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def without_weights(model: bytes | Path) -> onnx.ModelProto:
    """A model as it is in its own file: a data file beside it is not read."""
    return onnx.load_from_string(model if isinstance(model, bytes) else model.read_bytes())


def interface(model: onnx.ModelProto) -> tuple[list[str], list[str]]:
    """The names of the inputs that need data, and of the outputs, in order."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [x.name for x in model.graph.input if x.name not in weights]
    return inputs, [x.name for x in model.graph.output]


def named_axes(model: bytes | Path) -> dict[str, tuple[str, int]]:
    """For each named dimension, an input and an axis that have it."""
    return {
        dim.dim_param: (x.name, axis)
        for x in without_weights(model).graph.input
        for axis, dim in enumerate(x.type.tensor_type.shape.dim)
        if dim.dim_param
    }


def packed(array: Array) -> bytes:
    """An array as ONNX lays it out, with two 4-bit numbers to a byte."""
    return ir.Tensor(array).tobytes()


def unpacked(data: bytes, dtype: ir.DataType, shape: Sequence[int]) -> Array:
    proto = onnx.TensorProto(dims=shape, data_type=dtype.value, raw_data=data)
    return onnx.numpy_helper.to_array(proto)
