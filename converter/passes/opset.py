"""Gives a model the opset that the user asked for.

Every other pass writes today's operators. For an older opset, this one runs last:

    Gelu(x)                   =>   0.5 x (1 + Erf(x / sqrt 2))   a missing operator is decomposed
    ReduceMean(x, [2, 3])     =>   ReduceMean(x, axes=[2, 3])    an operand becomes an attribute
"""

import contextlib
from dataclasses import replace
from functools import cache, partial

import onnx
import onnx_ir as ir

from nnconv.converter.emit.inference import schema_of
from nnconv.converter.errors import InputError, UnsupportedError
from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.passes.fitting.driver import fit
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.fitting.profile import PROFILED, Profile, Workaround
from nnconv.converter.passes.framework import Context, Pass, remove_unused_constants, rewrite
from nnconv.converter.passes.matching import attribute, optional_operand, small_constant
from nnconv.converter.passes.opset_forms import FORMS, part_of_shape
from nnconv.converter.passes.opset_upgrade import emitter_for, set_opset
from nnconv.converter.settings import DEFAULT_OPSET

OLDEST_OPSET = 13
_HINT = "ask for a newer --opset"
# Changes of meaning that the operators' schemas do not show, with the opset that made each.
_NEW_VALUES = {
    ("Pad", "mode", "wrap"): 19,
    ("Resize", "coordinate_transformation_mode", "half_pixel_symmetric"): 19,
    **{
        (scatter, "reduction", reduction): 18
        for scatter in ("ScatterElements", "ScatterND")
        for reduction in ("max", "min")
    },
}
_NEW_MEANINGS = {"DFT": 20, "GroupNormalization": 21}
_OLD_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}


def working_opset(wanted: int | None) -> int:
    """The opset that a graph is lowered to, and that the passes then write."""
    newest = onnx.defs.onnx_opset_version()
    if wanted is not None and not OLDEST_OPSET <= wanted <= newest:
        raise InputError(f"opset {wanted} is not supported", f"use {OLDEST_OPSET} to {newest}")
    return max(wanted or DEFAULT_OPSET, DEFAULT_OPSET)


def downgrade(wanted: int | None) -> list[Pass]:
    """The passes to run last. They do nothing to a model that is at `wanted` already."""
    return [] if wanted is None else [Pass("opset", partial(_downgrade, wanted))]


def nearest_to(opset: int, context: Context) -> ir.Model:
    """A model that was upgraded for a workaround, back at its own opset if that can hold it."""
    model = context.op.model
    attempt = model.clone()
    try:
        _downgrade(max(opset, OLDEST_OPSET), replace(context, op=emitter_for(attempt)))
    except UnsupportedError:
        return model
    return attempt


def _downgrade(wanted: int, context: Context) -> int:
    op = context.op
    if op.opset <= wanted:
        return 0
    try:
        changes = fit(_profile(wanted)).run(
            replace(context, device=f"opset {wanted}", static_shapes=False)
        )
    except UnsupportedError as error:
        raise UnsupportedError(error.cause, _HINT) from None
    # Fitting leaves arithmetic on shapes alone, since that needs no kernel.
    main = op.graph
    for graph in [*op.model.graphs()] if wanted < 15 else ():
        op.graph = graph
        changes += rewrite(context, {"Shape": part_of_shape})
    op.graph = main
    refusals = {}
    for node in op.graph.all_nodes():
        if not node.domain and (reason := _respell(node, op.opset, wanted)):
            refusals[place_of(node.name or "")] = reason
    if refusals:
        lines = (f"{place}: opset {wanted} has no {what}" for place, what in refusals.items())
        raise UnsupportedError("\n".join(lines), _HINT)
    for graph in op.model.graphs():
        remove_unused_constants(graph)
    set_opset(op.model, wanted)
    context.op = emitter_for(op.model)
    return changes


@cache
def _profile(opset: int) -> Profile:
    """An opset, described as if it were a device."""
    kernels = {}
    for name in {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}:
        allowed = set()
        with contextlib.suppress(onnx.defs.SchemaError):
            allowed = {text for formal in schema_of(name, opset).inputs for text in formal.types}
        kernels[name] = [dtype for dtype in PROFILED if _type_text(dtype) in allowed]
    workarounds = [
        Workaround(operators, tuple(ir.DataType), rule, f"it is new in opset {since}")
        for since, operators, rule in FORMS
        if opset < since
    ]
    return Profile(kernels=kernels, workarounds=workarounds)


def _type_text(dtype: ir.DataType) -> str:
    return f"tensor({dtype.name.lower()})"


def _respell(node: ir.Node, current: int, wanted: int) -> str | None:
    """Write a node as the older opset does, in place. Returns what that opset lacks, if so."""
    kind = node.op_type
    if not onnx.defs.has(kind, wanted) or wanted < _NEW_MEANINGS.get(kind, 0) <= current:
        return f"{kind} with this meaning" if kind in _NEW_MEANINGS else kind
    old, new = schema_of(kind, wanted), schema_of(kind, current)
    if old.since_version == new.since_version:
        return None
    if "axes" in old.attributes and "axes" not in new.attributes and not _move_axes(node):
        return f"{kind} over axes that are computed, or over none"
    if (
        kind == "GridSample"
        and wanted < 20
        and (mode := attribute(node, "mode")) in _OLD_GRID_MODES
    ):
        node.attributes["mode"] = ir.AttrString("mode", _OLD_GRID_MODES[mode])
    known = old.attributes
    for name, formal in new.attributes.items():
        default = None
        if formal.default_value.type:
            default = ir.serde.deserialize_attribute(formal.default_value).value
        value = attribute(node, name, default)
        if name in known:
            lacks = isinstance(value, str) and wanted < _NEW_VALUES.get((kind, name, value), 0)
        elif not (lacks := not _changes_nothing(node, name, value, default)):
            node.attributes.pop(name, None)
        if lacks:
            return f"{kind} with {name}={value}"
    if len(node.inputs) > old.max_input or len(node.outputs) > old.max_output:
        return f"{kind} with {len(node.inputs)} inputs and {len(node.outputs)} outputs"
    for values, formals in ((node.inputs, old.inputs), (node.outputs, old.outputs)):
        for x, parameter in zip(values, formals, strict=False):
            dtype = x.dtype if x is not None and isinstance(x.type, ir.TensorType) else None
            if dtype is not None and _type_text(dtype) not in parameter.types:
                return f"{kind} for {type_name(dtype)}"
    return None


def _move_axes(node: ir.Node) -> bool:
    """Before opset 18, most reductions keep their axes in an attribute."""
    given = optional_operand(node, 1)
    axes = () if given is None else small_constant(given)
    if axes is None or (not len(axes) and attribute(node, "noop_with_empty_axes")):
        return False
    node.resize_inputs(1)
    node.attributes.pop("noop_with_empty_axes", None)
    if len(axes):
        node.attributes["axes"] = ir.AttrInt64s("axes", list(map(int, axes)))
    return True


def _changes_nothing(node: ir.Node, name: str, value: object, default: object) -> bool:
    """Whether the node means the same in an opset that does not have this attribute."""
    match node.op_type, name:
        case _, "dilations":
            return set(attribute(node, name, ())) <= {1}
        case "Split", "num_outputs":
            return True
        case "QuantizeLinear", "output_dtype":
            return not value or optional_operand(node, 2) is not None
        case "RoiAlign", "coordinate_transformation_mode":
            return value == "output_half_pixel"
    return value == default
