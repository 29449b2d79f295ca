"""From a graph, or an ONNX model, to the model for one target."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import onnx_ir as ir

from nnconv.converter.emit.declared_shapes import (
    has_disputed_sizes,
    only_inferred_shapes,
    settle_outputs,
)
from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.lowering import lower
from nnconv.converter.errors import InputError, UnsupportedError, blamed_on, quoted
from nnconv.converter.graph.graph import Graph
from nnconv.converter.passes.fitting.old_opsets import OLDEST_REWRITTEN_OPSET, OpsetTooOld
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.framework import OLDEST_OPTIMIZED_OPSET, STAGES, Context, Pass
from nnconv.converter.passes.opset import downgrade, nearest_to, working_opset
from nnconv.converter.passes.opset_upgrade import emitter_for, upgrade
from nnconv.converter.passes.policy import FAST_MATH, STRICT, Policy
from nnconv.converter.passes.schedule import REPAIR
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
    """The pipeline: the optimisations by stage, the repairs, the target's fitting, the opset."""
    chosen = [*target.optimizations, *target.fast_forms] if settings.optimize else []
    chosen = [step for stage in STAGES for step in chosen if step.stage == stage]
    repairs = [REPAIR] if target.precision == "float16" else []
    # An older opset has some operators in pieces, such as a norm's squares.
    older = [*downgrade(settings.opset), *repairs] if settings.opset else []
    return [*chosen, *repairs, *target.fitting, *older]


def context_for(
    op: Emitter, target: Target, may_change: Policy, tuned: Mapping[str, str] | None = None
) -> Context:
    return Context(op, may_change, target.name, target.static_shapes, target.forms, tuned or {})


def convert_graph(
    source: Model,
    target: Target,
    settings: Settings,
    *,
    tuned: Mapping[str, str] | None = None,
    passes: Sequence[Pass] | None = None,
) -> Conversion:
    """Lower `source` and run the pipeline, or else just `passes`. An ONNX model is used up."""
    chosen = passes_for(target, settings) if passes is None else passes
    if isinstance(source, Graph):
        op = lower(source, working_opset(settings.opset), defaults=target.optional_inputs)
        strict = source.contract == "webnn" and not settings.fast_math
        context = context_for(op, target, STRICT if strict else FAST_MATH, tuned)
        if source.defaults and not target.optional_inputs:
            names = ", ".join(map(quoted, source.defaults))
            context.note(f"{target.name} has no optional inputs: start {names} at zeros")
        conversion = run_passes(chosen, context)
        return conversion if settings.opset else _at_known_opset(conversion, context, target)
    own = source.opset_imports.setdefault("", DEFAULT_OPSET)
    was_disputed = has_disputed_sizes(source)
    with only_inferred_shapes(source):
        if settings.opset not in (None, own):
            upgrade(source, working_opset(settings.opset))
        # Before version 4, every initializer had to be an input too.
        source.ir_version = max(source.ir_version, 4)
        context = context_for(emitter_for(source), target, FAST_MATH, tuned)
        if context.op.opset < OLDEST_OPTIMIZED_OPSET:
            chosen = [step for step in chosen if step in target.fitting]
        conversion = run_passes(chosen, context)
    if was_disputed:
        settle_outputs(source)
    if settings.opset is not None:
        return conversion
    if context.op.opset != own:
        conversion = replace(conversion, model=nearest_to(own, context))
    conversion = _at_known_opset(conversion, context, target)
    if (opset := conversion.model.opset_imports[""]) > own:
        context.note(f"the opset rises from {own} to {opset}, for a workaround on {target.name}")
    return conversion


def _at_known_opset(conversion: Conversion, context: Context, target: Target) -> Conversion:
    if target.newest_opset is None:
        return conversion
    model = conversion.model
    newest = target.newest_opset({node.op_type for node in model.graph.all_nodes()})
    if model.opset_imports[""] <= newest:
        return conversion
    model = nearest_to(newest, replace(context, op=emitter_for(model)))
    outcome = "falls to" if model.opset_imports[""] == newest else "cannot fall to"
    context.note(
        f"the opset {outcome} {newest}, the last that {target.name} has these operators in"
    )
    return replace(conversion, model=model)


def run_passes(passes: Sequence[Pass], context: Context) -> Conversion:
    changes = []
    context.op.forget_nodes()
    with ExitStack() as stack:
        for step in passes:
            try:
                count = _apply(step, context)
            except OpsetTooOld as need:
                _upgrade_for(need.node, context)
                stack.enter_context(only_inferred_shapes(context.op.model))
                count = _apply(step, context)
            if count != 0:
                context.op.forget_nodes()
            changes.append((step.name, count))
    return Conversion(context.op.model, changes, context.notes, context.choices)


def _apply(step: Pass, context: Context) -> int:
    if step.fewest_nodes and len(context.op.graph) < step.fewest_nodes:
        return 0
    context.op.forget_sizes()
    context.op.anchor = None
    try:
        return step.run(context)
    except OpsetTooOld, UnsupportedError:  # a refusal names its operator and the device
        raise
    except Exception:
        with blamed_on(f"pass {quoted(step.name)}", "rewrite"):
            raise


def _upgrade_for(node: ir.Node, context: Context) -> None:
    model = context.op.model
    try:
        upgrade(model, OLDEST_REWRITTEN_OPSET)
    except InputError as error:
        raise UnsupportedError(
            f"{place_of(node.name or '')}: {context.device} needs {node.op_type} rewritten, "
            f"at opset {OLDEST_REWRITTEN_OPSET}, but {error.cause}",
            "export the model at a newer opset",
        ) from None
    context.op = emitter_for(model)
