"""The nodes of a graph or a function, and the loops and conditionals that TF1 weaves into them.

a loop          Enter -> Merge -> Switch -> (body) -> NextIteration -> Merge;  Switch -> Exit
a conditional   Switch -> (either arm) -> Merge
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.frontends.tfjs.graph_def import Ref, TfNode

type Guards = frozenset[tuple[Ref, int]]
"""The predicates that a node runs under, each with the value that it must have."""


class Variable(NamedTuple):
    merge: str
    start: Ref
    next: Ref


@dataclass
class Frame:
    """A TF1 loop."""

    entries: list[Ref] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    condition: Ref | None = None
    exits: dict[str, str] = field(default_factory=dict)
    """Each Exit node, with the Merge node of its variable."""


class Conditional(NamedTuple):
    predicate: Ref
    then: Ref
    otherwise: Ref
    entries: list[Ref]
    """What the arms read from outside."""


def in_order[Key: Hashable](
    roots: Iterable[Key], needs: Callable[[Key], Iterable[Key]], done: Callable[[Key], bool]
) -> Iterator[Key]:
    """Each key after all that it needs. The caller makes it `done` before asking for the next."""
    pending = [(root, False) for root in roots][::-1]
    entered = set()
    while pending:
        key, ready = pending.pop()
        if done(key):
            continue
        if ready:
            yield key
        elif key in entered:
            raise InputError(f"{quoted(key)} depends on itself")
        else:
            entered.add(key)
            pending += [(key, True), *((other, False) for other in [*needs(key)][::-1])]


class Topology:
    def __init__(self, nodes: Sequence[TfNode]) -> None:
        self.nodes: dict[str, TfNode] = {}
        for node in nodes:
            if self.nodes.setdefault(node.name, node) is not node:
                raise InputError(f"two nodes are named {quoted(node.name)}")
        self._guards: dict[str, Guards] = {}

    def __getitem__(self, name: str) -> TfNode:
        if name not in self.nodes:
            raise InputError(f"no node is named {quoted(name)}", did_you_mean(name, [*self.nodes]))
        return self.nodes[name]

    def upstream(self, refs: Iterable[Ref], stop: Callable[[Ref], bool]) -> Iterator[TfNode]:
        """The nodes that `refs` depend on, short of the outputs for which `stop` holds."""
        pending, seen = list(refs), set()
        while pending:
            ref = pending.pop()
            if not stop(ref) and ref.node not in seen:
                seen.add(ref.node)
                yield (node := self[ref.node])
                pending += node.sources

    @cached_property
    def frames(self) -> dict[str, Frame]:
        """The loop that each Exit node, and each Merge node of a variable, belongs to."""
        by_name: dict[str, Frame] = {}
        frames: dict[str, Frame] = {}
        for node in self._all("Enter"):
            by_name.setdefault(node.get("frame_name", ""), Frame()).entries.append(Ref(node.name))
        for node in self._all("Merge"):
            sources = {self[ref.node].op: ref for ref in node.sources}
            if "NextIteration" in sources:
                frame = by_name[self[sources["Enter"].node].get("frame_name", "")]
                frame.variables.append(
                    Variable(node.name, sources["Enter"], sources["NextIteration"])
                )
                frames[node.name] = frame
        for node in self._all("Exit"):
            variable, condition = self[self._origin(node.sources[0]).node].sources
            merge = self._origin(variable).node
            frames[node.name] = frame = frames[merge]
            frame.exits[node.name], frame.condition = merge, condition
        return frames

    def conditional(self, merge: TfNode) -> Conditional:
        """The conditional that ends in a Merge node."""
        first, second = merge.sources
        opposed = {(predicate, 1 - taken) for predicate, taken in self._guards_of(second)}
        choices = sorted(self._guards_of(first) & opposed)
        if not choices:
            raise InputError("its inputs are not the two arms of a conditional")
        predicate, taken = choices[0]
        entries = [predicate]

        def is_outside(ref: Ref) -> bool:
            outside = self._guards_of(ref).isdisjoint({(predicate, 0), (predicate, 1)})
            if outside:
                entries.append(ref)
            return outside

        for _ in self.upstream([first, second], is_outside):
            pass
        return Conditional(predicate, *((first, second) if taken else (second, first)), entries)

    def _all(self, op: str) -> Iterator[TfNode]:
        return (node for node in self.nodes.values() if node.op == op)

    def _origin(self, ref: Ref) -> Ref:
        """The output that an Identity, or a chain of them, passes on."""
        chain = self.upstream([ref], lambda at: self[at.node].op != "Identity")
        return [ref, *(node.sources[0] for node in chain)][-1]

    def _guards_of(self, ref: Ref) -> Guards:
        def inputs(name: str) -> list[Ref]:
            refs = map(Ref.parse, self[name].input)
            return [ref for ref in refs if self[ref.node].op != "NextIteration"]

        def needs(name: str) -> list[str]:
            return [ref.node for ref in inputs(name)]

        for name in in_order([ref.node], needs, self._guards.__contains__):
            incoming = [self._guards_at(ref) for ref in inputs(name)] or [frozenset()]
            combine = frozenset.intersection if self[name].op == "Merge" else frozenset.union
            self._guards[name] = combine(*incoming)
        return self._guards_at(ref)

    def _guards_at(self, ref: Ref) -> Guards:
        node, guards = self[ref.node], self._guards[ref.node]
        if node.op != "Switch":
            return guards
        predicate = self._origin(node.sources[1])
        return (
            guards if self[predicate.node].op == "LoopCond" else guards | {(predicate, ref.output)}
        )
