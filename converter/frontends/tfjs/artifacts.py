"""The parts of a `model.json`, and its weights, which stay in their shards until needed."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, did_you_mean, quoted, require
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8, Array
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Operand
from nnconv.converter.graph.weights import StoredTensor
from nnconv.converter.source import Reading

TYPES = {"float32": FLOAT32, "int32": INT32, "bool": UINT8}
"""The types that tfjs computes in. Truth values are uint8, as in WebNN."""

_LARGEST_EAGER_BYTES = 4096
"""Axes, sizes and biases are looked at again and again, so they are read once."""


class Quantization(msgspec.Struct):
    dtype: Literal["uint8", "uint16", "float16"]
    scale: float | None = None
    min: float | None = None


class WeightSpec(msgspec.Struct):
    name: str
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    dtype: Literal["float32", "int32", "bool", "complex64", "string"]
    quantization: Quantization | None = None

    @property
    def stored_as(self) -> np.dtype[Any]:
        return np.dtype(self.quantization.dtype if self.quantization else self.dtype)


class WeightGroup(msgspec.Struct):
    paths: list[str]
    weights: list[WeightSpec]


class Artifacts(msgspec.Struct, rename="camel"):
    model_topology: dict[str, Any]
    weights_manifest: list[WeightGroup] = []
    signature: dict[str, Any] | None = None
    user_defined_metadata: dict[str, Any] | None = None


def with_whole_numbers(value: Any) -> Any:
    """Parsed JSON as JavaScript sees it, where 3.0 is 3."""
    if isinstance(value, dict):
        return {key: with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_whole_numbers, value))
    return (
        int(value) if isinstance(value, float) and abs(value) < 2**31 and value % 1 == 0 else value
    )


class Shards:
    """Files that are read as if they were joined end to end."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.starts = [0, *accumulate(path.stat().st_size for path in paths)]

    def require(self, end: int, *, last: bool = False) -> None:
        """The shards reach this far and, if these are the last bytes, no further than padding."""
        spare = self.starts[-1] - end
        if spare < 0 or (last and spare >= 4):
            needed = f"{end:,} bytes{'' if last else ' or more'}"
            raise InputError(
                f"the weights need {needed}, but the shards have {self.starts[-1]:,}",
                "a shard is cut short, compressed, a Git LFS pointer, or from another model",
            )

    def pieces(self, offset: int, length: int) -> Iterator[tuple[Path, int, int]]:
        """The file, offset and length of each piece of a range."""
        self.require(end := offset + length)
        while offset < end:
            shard = bisect_right(self.starts, offset) - 1
            stop = min(end, self.starts[shard + 1])
            yield self.paths[shard], offset - self.starts[shard], stop - offset
            offset = stop

    def read(self, offset: int, length: int) -> Array:
        data = np.empty(length, np.uint8)
        rest = data.data
        for path, start, count in self.pieces(offset, length):
            with path.open("rb") as file:
                file.seek(start)
                require(file.readinto(rest[:count]) == count, f"{quoted(path.name)} has shrunk")
            rest = rest[count:]
        return data


class Weights:
    """The tensors of a manifest, by name."""

    def __init__(self, manifest: Sequence[WeightGroup], model: Path, reading: Reading) -> None:
        self._shards = Shards([reading.file_beside(model, n) for g in manifest for n in g.paths])
        self._places: dict[str, tuple[WeightSpec, int]] = {}
        self._operands: dict[str, Operand] = {}
        offset = 0
        for spec in (spec for group in manifest for spec in group.weights):
            self._places[spec.name] = spec, offset
            offset = self._end_of(spec, offset)
        self._shards.require(offset, last=True)

    @property
    def specs(self) -> Mapping[str, WeightSpec]:
        return {name: spec for name, (spec, _) in self._places.items()}

    def spec(self, name: str) -> WeightSpec:
        if name not in self._places:
            hint = did_you_mean(name, [*self._places])
            raise InputError(f"the manifest has no weight named {quoted(name)}", hint)
        return self._places[name][0]

    def operand(self, name: str) -> Operand:
        if name not in self._operands:
            spec = self.spec(name)
            if spec.dtype not in TYPES:
                raise InputError(f"{quoted(name)} is of type {spec.dtype}, which is not supported")
            tensor = self._tensor(spec)
            self._operands[name] = Operand(Desc(tensor.dtype, tuple(spec.shape)), name, tensor)
        return self._operands[name]

    def array(self, name: str) -> Array:
        spec, offset = self._places[name]
        data = self._shards.read(offset, _length(spec)).view(spec.stored_as).reshape(spec.shape)
        if spec.dtype == "complex64":
            return data
        if (packing := spec.quantization) and packing.dtype != "float16":
            if packing.scale is None or packing.min is None:
                raise InputError(f"the quantization of {quoted(name)} lacks its scale or its min")
            levels = np.arange(np.iinfo(packing.dtype).max + 1) * packing.scale + packing.min
            rounded = levels if spec.dtype == "float32" else np.floor(levels + 0.5)
            with np.errstate(all="ignore"):
                data = rounded.astype(TYPES[spec.dtype].numpy())[data]
        return np.asarray(data, TYPES[spec.dtype].numpy())

    def _tensor(self, spec: WeightSpec) -> ir.TensorProtocol:
        if _length(spec) <= _LARGEST_EAGER_BYTES:
            return self._load(spec.name)
        dtype = TYPES[spec.dtype]
        pieces = [*self._shards.pieces(self._places[spec.name][1], _length(spec))]
        if len(pieces) == 1 and not spec.quantization:
            return StoredTensor(*pieces[0][:2], dtype, spec.shape)
        return ir.LazyTensor(partial(self._load, spec.name), dtype, ir.Shape(spec.shape))

    def _load(self, name: str) -> ir.TensorProtocol:
        return ir.Tensor(self.array(name))

    def _end_of(self, spec: WeightSpec, offset: int) -> int:
        if spec.dtype != "string":
            return offset + _length(spec)
        self._shards.require(offset + 4 * math.prod(spec.shape))
        for _ in range(math.prod(spec.shape)):
            offset += 4 + int(self._shards.read(offset, 4).view("<u4")[0])
        return offset


def _length(spec: WeightSpec) -> int:
    return math.prod(spec.shape) * spec.stored_as.itemsize
