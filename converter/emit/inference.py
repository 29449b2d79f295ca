"""Gives each new ONNX node's outputs their type and shape, so that passes can rely on both."""

from collections.abc import Hashable
from contextlib import suppress
from functools import cache

import onnx
import onnx_ir as ir

from nnconv.converter.emit.disputed_sizes import undisputed
from nnconv.converter.emit.traits import ARITHMETIC, UNARY

type _Signature = list[tuple[ir.DataType | None, ir.Shape | None]]

_REFUSALS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    onnx.defs.SchemaError,
)

# Only small tensors can be sizes, axes or scales, which is all that inference reads.
_LARGEST_SHAPE_OPERAND = 4096
_READ_FLOAT_OPERANDS = frozenset({"Resize", "Upsample", "Range", "OneHot"})
_MOST_ANSWERS = 10_000
_SAME_AS_INPUT = UNARY - {"IsInf", "IsNaN"} | {"Softmax"}


@cache
def schema_of(op_type: str, opset: int) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(op_type, opset)


@cache
def _answers_for(opset: int) -> dict[Hashable, _Signature]:
    """Shared, because a run converts many models that are much alike."""
    return {}


class Inference:
    """ONNX's own inference, asked once for each distinct node."""

    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._answers = _answers_for(opset)

    def annotate(self, node: ir.Node) -> None:
        """Set the types and shapes of a new node's outputs."""
        for value, (dtype, shape) in zip(node.outputs, self._signature(node), strict=False):
            value.type = None if dtype is None else ir.TensorType(dtype)
            value.shape = shape

    def shapes(self, node: ir.Node) -> list[ir.Shape | None]:
        """The shape of each output, as far as it follows from the node and its operands alone."""
        found: list[ir.Shape | None] = []
        with suppress(*_REFUSALS):
            found = [shape for _, shape in self._signature(node)]
        return found or [None] * len(node.outputs)

    def _signature(self, node: ir.Node) -> _Signature:
        """Empty if there is nothing to go by."""
        if node.domain or any(x is not None and x.dtype is None for x in node.inputs):
            return []
        if signature := _evident(node):
            return signature
        key = (
            node.op_type,
            len(node.outputs),
            *((name, _hashable(attr.value)) for name, attr in node.attributes.items()),
            *(x and _operand_key(node, x) for x in node.inputs),
        )
        if key not in self._answers:
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.clear()
            self._answers[key] = self._ask_onnx(node)
        return self._answers[key]

    def _ask_onnx(self, node: ir.Node) -> _Signature:
        if any(attr.type is ir.AttributeType.GRAPH for attr in node.attributes.values()):
            # A subgraph reads values from outside it, which inference of one node cannot see.
            return [(None, None)] * len(node.outputs)
        operands = {x.name or "": x for x in node.inputs if x is not None}
        types = onnx.shape_inference.infer_node_outputs(
            schema_of(node.op_type, self._opset),
            ir.serde.serialize_node(node),
            {name: ir.serde.serialize_value(x).type for name, x in operands.items()},
            {
                name: ir.serde.serialize_tensor(tensor)
                for name, x in operands.items()
                if (tensor := _shape_operand(node, x)) is not None
            },
        )
        protos = [types.get(value.name or "", onnx.TypeProto()) for value in node.outputs]
        return [
            (
                ir.DataType(proto.tensor_type.elem_type) if proto.tensor_type.elem_type else None,
                undisputed(node, ir.serde.deserialize_type_proto_for_shape(proto)),
            )
            for proto in protos
        ]


def _evident(node: ir.Node) -> _Signature | None:
    """The commonest answers, which take ONNX a hundred times as long to give."""
    first = node.inputs[0] if node.inputs else None
    if first is None:
        return None
    if node.op_type in _SAME_AS_INPUT:
        return [(first.dtype, first.shape)]
    if node.op_type == "Cast":
        return [(ir.DataType(node.attributes["to"].as_int()), first.shape)]
    if node.op_type in ARITHMETIC and first.shape is not None and first.shape.is_static():
        alike = all(
            x
            and x.dtype == first.dtype
            and x.shape is not None
            and x.shape.dims in ((), first.shape.dims)
            for x in node.inputs
        )
        return [(first.dtype, first.shape)] if alike else None
    return None


def _shape_operand(node: ir.Node, x: ir.Value) -> ir.TensorProtocol | None:
    tensor = x.const_value
    if tensor is None or tensor.size > _LARGEST_SHAPE_OPERAND or x.is_graph_input():
        return None
    is_index = tensor.dtype in (ir.DataType.INT64, ir.DataType.INT32)
    return tensor if is_index or node.op_type in _READ_FLOAT_OPERANDS else None


def _operand_key(node: ir.Node, x: ir.Value) -> Hashable:
    tensor = _shape_operand(node, x)
    dims = None if x.shape is None else x.shape.dims
    return x.dtype, dims, None if tensor is None else tensor.tobytes()


def _hashable(value: object) -> Hashable:
    return tuple(value) if isinstance(value, list) else value
