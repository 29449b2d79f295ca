"""What a frontend is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Shape, Symbol, shape_text
from nnconv.converter.graph.extraction import cut, pin
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.operator import Operator
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.selection import selects
from nnconv.converter.settings import Settings

if TYPE_CHECKING:
    from nnconv.converter.frontends.formats import Formats

type Model = Graph | ir.Model
"""What a frontend builds: a graph of WebNN operators or, from an ONNX source, that model."""

type ShapeInferrer = Callable[[ir.Model], Sequence[tuple[ir.DataType, ir.Shape | None]] | None]
"""A runtime's view of a model's outputs, for operators that ONNX lacks. None if it has none."""

_MOST_NAMES_LISTED = 20


class UnknownRankError(InputError):
    """An input declares no shape. --shape, or the data beside the model, can give it one."""


@dataclass(frozen=True)
class Example:
    """Data that came with a graph. Either mapping may be partial or empty."""

    inputs: Mapping[str, Array] = field(default_factory=dict)
    expected: Mapping[str, Array] = field(default_factory=dict)
    tolerance: Tolerance | None = None
    accelerator_tolerance: Tolerance | None = None
    """Takes the place of `tolerance` on a GPU or NPU."""


@dataclass(frozen=True)
class Source:
    """One graph in a file. It is built on demand, so a bad one does not stop its neighbours."""

    path: Path
    name: str
    build: Callable[[], Model]
    """Returns a new graph each time, cut and pinned as the settings say."""
    example: Callable[[], Example] = Example


@dataclass(frozen=True)
class Extensions:
    """What plugins, built in or not, teach the converter."""

    operators: Mapping[str, Operator]
    formats: Formats
    tfjs_operators: Mapping[str, Callable[..., Any]]
    tfjs_layers: Mapping[str, Callable[..., Any]]
    shape_inferrers: Mapping[str, ShapeInferrer]


@dataclass
class Reading:
    """The state that frontends share while they read a run's sources."""

    extensions: Extensions
    settings: Settings = field(default_factory=Settings)
    files: dict[Path, None] = field(default_factory=dict)
    """Every file read so far, in order."""
    used_shapes: set[str] = field(default_factory=set)
    """The entries of `settings.shapes` that have matched something."""
    shape_names: dict[str, None] = field(default_factory=dict)
    """The inputs and named dimensions that they could have matched."""

    def finish(self, graph: Graph) -> Graph:
        """Apply --inputs, --outputs and --shape to a graph that was read whole."""
        graph = cut(graph, self.settings.inputs, self.settings.outputs)
        return pin(graph, self.sizes({name: x.shape for name, x in graph.inputs.items()}))

    def sizes(self, inputs: Mapping[str, Shape]) -> dict[str, int]:
        """The size that --shape gives to each named dimension of these inputs."""
        sizes: dict[str, int] = {}
        names = {dim.name for shape in inputs.values() for dim in shape if isinstance(dim, Symbol)}
        self.shape_names |= dict.fromkeys([*inputs, *sorted(filter(None, names))])
        for name, given in self.settings.shapes.items():
            if name in inputs:
                _match(name, inputs[name], given, sizes)
            elif name in names:
                _match(name, (Symbol.named(name),), given, sizes)
            else:
                continue
            self.used_shapes.add(name)
        return sizes

    def refuse_unused_shapes(self) -> None:
        """Once every source has been built, a --shape that matched nothing is a mistake."""
        for name in self.settings.shapes:
            if name not in self.used_shapes:
                raise unused_shape(name, [*self.shape_names])

    def file_beside(self, model: Path, name: str) -> Path:
        """The file that a model refers to, which has to be in the model's folder or below it."""
        relative = Path(name.replace("\\", "/"))
        if "\0" in name or relative.anchor or ".." in relative.parts:
            hint = "put the file in that folder, and refer to it by a relative path"
            raise InputError(f"{quoted(name)} is outside the model's folder", hint)
        path = model.parent / relative
        try:
            found = path.is_file()
        except OSError:
            found = False
        if not found:
            raise InputError(f"the file {quoted(name)} is missing from the model's folder")
        if not _belongs_with(model, path.resolve()):
            hint = "copy the file there, or link the model to the same place"
            raise InputError(f"{quoted(name)} is a link that leaves the model's folder", hint)
        self.files[path] = None
        return path


def only_source(sources: Sequence[Source], select: str | None) -> Source:
    selected = [source for source in sources if selects(select, source.name)]
    if not selected:
        raise InputError(f"no case matches {quoted(select)}" if sources else "there is no graph")
    if len(selected) > 1:
        raise InputError(f"it has {len(selected)} graphs", "choose one with -k")
    return selected[0]


def unused_shape(name: str, known: Sequence[str] = ()) -> InputError:
    hint = f"the names are: {', '.join(map(quoted, known[:_MOST_NAMES_LISTED]))}" if known else None
    return InputError(f"--shape: no input or dimension is named {quoted(name)}", hint)


def _belongs_with(model: Path, real: Path) -> bool:
    """In a cache of links, a model and its weights point into one store, or at build outputs."""
    homes = (model.parent.resolve(), model.resolve().parent)
    return any(map(real.is_relative_to, homes)) or "bazel-out" in real.parts


def _match(name: str, shape: Shape, given: Sequence[int], sizes: dict[str, int]) -> None:
    fits = len(shape) == len(given) and all(
        size == (dim if isinstance(dim, int) else sizes.setdefault(str(dim), size))
        for dim, size in zip(shape, given, strict=True)
    )
    if not fits:
        pinned = "".join(f", with {dim} = {size}" for dim, size in sizes.items())
        raise InputError(
            f"--shape {name}={shape_text(given)} does not fit {shape_text(shape)}{pinned}"
        )
