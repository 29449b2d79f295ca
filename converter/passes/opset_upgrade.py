"""Brings an ONNX source up to a newer opset with ONNX's converter, and repairs what that misses.

Resize(tf_half_pixel_for_nn, floor)   =>   Resize(half_pixel, round_prefer_ceil)
Clip(x: float16, min=0)               =>   Cast(Clip(Cast(x, float32), 0), float16)
"""

import onnx
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.framework import Context, Rule, again, rewrite
from nnconv.converter.passes.matching import attribute, operand, small_constant

_BOUNDS_ARE_OPERANDS = 11


def emitter_for(model: ir.Model) -> Emitter:
    """An emitter that takes none of the names that the model has."""
    names = {*ir.convenience.create_value_mapping(model.graph)}
    return Emitter(model, names | {node.name or "" for node in model.graph.all_nodes()})


def upgrade(model: ir.Model, working: int) -> None:
    """Bring an ONNX source up to a newer opset, in place."""
    if (own := model.opset_imports[""]) >= working:
        return
    from onnx_ir.passes.common import LiftConstantsToInitializersPass, ShapeInferencePass

    repairs: dict[str, Rule] = {"Resize": _with_half_pixels}
    if own < _BOUNDS_ARE_OPERANDS:
        repairs |= dict.fromkeys(("Clip", "Pad"), _in_float32)
    rewrite(Context(emitter_for(model), device=f"opset {working}"), repairs)
    # ONNX's converter copies what it is given, so large weights go as inputs without their data.
    graph, inputs = model.graph, [*model.graph.inputs]
    large = [x for x in graph.initializers.values() if small_constant(x) is None]
    for x in large:
        graph.initializers.pop(x.name or "")
    graph.inputs.extend(x for x in large if x not in inputs)
    rounding_up = {node.outputs[0].name for node in graph.all_nodes() if _rounds_up(node)}
    try:
        proto = onnx.version_converter.convert_version(ir.to_proto(model), working)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        cause = f"ONNX cannot convert it from opset {own}: {str(error).rpartition('failed: ')[2]}"
        raise InputError(cause, "leave out --opset") from None
    model.graph = graph = ir.serde.deserialize_model(proto).graph
    named = {x.name: x for x in graph.inputs}
    for x in large:
        named[x.name].const_value = x.const_value
        graph.register_initializer(named[x.name])
    while len(graph.inputs) > len(inputs):  # after `del`, onnx_ir takes them for inputs still
        graph.inputs.pop()
    for node in graph.all_nodes():
        if node.outputs[0].name in rounding_up:
            node.attributes["nearest_mode"] = ir.AttrString("nearest_mode", "ceil")
    set_opset(model, working)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    ShapeInferencePass(strict_mode=False)(model)


def _in_float32(context: Context, node: ir.Node) -> ir.Value | None:
    """ONNX's converter turns these nodes' attributes into float32 operands, whatever the data."""
    op, x = context.op, operand(node, 0)
    if x.dtype != FLOAT16:
        return None
    return op.cast(again(op, node, op.cast(x, FLOAT32))[0], FLOAT16)


def _with_half_pixels(context: Context, node: ir.Node) -> list[ir.Value] | None:
    """Opset 13 dropped the transformation that TensorFlow's exports use. It is half a pixel on."""
    roundings = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}
    rounding = roundings.get(attribute(node, "nearest_mode", "round_prefer_floor"))
    is_dropped = attribute(node, "coordinate_transformation_mode") == "tf_half_pixel_for_nn"
    if not (is_dropped and rounding and attribute(node, "mode", "nearest") == "nearest"):
        return None
    changes = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": rounding}
    return again(context.op, node, *node.inputs, **changes)


def _rounds_up(node: ir.Node) -> bool:
    """Opset 10's Resize rounds up along an axis that shrinks. ONNX's converter rounds down."""
    is_old = node.op_type == "Resize" and len(node.inputs) == 2
    if not is_old or attribute(node, "mode", "nearest") != "nearest":
        return False
    scales = small_constant(node.inputs[1])
    if scales is not None and scales.min() < 1 < scales.max():
        cause = f"ONNX cannot convert {place_of(node.name or '')}, which both shrinks and enlarges"
        raise InputError(cause, "leave out --opset")
    return scales is not None and scales.min() < 1


def set_opset(model: ir.Model, opset: int) -> None:
    model.opset_imports[""] = opset
    imports = [onnx.helper.make_opsetid(*entry) for entry in model.opset_imports.items()]
    model.ir_version = onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True)
