"""`--against MODEL`: a second model, whose outputs are the expected values."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError, UnsupportedError, located, quoted
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import open_source, read_sources
from nnconv.converter.frontends.onnx_model import checking, loading
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.source import Reading
from nnconv.validators.accuracy.comparison import is_inexact
from nnconv.validators.accuracy.expected_outputs import fastest_oracles
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.oracle import Run, load_on_cpu
from nnconv.validators.models.signature import bind_sizes
from nnconv.validators.models.source_model import SourceModel


class OtherModel:
    """It takes and gives tensors under the names of the model that is tested."""

    def __init__(self, path: Path, tested: SourceModel, reading: Reading) -> None:
        if not path.exists():
            hint = "--against takes a model, or a device such as cpu or openvino:cpu"
            raise InputError("there is no such file or folder", hint).at(path)
        document, _ = open_source(path, reading)
        self.path, self._reading = document.path, reading
        self._run: Run | None = None
        settings = reading.settings
        is_onnx = self.path.suffix.lower() == ".onnx"
        self._runs_from_file = is_onnx and not (settings.inputs or settings.outputs)
        with located(self.path):
            other = _interface(document) if self._runs_from_file else self.model
            self._signature, self._defaults = other.signature(()), other.defaults
            self._optional = other.signature().keys() - self._signature.keys()
            self._renamed = _only_pair(self._signature, tested.signature(()))
            self.outputs = {
                name: name for name in tested.output_types if name in other.output_types
            }
            """For each of the tested model's outputs that this one has, its name here."""
            if not self.outputs and len(tested.output_types) == len(other.output_types) == 1:
                self.outputs = _only_pair(tested.output_types, other.output_types)
            if not self.outputs:
                theirs, ours = _listed(other.output_types), _listed(tested.output_types)
                cause = f"its outputs are {theirs}, but those of the tested model are {ours}"
                raise InputError(cause, "outputs are matched by name, unless each model has one")

    @cached_property
    def model(self) -> SourceModel:
        source, *others = read_sources(self.path, self._reading)
        if others:
            raise InputError(f"it has {len(others) + 1} graphs, and --against takes one")
        return source_model(source.build())

    @property
    def input_names(self) -> Collection[str]:
        return self._signature.keys()

    def inputs_from(self, given: Mapping[str, Array]) -> dict[str, Array]:
        """Its own inputs, in its own types. Data that does not fit is refused."""
        inputs = {name: given[name] for name in self._optional & given.keys()}
        with located(f"--against {self.path}"):
            for name, (dtype, _) in self._signature.items():
                key = name if name in given else self._renamed.get(name, name)
                if (data := given.get(key, self._defaults.get(name))) is None:
                    hint = f"inputs are matched by name, and the data has {_listed(given)}"
                    raise InputError(f"there is no data for its input {quoted(name)}", hint)
                inputs[name] = _cast(data, dtype)
            bind_sizes(self._signature, inputs)
        return inputs

    def run(
        self, given: Mapping[str, Array], samples: int, threads: int | None
    ) -> dict[str, Array]:
        inputs = self.inputs_from(given)
        try:
            self._run = self._run or self._load(inputs, samples, threads)
            outputs = self._run(inputs)
        except UnsupportedError as error:
            raise InputError(error.cause).at(f"--against {self.path}") from None
        return {ours: outputs[theirs] for ours, theirs in self.outputs.items() if theirs in outputs}

    def _load(self, inputs: Mapping[str, Array], samples: int, threads: int | None) -> Run:
        if self._runs_from_file:
            return load_on_cpu(self.path, threads)
        if isinstance(source := self.model.for_lowering(), ir.Model):
            with loadable(source) as stored:
                return load_on_cpu(stored, threads)
        return fastest_oracles(self.model, inputs, samples)[0].run


def _interface(document: Document) -> SourceModel:
    """An ONNX model's inputs and outputs alone. Reading its nodes and weights would be slow."""
    proto = loading.parse_model(document.data)
    inputs = {x.name for x in proto.graph.input}
    defaults = [x for x in proto.graph.initializer if x.name in inputs]
    graph = onnx.GraphProto(
        input=proto.graph.input, output=proto.graph.output, initializer=defaults
    )
    with checking.quietly():
        return source_model(
            ir.Model(ir.serde.deserialize_graph(graph), ir_version=proto.ir_version)
        )


def _only_pair(first: Collection[str], second: Collection[str]) -> dict[str, str]:
    """If each has just one name that the other lacks, those two stand for the same tensor."""
    a, b = {*first} - {*second}, {*second} - {*first}
    return {a.pop(): b.pop()} if len(a) == len(b) == 1 else {}


def _cast(data: Array, dtype: ir.DataType) -> Array:
    """Exports of one model differ in the width of their inputs. Floats are rounded."""
    if dtype.is_string() or data.dtype == dtype.numpy() or data.dtype.kind in "OUST":
        return data
    with np.errstate(all="ignore"):
        cast = data.astype(dtype.numpy())
    if dtype.is_floating_point() or is_inexact(data):
        return cast if dtype.is_floating_point() and is_inexact(data) else data
    return cast if (cast == data).all() else data


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(quoted, names))
