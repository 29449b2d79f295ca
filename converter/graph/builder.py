"""Builds a graph from a model whose operators are not WebNN's, for frontends and plugins."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, NnconvError
from nnconv.converter.graph.call import call
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8, Array, data_type, type_name
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dim, Factor, Quotient, Symbol, known, names_in, product
from nnconv.converter.graph.graph import Contract, Graph, Node, Operand
from nnconv.converter.graph.operator import Operator
from nnconv.converter.graph.reference import evaluate_node
from nnconv.converter.graph.sizes import Sizes
from nnconv.converter.limits import MAX_OPERATORS

_LARGEST_FOLDED = 1 << 14
"""Larger constant results are left to the passes, which know what is worth storing."""
_NEVER_FOLDED = {"loop", "branch"}
_TYPE_OF_KIND = {"f": FLOAT32, "i": INT32, "u": INT32, "b": UINT8}


class Builder:
    """Like WebNN's MLGraphBuilder, with options as keywords: `b.reduceSum(x, axes=[1])`.

    Numbers and arrays may stand for operands. Operators on constants are computed at once.
    """

    def __init__(self, operators: Mapping[str, Operator], contract: Contract = "webnn") -> None:
        self.graph = Graph(operators, contract)
        self.sizes = Sizes()
        self.label = ""
        """The node or layer that new operators come from."""
        self.origins: dict[Operand, object] = {}
        """What one converter knows about its result that a later one can use."""
        self.steps = 0
        self.input_symbols: set[str] = set()

    def __getattr__(self, name: str) -> Callable[..., Operand]:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self.call, name)

    def call(self, name: str, /, *arguments: Any, **options: Any) -> Operand:
        """Apply an operator that has one result."""
        (result,) = self.multi(name, *arguments, **options)
        return result

    def multi(self, name: str, /, *arguments: Any, **options: Any) -> list[Operand]:
        """Apply an operator that may have several results."""
        self.spend()
        types = [x.dtype for x in arguments if isinstance(x, Operand) and x.dtype != UINT8]
        given = {key: value for key, value in options.items() if value is not None}

        def as_operand(x: Any) -> Operand:
            return self.constant(x, types[0] if types and not isinstance(x, np.ndarray) else None)

        try:
            results = call(
                self.graph, name, [*arguments, given | {"label": self.label}], as_operand
            )
        except NnconvError as error:
            error.places[:1] = [name]  # its number in this graph means nothing to the user
            raise
        if (folded := self._fold(self.graph.nodes[-1])) is not None:
            self.graph.nodes.pop()
            return folded
        self.sizes.broadcast(self.graph.nodes[-1])
        for result in results:
            self.sizes.notice(result)
        return list(results)

    def spend(self, steps: int = 1) -> None:
        """Count work that is about to be done, so that no file can ask for an endless amount."""
        self.steps += steps
        if self.steps > MAX_OPERATORS:
            raise InputError(f"the model is past the limit of {MAX_OPERATORS:,} operators")

    def constant(self, data: Any, dtype: ir.DataType | None = None) -> Operand:
        """Data as a constant of `dtype`, or else of its own type, with float32 for float64."""
        if isinstance(data, Operand):
            return data
        is_array = isinstance(data, np.ndarray)
        if self.graph.contract == "tfjs" and is_array and dtype != UINT8:
            dtype = _TYPE_OF_KIND[data.dtype.kind]  # the only types that such a model has
        elif dtype is None:
            data = np.asarray(data)
            is_typed = is_array and data.dtype not in (np.float64, np.bool)
            dtype = data_type(data.dtype.name) if is_typed else _TYPE_OF_KIND[data.dtype.kind]
        if dtype.is_integer() and isinstance(data, float) and not data.is_integer():
            cause = f"{data} meets an integer tensor"
            raise InputError(cause, "cast the tensor to float32 first")
        with np.errstate(over="ignore"):
            array = np.asarray(data, dtype.numpy())
        # Not through the graph, which refuses the empty tensors that TensorFlow uses as lists.
        return Operand(Desc(dtype, array.shape), constant=ir.Tensor(array))

    def input(self, name: str, desc: Desc) -> Operand:
        self.sizes.notice(x := self.graph.input(name, desc))
        self.input_symbols.update(names_in(desc.shape))
        return x

    def value(self, x: Operand, what: str) -> Array:
        """The data of an operand that has to be a constant."""
        if x.constant is not None:
            return x.constant.numpy()
        if x in self.sizes.tensors:
            for dim in self.sizes.of(x).flat:
                self.number(dim, what)
        raise InputError(f"{what} must be a constant, but it is computed", self._hint())

    def number(self, dim: Dim, what: str) -> int:
        """A dimension that has to be a number."""
        if self.input_symbols.issuperset(names_in([dim])):
            return known(dim, what)
        raise InputError(f"{what} must be a number, but it is computed", self._hint())

    def dims(self, x: Operand) -> list[Dim]:
        """The elements of an integer tensor, as numbers where they are known, else as symbols."""
        if self.number(product(x.shape), "the length of a list of sizes") > _LARGEST_FOLDED:
            raise InputError(f"{x.desc} is too long for a list of sizes")
        integers = x if x.dtype == INT32 else self.cast(x, type_name(INT32))
        return list(self.sizes.of(integers).flat)

    def dim(self, x: Operand) -> Dim:
        (dim,) = self.dims(x)
        return dim

    def vector(self, dims: Sequence[Dim]) -> Operand:
        """The opposite of `dims`: an int32 tensor that holds these sizes."""
        numbers = [operator.index(dim) for dim in dims if not isinstance(dim, Symbol)]
        if len(numbers) == len(dims):
            return self.constant(numbers, INT32)
        parts = [self._compute(dim) for dim in dims]
        return self.concat(parts, 0) if len(parts) > 1 else parts[0]

    def scalar(self, dim: Dim) -> Operand:
        return self.reshape(self.vector([dim]), [])

    def shape_of(self, x: Operand) -> Operand:
        if all(isinstance(dim, int) for dim in x.shape):
            return self.vector(x.shape)
        self.sizes.tensors[shape := self.call("shape", x)] = np.array(x.shape, object)
        return shape

    @contextmanager
    def recording(self, nodes: list[Node]) -> Iterator[None]:
        """Put new nodes in `nodes`, not in the graph."""
        outer, self.graph.nodes = self.graph.nodes, nodes
        try:
            yield
        finally:
            self.graph.nodes = outer

    def _hint(self) -> str | None:
        pins = " ".join(f"--shape {name}=N" for name in sorted(self.input_symbols))
        return f"if it follows from the input's size, pin that with {pins}" if pins else None

    def _fold(self, node: Node) -> list[Operand] | None:
        """The node's results as constants, if they are known now."""
        if all(x is None or x.constant is not None for x in node.inputs):
            sizes = [product(x.shape) for x in (*node.inputs, *node.outputs) if x]
            small = all(isinstance(size, int) and size <= _LARGEST_FOLDED for size in sizes)
            if not small or node.operator.name in _NEVER_FOLDED:
                return None
            results = evaluate_node(node, [x and self.value(x, "an operand") for x in node.inputs])
        elif (elements := self.sizes.propagate(node)) is None:
            return None
        elif all(type(dim) is int for array in elements for dim in array.flat):
            results = [array.astype(np.int64) for array in elements]
        else:
            self.sizes.tensors.update(zip(node.outputs, elements, strict=True))
            return None
        return list(map(self.constant, results, (x.dtype for x in node.outputs), strict=False))

    def _compute(self, dim: Dim) -> Operand:
        """A dimension as a tensor of shape [1]."""
        if not isinstance(dim, Symbol):
            return self.vector([dim])
        terms = []
        for factors, coefficient in dim.terms.items():
            scale = [] if factors and coefficient == 1 else [self.vector([coefficient])]
            terms.append(reduce(self.mul, [*map(self._factor, factors), *scale]))
        return reduce(self.add, terms)

    def _factor(self, factor: Factor) -> Operand:
        if isinstance(factor, Quotient):
            parts = [factor.dividend, factor.divisor]
            # Only a value can be negative, where dividing is not flooring.
            name = "floorDiv" if self.sizes.has_values(parts) else "div"
            quotient = self.call(name, *map(self._compute, parts))
            self.sizes.tensors[quotient] = np.array([Symbol({(factor,): 1})], object)
            return quotient
        if (name := str(factor)) in self.sizes.values:
            x, index = self.sizes.values[name]
            x = x if x.rank == 1 else self.reshape(x, [product(x.shape)])
        else:
            carrier, index = self.sizes.carriers[name]
            x = self.shape_of(carrier)
        return x if x.shape == (1,) else self.slice(x, [index], [1])
