"""Tensors as bare bytes: little-endian, row-major, and with 4-bit types packed in pairs."""

import math

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, require
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.desc import Desc


def byte_length(desc: Desc) -> int:
    """Named dimensions count as 1."""
    elements = math.prod(dim for dim in desc.shape if isinstance(dim, int))
    return -(-elements * desc.dtype.bitwidth // 8)


def sizes_of(desc: Desc) -> list[int]:
    sizes = [dim for dim in desc.shape if isinstance(dim, int)]
    require(len(sizes) == desc.rank, f"{desc} holds data, so its sizes must be numbers")
    return sizes


def tensor_of(desc: Desc, data: bytes | bytearray) -> ir.TensorProtocol:
    if len(data) != byte_length(desc):
        raise InputError(f"the data has {len(data):,} bytes, but {desc} has {byte_length(desc):,}")
    raw = np.frombuffer(data, np.uint8)
    if desc.dtype.bitwidth < 8:
        return ir.PackedTensor(raw, desc.dtype, shape=ir.Shape(sizes_of(desc)))
    return ir.Tensor(raw.view(desc.dtype.numpy()).reshape(sizes_of(desc)))


def bytes_of(array: Array) -> bytes:
    return ir.Tensor(np.asarray(array)).tobytes()
