"""Fits each node of a model to a profile, in one walk, and lists all that cannot fit.

    Max(a: uint8, b)   =>   Cast(Max(Cast(a), Cast(b)))   where there is only an int32 kernel
    Softsign(x)        =>   x / (1 + Abs(x))              where there is none

A node is offered to the profile's workarounds. If its rank is too high, that is lowered. If its
kernel is missing, it is computed in another type, or else decomposed. The nodes that replace it
are fitted in turn, but never by a rule that they came from, so the rewriting ends.

The rules write today's operators. In an older model they are only asked whether they would act.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import onnx_ir as ir

from nnconv.converter.emit.traits import RESHAPES
from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import FLOAT16, FLOATS, type_name
from nnconv.converter.passes.fitting.decompositions import DECOMPOSITIONS
from nnconv.converter.passes.fitting.folding import can_fold
from nnconv.converter.passes.fitting.interface import check_interface
from nnconv.converter.passes.fitting.old_opsets import apply_rule
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.fitting.profile import Profile
from nnconv.converter.passes.fitting.ranks import lower_rank, rank_of
from nnconv.converter.passes.fitting.retyping import retype
from nnconv.converter.passes.fitting.sizes import computes_sizes
from nnconv.converter.passes.fitting.static_shapes import dynamic_shapes, open_inputs
from nnconv.converter.passes.framework import (
    Context,
    Pass,
    Rule,
    can_become_output,
    emit_before,
    remove_if_unused,
    replace,
    walk,
)
from nnconv.converter.passes.matching import attribute, data_type_of

_OLDEST_FITTED_OPSET = 6


def fit(profile: Profile) -> Pass:
    """The pass that makes a model run on the device that `profile` describes."""
    return Pass("fit", lambda context: _Fitting(context, profile).run())


class _Fitting:
    def __init__(self, context: Context, profile: Profile) -> None:
        self._context = context
        self._op = context.op
        self._profile = profile
        self._seen: set[ir.Node] = set()
        self._unsupported: list[tuple[ir.Node, str]] = []
        self._changes = 0

    def run(self) -> int:
        context = self._context
        refusals, remedies = dynamic_shapes(context) if context.static_shapes else ({}, {})
        if refusals and open_inputs(context.graph):  # such a device's rules need the sizes
            raise UnsupportedError.listing(context.device, refusals, remedies)
        refusals |= check_interface(context, self._profile)
        if self._op.opset >= _OLDEST_FITTED_OPSET:
            self._seen.update(self._op.nodes(nested=True))
            for node in walk(self._op, nested=True):
                self._fit(node, frozenset(), None)

        # A node is no longer a problem if its users were rewritten to do without it.
        for node, reason in self._unsupported:
            if node.graph is not None:
                refusals.setdefault(place_of(node.name or ""), reason)
        if refusals:
            raise UnsupportedError.listing(context.device, refusals, remedies)
        return self._changes

    def _fit(self, node: ir.Node, used: frozenset[object], first_missing: str | None) -> None:
        """Rewrite a node until it fits. `first_missing` is the kernel that its ancestor lacked."""
        if node.domain or computes_sizes(node):
            return
        if self._profile.folds_constants and can_fold(node) and self._left_to_fold(node):
            return
        too_deep, lacking = self._too_deep(node), self._lacking(node)
        has_faults = node.op_type in self._profile.workarounds_for
        if node.graph is None or not (too_deep or lacking or has_faults):
            return
        emit_before(self._op, node)
        for rule in self._rules(node, bool(too_deep), bool(lacking)):
            if (step := (rule, node.op_type)) in used:
                continue
            # Retyping writes any opset.
            apply = rule if rule == self._retype else partial(apply_rule, rule)
            try:
                result = apply(self._context, node)
            except UnsupportedError as error:
                self._unsupported.append((node, error.cause))
                return
            if result is not None:
                for new in self._replace(node, result):
                    remove_if_unused(new)
                    self._fit(new, used | {step}, first_missing or lacking)
                return
        reason = lacking or (too_deep if node.op_type not in RESHAPES else None)
        if reason and self._profile.certain:
            missing = dict.fromkeys([first_missing or reason, reason])
            self._unsupported.append((node, f"has no {', and no '.join(missing)}"))

    def _left_to_fold(self, node: ir.Node) -> bool:
        """Integers are still fitted: folding them can trap."""
        dtype = data_type_of(node)
        if dtype == FLOAT16 and node.graph is not None:
            emit_before(self._op, node)
            if widened := retype(self._op, node, Profile()):
                for new in self._replace(node, widened):
                    can_fold(new)
        return dtype in FLOATS or node.op_type == "Cast"

    def _too_deep(self, node: ir.Node) -> str | None:
        most = self._profile.max_rank
        if most is not None and (found := rank_of(node)) > most:
            return f"{node.op_type} of rank {found} (its limit is {most})"
        return None

    def _lacking(self, node: ir.Node) -> str | None:
        kernels = self._profile.kernels.get(node.op_type)
        if kernels is None:
            return None
        types = [data_type_of(node)]
        if node.op_type == "Cast":
            types.append(ir.DataType(attribute(node, "to")))
        for dtype in types:
            if dtype is not None and not self._profile.runs(node.op_type, dtype):
                return f"{node.op_type} for {type_name(dtype)}" if kernels else node.op_type
        return None

    def _rules(self, node: ir.Node, too_deep: bool, lacking: bool) -> Iterator[Rule]:
        for workaround in self._profile.workarounds_for.get(node.op_type, ()):
            if data_type_of(node) in workaround.types:
                yield workaround.rule
        if too_deep:
            yield self._lower_rank
        if lacking:
            yield self._retype
        stuck = lacking or (too_deep and node.op_type not in RESHAPES)
        if stuck and node.op_type in DECOMPOSITIONS:
            yield DECOMPOSITIONS[node.op_type]

    def _lower_rank(self, context: Context, node: ir.Node) -> list[ir.Value] | None:
        assert self._profile.max_rank is not None
        return lower_rank(context.op, node, self._profile.max_rank)

    def _retype(self, context: Context, node: ir.Node) -> list[ir.Value] | None:
        return retype(context.op, node, self._profile)

    def _replace(self, node: ir.Node, result: ir.Value | Sequence[ir.Value]) -> list[ir.Node]:
        """Put a rule's result in place. Returns the new nodes."""
        results = [result] if isinstance(result, ir.Value) else result
        # An output that is now just an earlier value still needs a node, which has to fit too.
        results = [
            self._op.Identity(new) if old.is_graph_output() and not can_become_output(new) else new
            for old, new in zip(node.outputs, results, strict=False)
        ]
        added = self._unseen(results)
        replace(self._op, node, results)
        self._changes += 1
        return added

    def _unseen(self, results: Sequence[ir.Value]) -> list[ir.Node]:
        """The nodes that a rule has just added, each after those that it reads."""
        added: list[ir.Node] = []
        pending = [(x.producer(), False) for x in results]
        while pending:
            node, ready = pending.pop()
            if node is not None and ready:
                added.append(node)
            elif node is not None and node not in self._seen:
                self._seen.add(node)
                pending += [(node, True), *((x.producer(), False) for x in node.inputs if x)]
        return added
