"""Finds out whether a model needs a newer opset before a rule can rewrite it."""

from dataclasses import replace
from typing import Any, NoReturn

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.framework import Context, Result, Rule

OLDEST_REWRITTEN_OPSET = 18
"""The rules write operators as they are from this opset on."""


class OpsetTooOld(Exception):
    """A rule would rewrite this node. The pipeline upgrades the model, and runs the pass again."""

    def __init__(self, node: ir.Node) -> None:
        super().__init__(node.name)
        self.node = node


class _DryRun(Emitter):
    """Stops a rule at the first node or constant that it writes."""

    def __init__(self, model: ir.Model, node: ir.Node) -> None:
        super().__init__(model)
        self._node = node

    def multi(self, *arguments: Any, **attributes: Any) -> NoReturn:
        raise OpsetTooOld(self._node)

    def const(self, data: Any, dtype: ir.DataType | None = None) -> NoReturn:
        raise OpsetTooOld(self._node)


def apply_rule(rule: Rule, context: Context, node: ir.Node) -> Result:
    """The rule's result. In an old model, raises OpsetTooOld unless it leaves the node alone."""
    if context.op.opset >= OLDEST_REWRITTEN_OPSET:
        return rule(context, node)
    if rule(replace(context, op=_DryRun(context.op.model, node)), node) is not None:
        raise OpsetTooOld(node)
    return None
