"""Moves a node from one float type to another in place, as far as its operator allows."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.inference import schema_of
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.constants import derive
from nnconv.converter.passes.matching import attribute, is_constant
from nnconv.converter.passes.precision.nodes import PARAMETERS, has_body

type Slots = tuple[list[int], list[Value]]
"""The positions of the operands that change type, and the results that follow them."""

_OWN_TYPES = frozenset({"Cast", "ConstantOfShape"})
_QUANTIZING = frozenset({"DequantizeLinear", "QuantizeLinear"})


def slots(node: ir.Node, opset: int, old: ir.DataType, new: ir.DataType) -> Slots | None:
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


def set_result_type(node: ir.Node, results: list[Value], dtype: ir.DataType) -> None:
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
        self._dtype = dtype
        self._of_value = of_value or (lambda x: op.cast(x, dtype))
        self._of_array = of_array
        self._made: dict[tuple[ir.Graph | None, Value], Value] = {}

    def __call__(self, x: Value) -> Value:
        op, reader = self._op, self._op.graph
        key = (None if is_constant(x) else reader, x)
        if key not in self._made and is_constant(x):
            op.graph = x.graph or reader
            self._made[key] = derive(op, self._of_array, [x], dtype=self._dtype)
            op.graph = reader
        elif key not in self._made:
            self._made[key] = self._of_value(x)
        return self._made[key]
