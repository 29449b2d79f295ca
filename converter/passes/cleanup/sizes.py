"""Follows sizes through the Shape arithmetic that exporters write, while constants are folded.

x[N, 6] -> Shape -> Gather(1)                      =>     6
Reshape(x, Concat(Shape(x)[0], [2, -1]))           =>     Reshape(x, [0, 2, -1]), which is [N, 2, 3]

What is learnt of one value's shape is passed on to those that are computed from it.
"""

from collections import Counter
from contextlib import suppress

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.inference import Inference
from nnconv.converter.emit.traits import SHAPE_READERS
from nnconv.converter.graph.datatypes import INT32, INT64, Array
from nnconv.converter.graph.dims import Dim, Symbol, product
from nnconv.converter.limits import MAX_RANK
from nnconv.converter.passes.cleanup.evaluation import PARTIAL, TOTAL, attributes_of
from nnconv.converter.passes.framework import set_operand
from nnconv.converter.passes.matching import (
    Sizes,
    attribute,
    dims,
    operand,
    optional_operand,
    rank,
    sizes_in,
    small_constant,
    static_shape,
)

# The operators that sizes are followed through, and how many of their operands may hold one.
_CARRIERS = {"Concat": None, "Mul": 2} | dict.fromkeys(
    ("Cast", "Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze"), 1
)
_UNNAMED = "?"


class SizeTracker:
    """Is shown each node once, in order."""

    def __init__(self, op: Emitter) -> None:
        self._op = op
        self._inference = Inference(op.opset)
        self._contents: dict[ir.Value | None, Array] = {}
        """For each small integer tensor that holds sizes: its numbers and symbols."""
        self._inputs = _inputs_by_shape(op.graph)
        self.refined: set[ir.Value | None] = set()
        """Values of which more is known now than when their users were described."""

    def visit(self, node: ir.Node) -> ir.Value | None:
        """Describe the node's results anew. Gives a constant if they are sizes, and all known."""
        if node.op_type == "Reshape" and node.inputs[1] in self._contents:
            self._resolve_reshape(node, self._contents[node.inputs[1]].ravel().tolist())
        if node.op_type == "Reshape" and node.outputs[0].type and rank(node.outputs[0]) is None:
            self._rank_reshape(node)
        if node.op_type == "Shape" and (twin := self._inputs.get(dims(node.inputs[0]))):
            # With an input's shape read from the input, the value is free to be folded away.
            set_operand(node, 0, twin)
        if node.op_type == "Range":
            self._make_scalars(node)
        if not self.refined.isdisjoint(node.inputs):
            self._infer_again(node)
        sizes = self._sizes_in_result(node)
        if sizes is None:
            return None
        if all(isinstance(size, int) and abs(size) < 2**31 for size in sizes.flat):
            return self._op.const(sizes.astype(np.int64), node.outputs[0].dtype)
        self._contents[node.outputs[0]] = sizes
        return None

    def _sizes_in_result(self, node: ir.Node) -> Array | None:
        if node.op_type in SHAPE_READERS:
            if (sizes := _symbolic_shape(operand(node, 0))) is None:
                return None
            read = sizes[attribute(node, "start") : attribute(node, "end")]
            return np.array(read if node.op_type == "Shape" else product(sizes), object)
        if node.op_type not in _CARRIERS or not any(x in self._contents for x in node.inputs):
            return None
        shape, arrays = static_shape(node.outputs[0]), []
        if shape is None or product(shape) not in range(MAX_RANK + 1):
            return None
        if node.outputs[0].dtype not in (INT32, INT64):
            return None
        for index, x in enumerate(node.inputs):
            data = small_constant(x)
            if index < (_CARRIERS[node.op_type] or len(node.inputs)):
                data = self._contents.get(x) if data is None else data.astype(object)
            if data is None and x is not None:
                return None
            arrays.append(data)
        # A product of products could grow without bound.
        if node.op_type == "Mul" and any(len(str(data)) > 200 for data in arrays):
            return None
        function = TOTAL.get(node.op_type) or PARTIAL[node.op_type]
        with suppress(ValueError, IndexError):
            return np.array(function(shape, attributes_of(node), *arrays), object).reshape(shape)
        return None

    def _resolve_reshape(self, node: ir.Node, wanted: list[Dim]) -> None:
        given = _symbolic_shape(operand(node, 0))
        if given is None or 0 in given or 0 in wanted or wanted.count(-1) > 1:
            return
        rest = product(size for size in wanted if size != -1)
        result = [product(given) // rest if size == -1 else size for size in wanted]
        self._describe(node.outputs[0], tuple(map(_as_size, result)))
        # In a constant shape, 0 keeps the operand's size, and one -1 stands for what is left.
        kept = [
            0 if isinstance(size, Symbol) and given[axis : axis + 1] == [size] else size
            for axis, size in enumerate(wanted)
        ]
        symbols = sum(isinstance(size, Symbol) for size in kept)
        if not attribute(node, "allowzero") and symbols <= (0 not in kept and -1 not in kept):
            sizes = [-1 if isinstance(size, Symbol) else size for size in kept]
            set_operand(node, 1, self._op.const(sizes, INT64))

    def _rank_reshape(self, node: ir.Node) -> None:
        """The number of sizes is the rank, which ONNX infers only from opset 14."""
        match static_shape(optional_operand(node, 1)):
            case (count,) if count <= MAX_RANK:
                self._describe(node.outputs[0], (None,) * count)

    def _make_scalars(self, node: ir.Node) -> None:
        """Runtimes take a list of one as a bound. So does the checker, until it can see one."""
        op = self._op
        for index, x in enumerate(node.inputs):
            if rank(x) != 0:
                bound = small_constant(x, 1)
                if bound is not None and bound.size:
                    scalar = op.const(bound.reshape(()))
                else:
                    scalar = op.Reshape(x, op.const([], INT64))
                set_operand(node, index, scalar)
                self.refined.add(scalar)

    def _infer_again(self, node: ir.Node) -> None:
        if all(static_shape(x) is not None for x in node.outputs):
            return
        for x, shape in zip(node.outputs, self._inference.shapes(node), strict=True):
            if shape is not None and isinstance(x.type, ir.TensorType):
                self._describe(x, sizes_in(shape))

    def _describe(self, x: ir.Value, sizes: Sizes) -> None:
        """Add to what is known of a shape. The model's outputs keep theirs."""
        old = dims(x)
        if x.is_graph_output() or (old is not None and len(old) != len(sizes)):
            return
        merged = tuple(
            known if isinstance(known, int) or new is None else new
            for known, new in zip(old or sizes, sizes, strict=True)
        )
        if merged != old:
            x.shape = ir.Shape(merged, frozen=True)
            self.refined.add(x)


def _inputs_by_shape(graph: ir.Graph) -> dict[Sizes | None, ir.Value]:
    """The inputs with a name of their own for each open size. Exporters reuse names carelessly."""
    shapes = [(sizes, x) for x in graph.inputs if (sizes := dims(x)) is not None]
    uses = Counter(size for sizes, _ in shapes for size in sizes)
    return {
        sizes: x
        for sizes, x in shapes
        if all(isinstance(size, int) or (size and uses[size] == 1) for size in sizes)
    }


def _symbolic_shape(x: ir.Value) -> list[Dim] | None:
    sizes = dims(x)
    if sizes is None:
        return None
    return [
        size if isinstance(size, int) else Symbol.named(size or f"{_UNNAMED}{x.name}[{axis}]")
        for axis, size in enumerate(sizes)
    ]


def _as_size(dim: Dim) -> int | str | None:
    if isinstance(dim, int):
        return dim if dim > 0 else None
    return None if dim.name is None or dim.name.startswith(_UNNAMED) else dim.name
