"""From a graph, or an ONNX model, to the model for one target."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import onnx_ir as ir

from nnconv.converter.emit.declared_shapes import only_inferred_shapes
from nnconv.converter.emit.lowering import lower
from nnconv.converter.emit.settled_sizes import has_disputed_sizes, settle_outputs
from nnconv.converter.errors import InputError, UnsupportedError, quoted
from nnconv.converter.graph.graph import Graph
from nnconv.converter.passes.fitting.driver import place_of
from nnconv.converter.passes.fitting.old_opsets import OLDEST_REWRITTEN_OPSET, OpsetTooOld
from nnconv.converter.passes.framework import Context, Pass
from nnconv.converter.passes.opset import downgrade, nearest_to, working_opset
from nnconv.converter.passes.opset_upgrade import emitter_for, upgrade
from nnconv.converter.passes.schedule import OPTIMIZATIONS
from nnconv.converter.settings import DEFAULT_OPSET, Settings
from nnconv.converter.source import Model
from nnconv.converter.target import Target


@dataclass(frozen=True)
class Conversion:
    """A converted model, and what was done to it."""

    model: ir.Model
    changes: Sequence[tuple[str, int]]
    """Each pass that ran, with the number of changes that it made."""
    notes: Sequence[str]
    choices: Mapping[str, tuple[str, Sequence[str]]]


def passes_for(target: Target, settings: Settings) -> list[Pass]:
    optimizations = OPTIMIZATIONS if settings.optimize else ()
    return [*optimizations, *target.fitting, *downgrade(settings.opset)]


def convert_graph(
    source: Model,
    target: Target,
    settings: Settings,
    *,
    tuned: Mapping[str, str] | None = None,
    passes: Sequence[Pass] | None = None,
) -> Conversion:
    """Lower `source` and run the passes. An ONNX model is used up."""
    chosen = passes_for(target, settings) if passes is None else passes
    if isinstance(source, Graph):
        op = lower(source, working_opset(settings.opset), defaults=target.optional_inputs)
        strict = source.contract == "webnn" and not settings.fast_math
        context = Context(op, target, strict, tuned or {})
        if source.defaults and not target.optional_inputs:
            names = ", ".join(map(quoted, source.defaults))
            context.note(f"{target.name} has no optional inputs: start {names} at zeros")
        return _run(chosen, context)
    own = source.opset_imports.setdefault("", DEFAULT_OPSET)
    was_disputed = has_disputed_sizes(source)
    with only_inferred_shapes(source):
        if settings.opset not in (None, own):
            upgrade(source, working_opset(settings.opset))
        # Before version 4, every initializer had to be an input too.
        source.ir_version = max(source.ir_version, 4)
        context = Context(emitter_for(source), target, strict=False, tuned=tuned or {})
        conversion = _run(chosen, context)
    if was_disputed:
        settle_outputs(source)
    if settings.opset is not None or context.op.opset == own:
        return conversion
    model = nearest_to(own, context)
    if (opset := model.opset_imports[""]) != own:
        context.note(f"the opset rises from {own} to {opset}, for a workaround on {target.name}")
    return replace(conversion, model=model)


def _run(passes: Sequence[Pass], context: Context) -> Conversion:
    changes = []
    with ExitStack() as stack:
        for step in passes:
            context.op.forget_sizes()
            try:
                count = step.run(context)
            except OpsetTooOld as need:
                _upgrade_for(need.node, context)
                stack.enter_context(only_inferred_shapes(context.op.model))
                count = step.run(context)
            changes.append((step.name, count))
    return Conversion(context.op.model, changes, context.notes, context.choices)


def _upgrade_for(node: ir.Node, context: Context) -> None:
    model = context.op.model
    try:
        upgrade(model, OLDEST_REWRITTEN_OPSET)
    except InputError as error:
        raise UnsupportedError(
            f"{place_of(node.name or '')}: {context.target.name} needs {node.op_type} rewritten, "
            f"at opset {OLDEST_REWRITTEN_OPSET}, but {error.cause}",
            "export the model at a newer opset",
        ) from None
    context.op = emitter_for(model)
