"""Moves a model between float32 and float16, with its inputs and outputs as they were.

Weights are converted one at a time as the model is saved, so no copy of the model is held.
"""

from collections.abc import Callable, Container
from contextlib import suppress

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.inference import schema_of
from nnconv.converter.emit.traits import SHAPE_READERS
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, Array
from nnconv.converter.passes.constants import derive
from nnconv.converter.passes.matching import SMALL, attribute, is_constant
from nnconv.converter.passes.precision.limits import LARGEST
from nnconv.converter.passes.precision.nodes import (
    PARAMETERS,
    has_body,
    known_in_advance,
    move_to,
    remove_unused,
    rename_outputs,
)

type _Slots = tuple[list[int], list[Value]]
"""The positions of the operands that change type, and the results that follow them."""

_OWN_TYPES = frozenset({"Cast", "ConstantOfShape"})
_QUANTIZING = frozenset({"DequantizeLinear", "QuantizeLinear"})

_READ_ANY_TYPE = SHAPE_READERS | {"Cast"}


def narrow(op: Emitter, kept: Container[str | None] = ()) -> int:
    """`kept` names the nodes that stay in float32. Returns the number of float16 results."""
    known = known_in_advance(op.model.graph)

    def stays(node: ir.Node) -> bool:
        return node.name in kept or (node.outputs[0] in known and _is_small(node))

    return len(_retype(op, FLOAT32, Copies(op, FLOAT16, of_array=_finite_half), stays))


def widen(op: Emitter) -> set[str | None]:
    """Returns the names of the results that were float16."""
    return {x.name for x in _retype(op, FLOAT16, Copies(op, FLOAT32), lambda node: False)}


def _retype(
    op: Emitter, old: ir.DataType, to_new: Copies, stays: Callable[[ir.Node], bool]
) -> set[Value]:
    model, changed, to_old = op.model, set[Value](), Copies(op, old)
    # Slots are found by the types that the values have to begin with.
    plan = {node: _slots(node, op.opset, old, to_new.dtype) for node in model.graph.all_nodes()}
    for node, slots in plan.items():
        move_to(op, node)
        positions, results = ([], []) if slots is None or stays(node) else slots
        for index, x in enumerate(node.inputs):
            if x and node.op_type not in _READ_ANY_TYPE and (index in positions) != (x in changed):
                node.replace_input_with(index, (to_new if index in positions else to_old)(x))
        _set_result_type(node, results, to_new.dtype)
        changed.update(results)
    for op.graph in [*model.graphs()]:
        rename_outputs(op, lambda x: op.Cast(x, to=old) if x in changed else x)
    op.graph = model.graph
    remove_unused(model)
    return changed


def _is_small(node: ir.Node) -> bool:
    """Arithmetic on shapes and positions needs float32's digits, and costs nothing to keep."""
    return not any(
        x.dtype == FLOAT16 or (x.dtype == FLOAT32 and x.const_value and x.const_value.size > SMALL)
        for x in node.inputs
        if x is not None
    )


def _finite_half(data: Array) -> Array:
    """A fill or a bound that is too large stays finite, so that it makes no NaN."""
    half = np.array(data, np.float16)
    if (overflows := np.isinf(half)).any():
        half = np.where(overflows & np.isfinite(data), np.sign(half) * LARGEST, half)
    return half


def _slots(node: ir.Node, opset: int, old: ir.DataType, new: ir.DataType) -> _Slots | None:
    """What changes if the node computes in `new` in place of `old`. None if it cannot."""
    values = [x for x in (*node.inputs, *node.outputs) if x is not None and x.name]
    if node.domain or has_body(node) or not all(isinstance(x.type, ir.TensorType) for x in values):
        return None
    with suppress(onnx.defs.SchemaError):
        schema = schema_of(node.op_type, opset)
        formals = {
            index: schema.inputs[min(index, len(schema.inputs) - 1)]
            for index, x in enumerate(node.inputs)
            if x and x.dtype == old and index not in PARAMETERS.get(node.op_type, ())
        }
        variables = {formal.type_str for formal in formals.values()}
        results = [
            x
            for index, x in enumerate(node.outputs)
            if x.dtype == old
            and (
                node.op_type in _OWN_TYPES
                or schema.outputs[min(index, len(schema.outputs) - 1)].type_str in variables
            )
        ]
        allowed = all(f"tensor({new.name.lower()})" in formal.types for formal in formals.values())
        follows = node.outputs[0].dtype != old or node.outputs[0] in results
        if allowed and follows and node.op_type not in _QUANTIZING:
            return [*formals], results
    return None


def _set_result_type(node: ir.Node, results: list[Value], dtype: ir.DataType) -> None:
    for x in results:
        x.type = ir.TensorType(dtype)
    if results and node.op_type == "Cast":
        node.attributes["to"] = ir.AttrInt64("to", dtype)
    if results and node.op_type == "ConstantOfShape":
        given = attribute(node, "value")
        with np.errstate(over="ignore"):
            data = (np.zeros(1) if given is None else given.numpy()).astype(dtype.numpy())
        node.attributes["value"] = ir.AttrTensor("value", ir.Tensor(data))


class Copies:
    """Each value in another form, written once for each graph that reads it."""

    def __init__(
        self,
        op: Emitter,
        dtype: ir.DataType,
        of_value: Callable[[Value], Value] | None = None,
        of_array: Callable[[Array], Array] = np.asarray,
    ) -> None:
        self._op = op
        self.dtype = dtype
        self._of_value = of_value or (lambda x: op.cast(x, dtype))
        self._of_array = of_array
        self._made: dict[tuple[ir.Graph | None, Value], Value] = {}

    def __call__(self, x: Value) -> Value:
        op, reader = self._op, self._op.graph
        key = (None if is_constant(x) else reader, x)
        if key not in self._made and is_constant(x):
            op.graph = x.graph or reader
            self._made[key] = derive(op, self._of_array, [x], dtype=self.dtype)
            op.graph = reader
        elif key not in self._made:
            self._made[key] = self._of_value(x)
        return self._made[key]
