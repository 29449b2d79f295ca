"""What every pass is given, the one walk over a graph, and the edits that passes make."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter, origin_of
from nnconv.converter.errors import PluginError, quoted
from nnconv.converter.graph.datatypes import INT64
from nnconv.converter.passes.matching import optional_operand, use_count
from nnconv.converter.passes.policy import FAST_MATH, Policy

OLDEST_OPTIMIZED_OPSET = 7
"""Before this, operators broadcast by rules of their own."""


@dataclass
class Context:
    """One model on its way through the passes."""

    op: Emitter
    may_change: Policy = FAST_MATH
    device: str = ""
    """The target's name. It and the next two are the fields of `Target` that passes read."""
    static_shapes: bool = False
    forms: Mapping[str, Callable[..., str]] = field(default_factory=dict)
    tuned: Mapping[str, str] = field(default_factory=dict)
    """Forms that override the target's rules, by site."""
    choices: dict[str, tuple[str, Sequence[str]]] = field(default_factory=dict)
    """Each site where a pass had a choice: the form taken, and all forms, the default first."""
    notes: list[str] = field(default_factory=list)
    """What `convert` tells the user about this model."""

    @property
    def graph(self) -> ir.Graph:
        return self.op.graph

    def choose(self, construct: str, forms: Sequence[str], **facts: object) -> str:
        """The form to write a construct in: the tuned one, else the target's, else the first.

        `facts` go to the target's rule. Sites with equal facts share one choice.
        """
        site = " ".join([construct, *(f"{name}={value}" for name, value in facts.items())])
        rule = self.forms.get(construct)
        preferred = rule and rule(**facts)
        forms = sorted(forms, key=lambda form: form != preferred)
        form = self.tuned[site] if self.tuned.get(site) in forms else forms[0]
        self.choices[site] = (form, forms)
        return form

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


Stage = Literal["cleanup", "patterns", "layout", "fusion", "forms", "finish"]
STAGES = get_args(Stage)
"""The stages of optimisation, in the order that they run."""


@dataclass(frozen=True)
class Pass:
    """A named rewrite of the whole model. `run` returns the number of changes."""

    name: str
    run: Callable[[Context], int]
    stage: Stage = "forms"
    """An optimisation runs in this stage, after the passes that were registered before it."""
    fewest_nodes: int = 0
    """A smaller graph skips the pass. Most test cases are one node."""

    def __post_init__(self) -> None:
        if self.stage not in STAGES:
            cause = f"the pass {quoted(self.name)} has the unknown stage {quoted(self.stage)}"
            raise PluginError(cause, f"use one of: {', '.join(STAGES)}")


type Result = ir.Value | Sequence[ir.Value] | None
type Rule = Callable[[Context, ir.Node], Result]
"""Emits a replacement for a node's outputs, or returns None to leave the node alone."""


class Match(NamedTuple):
    """What a rule returns if it starts from a node in the middle of a pattern."""

    result: ir.Value
    """The value that the pattern ends in."""
    emit: Callable[[], ir.Value | None]
    """Writes its replacement, or returns None if the target prefers the pattern."""


def walk(op: Emitter, *op_types: str, nested: bool = False) -> Iterator[ir.Node]:
    """Each standard node of these operators, or of any, in order. `nested` enters subgraphs.

    New nodes go in front of the current one, and are not visited. Nor are removed ones.
    """
    main = op.graph
    for node in op.nodes(*op_types, nested=nested):
        if (graph := node.graph) is not None and not node.domain:
            op.graph = graph
            emit_before(op, node)
            yield node
    op.graph, op.anchor = main, None


def rewrite(
    context: Context, rules: Mapping[str, Callable[[Context, ir.Node], Result | Match]]
) -> int:
    """Offer each node to the rule for its operator. Whatever loses its last user is removed."""
    op, changes = context.op, 0
    for node in walk(op, *rules) if rules else ():
        result = rules[node.op_type](context, node)
        if isinstance(result, Match):
            node = result.result.producer() or node
            emit_before(op, node)
            result = result.emit()
        if result is not None:
            replace(op, node, [result] if isinstance(result, ir.Value) else result)
            changes += 1
    return changes


def for_each(
    *op_types: str, first_opset: int = 0, changes: Literal["rounding", "nan"] | None = None
) -> Callable[[Callable[[Context, ir.Node], Result | Match]], Callable[[Context], int]]:
    """Turns a rule into a pass's function, which skips older opsets and stricter policies."""

    def run(rules: Mapping[str, Callable[..., Result | Match]], context: Context) -> int:
        is_allowed = changes is None or getattr(context.may_change, changes)
        return rewrite(context, rules) if is_allowed and context.op.opset >= first_opset else 0

    return lambda rule: partial(run, dict.fromkeys(op_types, rule))


def emit_before(op: Emitter, node: ir.Node) -> None:
    """Put the next new nodes in front of `node`, and name them after its source operator."""
    op.anchor, op.origin = node, origin_of(node)


def replace(op: Emitter, node: ir.Node, results: Sequence[ir.Value]) -> None:
    """Give the users of a node's outputs `results` instead. The model's names are kept."""
    for old, new in zip(node.outputs, results, strict=False):
        if old.is_graph_output() and not can_become_output(new):
            op.anchor = node
            new = op.Identity(new)
        if old.is_graph_output():
            new.name, old.name = old.name, op.fresh_name("replaced")
        # A new value takes the old one's names for its dimensions; one in use keeps its own.
        is_new = old.is_graph_output() or not use_count(new)
        if old.shape is not None and (new.shape is None or (is_new and not new.shape.is_static())):
            new.shape = old.shape
        if new.type is None:
            new.type = old.type
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    remove_if_unused(node)


def set_ints(op: Emitter, node: ir.Node, name: str, index: int, numbers: Iterable[int]) -> None:
    """Change an argument that `ints` reads. One that was left out becomes an operand."""
    if name in node.attributes:
        node.attributes[name] = ir.AttrInt64s(name, list(numbers))
    else:
        old = optional_operand(node, index)
        set_operand(node, index, op.const(list(numbers), (old and old.dtype) or INT64))


def set_operand(node: ir.Node, index: int, x: ir.Value) -> None:
    """Change an operand, and remove the nodes that only the old one needed."""
    old = optional_operand(node, index)
    node.resize_inputs(max(index + 1, len(node.inputs)))
    node.replace_input_with(index, x)
    if old is not None and (source := old.producer()) is not None:
        remove_if_unused(source)


def again(op: Emitter, node: ir.Node, *inputs: Any, **changes: Any) -> list[ir.Value]:
    """The same operator on other inputs. `changes` override its attributes."""
    return op.multi(node.op_type, len(node.outputs), *inputs, **{**node.attributes, **changes})


def remove_if_unused(node: ir.Node) -> None:
    """Remove a node that nothing reads, then whatever only it read."""
    pending = [node]
    while pending:
        node = pending.pop()
        graph = node.graph
        if graph is None or any(use_count(x) or x.is_graph_output() for x in node.outputs):
            continue
        operands = [x for x in node.inputs if x is not None]
        graph.remove(node, safe=True)
        for x in operands:
            if (producer := x.producer()) is not None:
                pending.append(producer)
            elif x.is_initializer() and x.graph and not (use_count(x) or _is_interface(x)):
                x.graph.initializers.pop(x.name or "")


def remove_unused_constants(graph: ir.Graph) -> None:
    for name, x in [*graph.initializers.items()]:
        if not (use_count(x) or _is_interface(x)):
            del graph.initializers[name]


def can_become_output(x: ir.Value) -> bool:
    """An output needs a node of its own: an input, a constant or another output has its name."""
    return x.producer() is not None and not x.is_graph_output()


def _is_interface(x: ir.Value) -> bool:
    return x.is_graph_input() or x.is_graph_output()
