"""Writes ONNX nodes through onnxscript, for lowerings and for passes: `op.Mul(x, 0.5)`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, reduce
from itertools import compress
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript
from onnx_ir import Value

from nnconv.converter.emit.inference import Inference, schema_of
from nnconv.converter.errors import InputError, quoted
from nnconv.converter.graph.datatypes import INT64
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Broadcast, Dim, Factor, Shape, Symbol

_LARGEST_SHARED_CONSTANT = 256
_ATTRIBUTE_CASTS: dict[ir.AttributeType, Callable[[Any], object]] = {
    ir.AttributeType.INT: int,
    ir.AttributeType.FLOAT: float,
    ir.AttributeType.INTS: lambda values: tuple(map(int, values)),
    ir.AttributeType.FLOATS: lambda values: tuple(map(float, values)),
    ir.AttributeType.STRINGS: tuple,
}


class Emitter(onnxscript.BuilderBase):
    """Adds nodes to a model's graph. Every value that it returns has its type and shape.

    Python numbers and lists become constants of the type that the operator's other operands
    imply; NumPy arrays keep their own type. Attributes that are None are left out.
    """

    def __init__(self, model: ir.Model, reserved: Iterable[str] = ()) -> None:
        super().__init__()
        self.model = model
        self.graph = model.graph
        self.opset = model.opset_imports[""]
        self.origin = ""
        """The source operator that new nodes come from. Their names start with it."""
        self.anchor: ir.Node | None = None
        """The node that new nodes go in front of. Without one, they go last."""
        self._reserved = frozenset(reserved)
        self._serial = 0
        self._inference = Inference(self.opset)
        self._constants: dict[object, Value] = {}
        self._symbols: dict[str, Symbol] = {}
        self._carriers: dict[str, tuple[Value, int]] = {}
        self._listings: dict[object, tuple[list[ir.Node], list[str]]] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return partial(self.emit, op_type)

    def emit(self, op_type: str, /, *inputs: Any, **attributes: Any) -> Value:
        """Add a node with one output."""
        return self.multi(op_type, 1, *inputs, **attributes)[0]

    def multi(self, op_type: str, count: int, /, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add a node with `count` outputs."""
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        operands: Sequence[Any] = inputs
        if not all(isinstance(x, Value) for x in inputs):
            operands = self._cast_inputs(schema_of(op_type, self.opset), inputs)
        name = self.fresh_name(op_type)
        outputs = [Value(name=self.fresh_name(op_type) if i else name) for i in range(count)]
        typed = [
            _attribute(op_type, self.opset, key, value)
            for key, value in attributes.items()
            if value is not None
        ]
        # `call_op` would build the same node, in three times as long.
        self._add_node(ir.Node("", op_type, operands, typed, outputs=outputs, name=name))
        return outputs

    def nodes(self, *op_types: str, nested: bool = False) -> list[ir.Node]:
        """The nodes of these operators, or of any, in order. `nested` enters subgraphs.

        Most passes change nothing, so the graph is listed again only after a change.
        """
        if (key := (self.graph, len(self.graph), nested)) not in self._listings:
            listed = [*(self.graph.all_nodes() if nested else self.graph)]
            self._listings[key] = listed, [node.op_type for node in listed]
        listed, kinds = self._listings[key]
        if not op_types:
            return [*listed]
        return [*compress(listed, map(frozenset(op_types).__contains__, kinds))]

    def forget_nodes(self) -> None:
        """After changing the graph by other means than this emitter."""
        self._listings.clear()

    def const(self, data: Any, dtype: ir.DataType | None = None) -> Value:
        """A constant. Small equal ones are shared, bit for bit, so -0.0 is not 0.0."""
        if hasattr(data, "numpy"):  # a tensor: isinstance takes 50 µs with a protocol
            return self.initializer(data, self.fresh_name("weights"))
        array = _to_array(data, dtype)
        if array.size > _LARGEST_SHARED_CONSTANT:
            return self.const(ir.Tensor(array))
        key = (self.graph, array.dtype, array.shape, array.tobytes())
        value = self._constants.get(key)
        if value is None or not value.is_initializer():
            value = self.initializer(ir.Tensor(array), self.fresh_name("const"))
            self._constants[key] = value
        return value

    def cast(self, x: Value, dtype: ir.DataType) -> Value:
        """`x` as `dtype`, with no node if it already is."""
        return x if x.dtype == dtype else self.Cast(x, to=dtype)

    def transpose(self, x: Value, permutation: Iterable[int]) -> Value:
        """`x` with its axes reordered, with no node if they stay as they are."""
        axes = list(permutation)
        return x if axes == sorted(axes) else self.Transpose(x, perm=axes)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        """The parts joined, with no node if there is only one."""
        return self.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]

    def reshape(self, x: Value, shape: Iterable[Dim]) -> Value:
        """`x` in a shape that may have named dimensions, with no node if it already is."""
        wanted = tuple(shape)
        if x.shape is not None and self.shape(x) == wanted:
            return x
        symbols = sum(isinstance(dim, Symbol) for dim in wanted)
        sizes = [-1 if isinstance(dim, Symbol) else dim for dim in wanted]
        if symbols > 1:
            # A size that turns out to be 0 would otherwise mean "as in the input".
            result = self.Reshape(x, self.sizes(wanted), allowzero=1)
        else:
            result = self.Reshape(x, self.sizes(sizes))
        return self.describe(result, Desc(self.dtype(x), wanted))

    def dtype(self, x: Value) -> ir.DataType:
        if x.dtype is None:
            raise InputError(f"the type of {quoted(x.name)} is not known")
        return x.dtype

    def shape(self, x: Value) -> Shape:
        """The dimensions of `x`. One that inference lost gets a name of its own."""
        if x.shape is None:
            raise InputError(f"the rank of {quoted(x.name)} is not known")
        return tuple(
            dim if isinstance(dim, int) else self._symbol(x, axis, dim.value)
            for axis, dim in enumerate(x.shape.dims)
        )

    def describe(self, x: Value, desc: Desc) -> Value:
        """Tell the emitter what it could not infer about `x`, and return `x`."""
        if x.dtype is None:
            x.type = ir.TensorType(desc.dtype)
        if x.shape is None or x.shape.dims != desc.shape:
            dims = [dim if isinstance(dim, int) else str(dim) for dim in desc.shape]
            x.shape = ir.Shape(dims, frozen=True)
            for axis, dim in enumerate(desc.shape):
                if isinstance(dim, Symbol):
                    self._symbols[str(dim)] = dim
                    self._carriers.setdefault(str(dim), (x, axis))
        return x

    def sizes(self, dims: Iterable[Dim]) -> Value:
        """Dimensions as a 1-D int64 tensor: a constant, or computed from the inputs' shapes."""
        listed = list(dims)
        if all(isinstance(dim, int) for dim in listed):
            return self.const(listed, INT64)
        return self.concat([self._size(dim) for dim in listed], 0)

    @contextmanager
    def subgraph(self, inputs: Sequence[Value] = ()) -> Iterator[ir.Graph]:
        """Emit into a new graph, such as the body of a Loop or a branch of an If."""
        outer = self.graph, self.anchor, self.origin, dict(self._carriers)
        self.graph, self.anchor = ir.Graph(inputs, [], nodes=[], name=self.fresh_name("body")), None
        try:
            yield self.graph
        finally:
            self.graph, self.anchor, self.origin, self._carriers = outer

    def forget_sizes(self) -> None:
        """Stop reading dimensions from values that a pass may have removed or rearranged."""
        self._carriers = {text: at for text, at in self._carriers.items() if at[0].is_graph_input()}

    def fresh_name(self, kind: str) -> str:
        """A name that no other node or value has."""
        self._serial += 1
        name = f"{self.origin}/{kind}_{self._serial}"
        return self.fresh_name(kind) if name in self._reserved else name

    def _symbol(self, x: Value, axis: int, text: str | None) -> Symbol:
        text = text or f"{x.name}[{axis}]"
        self._carriers.setdefault(text, (x, axis))
        return self._symbols.get(text) or Symbol.named(text)

    def _size(self, dim: Dim) -> Value:
        if isinstance(dim, int):
            return self.const([dim], INT64)
        if str(dim) in self._carriers and not self._carriers.keys() >= {*dim.names()}:
            return self._factor(str(dim))
        terms = []
        for factors, coefficient in dim.terms.items():
            scale = [] if factors and coefficient == 1 else [self._size(coefficient)]
            terms.append(reduce(self.Mul, [*scale, *map(self._factor, factors)]))
        return reduce(self.Add, terms)

    def _factor(self, factor: Factor) -> Value:
        if isinstance(factor, Broadcast):
            # Not Max: 0 and 1 broadcast to 0.
            sizes = map(self._size, factor.sizes)
            return reduce(lambda a, b: self.Where(self.Equal(a, self._size(1)), b, a), sizes)
        if not isinstance(factor, str):
            return self.Div(self._size(factor.dividend), self._size(factor.divisor))
        if factor not in self._carriers:
            raise InputError(f"no input has the dimension {quoted(factor)}")
        x, axis = self._carriers[factor]
        return self.Shape(x, start=axis, end=axis + 1)

    def _promote_constant(self, value: Any, dtype: ir.DataType | None) -> Value:
        return self.const(value, None if isinstance(value, np.ndarray | np.generic) else dtype)

    def _add_node(self, node: ir.Node) -> None:
        self._inference.annotate(node)
        self._listings.clear()
        if self.anchor is None:
            self.graph.append(node)
        else:
            self.graph.insert_before(self.anchor, node)

    def _add_initializer(self, value: Value) -> None:
        self.graph.initializers[value.name or ""] = value

    def _record_opset(self, domain: str, version: int | None) -> None:
        self.model.opset_imports.setdefault(domain, version or 1)


def origin_of(node: ir.Node) -> str:
    """The source operator that a node comes from: `12_conv2d:stem` for operator 12."""
    name = node.name or ""
    return name.rpartition("/")[0] or name


def _to_array(data: Any, dtype: ir.DataType | None) -> np.ndarray[Any, Any]:
    if dtype is None and isinstance(data, np.ndarray | np.generic):
        return np.asarray(data)
    with np.errstate(over="ignore"):
        if dtype is not None:
            return np.asarray(data, dtype.numpy())
        array = np.asarray(data)
        if array.dtype.kind == "f" and array.size:
            return array.astype(np.float32)
        return array if array.dtype.kind == "b" else array.astype(np.int64)


@cache
def _attribute_type(op_type: str, opset: int, name: str) -> ir.AttributeType:
    declared: Any = schema_of(op_type, opset).attributes[name].type
    return ir.AttributeType(int(declared))


def _attribute(op_type: str, opset: int, name: str, value: Any) -> ir.Attr:
    if isinstance(value, ir.Attr):
        return value
    kind = _attribute_type(op_type, opset, name)
    return ir.Attr(name, kind, _ATTRIBUTE_CASTS[kind](value) if kind in _ATTRIBUTE_CASTS else value)
