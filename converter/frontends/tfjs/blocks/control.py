"""Loops and branches. One whose course is known on import leaves no trace in the graph."""

from collections.abc import Callable, Sequence
from typing import Any

from nnconv.converter.errors import InputError
from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping
from nnconv.converter.frontends.tfjs.blocks.values import Complex, TensorList, Value
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import UINT8
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dim, Shape, names_in
from nnconv.converter.graph.graph import Graph, Node, Operand, nodes_between

_MOST_UNROLLED_TURNS = 128
_MOST_UNROLLED_OPERATORS = 10_000
_LARGEST_INNER_CONSTANT = 256

type Condition = Callable[[Sequence[Value]], Value]
type Body = Callable[[Sequence[Value]], Sequence[Value]]
type Arm = Callable[[], Sequence[Value]]


def loop(b: Builder, condition: Condition, body: Body, state: Sequence[Value]) -> Sequence[Any]:
    """`while condition(state): state = body(state)`."""
    nodes: list[Node] = []
    budget = b.steps + _MOST_UNROLLED_OPERATORS
    with b.recording(nodes):
        current = state
        for _ in range(_MOST_UNROLLED_TURNS + 1):
            goes_on = _known(_truth(b, condition(current)))
            if not goes_on or b.steps > budget:
                break
            current = body(current)
    if goes_on is False:
        b.graph.nodes += nodes
        return current
    return _rolled(b, condition, body, state)


def _rolled(b: Builder, condition: Condition, body: Body, state: Sequence[Value]) -> list[Value]:
    """Traces the body until it is known what it changes, and which sizes change with it."""
    outer = set(b.sizes.carriers)
    starts: dict[int, Operand] = {}
    carried: dict[int, Desc] = {}
    while True:
        parameters = {at: _parameter(b, desc, starts[at].shape) for at, desc in carried.items()}
        before = [_like(x, parameters[at]) if at in carried else x for at, x in enumerate(state)]
        nodes: list[Node] = []
        with b.recording(nodes):
            after = body(before)
            changed = [at for at, x in enumerate(before) if at in carried or after[at] is not x]
            results = {at: _tensor(b, after[at]) for at in changed}
            goes_on = _truth(b, condition(after))
        for at in (at for at in changed if at not in carried):
            element = _measurable(results[at].shape[1:], outer)
            starts[at] = arithmetic.cast(b, _tensor(b, state[at], element), results[at].dtype)
        widened = {
            at: _widened(b, carried.get(at, starts[at].desc), x.desc, starts[at].shape)
            for at, x in results.items()
        }
        if widened == carried:
            break
        carried = widened
    if not carried:
        raise InputError("a loop changes nothing, so it would never end")
    inputs = list(parameters.values())
    captured = _captured(nodes, [goes_on, *results.values()], inputs)
    finals = b.multi(
        "loop",
        _truth(b, condition(state)),
        [*(starts[at] for at in carried), *captured],
        _subgraph(b, nodes, [*inputs, *captured], [goes_on, *results.values()]),
        [_renamed(b, desc.shape, starts[at].shape) for at, desc in carried.items()],
    )
    ends = dict(zip(carried, finals, strict=True))
    return [_like(x, ends[at]) if at in ends else x for at, x in enumerate(state)]


def branch(b: Builder, condition: Value, then: Arm, otherwise: Arm) -> Sequence[Value]:
    """`then() if condition else otherwise()`."""
    truth = _truth(b, condition)
    if (choice := _known(truth)) is not None:
        return then() if choice else otherwise()
    outer = set(b.sizes.carriers)
    traces: tuple[list[Node], list[Node]] = [], []
    values = []
    for nodes, arm in zip(traces, (then, otherwise), strict=True):
        with b.recording(nodes):
            values.append(arm())
    tensors = []
    for nodes, own, other in zip(traces, values, values[::-1], strict=True):
        with b.recording(nodes):
            hints = [x.element_shape if isinstance(x, TensorList) else None for x in other]
            pairs = zip(own, hints, strict=True)
            tensors.append([_tensor(b, x, hint and _measurable(hint, outer)) for x, hint in pairs])
    shapes = [_widened(b, x.desc, y.desc, x.shape).shape for x, y in zip(*tensors, strict=True)]
    captured = _captured([*traces[0], *traces[1]], [*tensors[0], *tensors[1]], [])
    graphs = [_subgraph(b, nodes, captured, xs) for nodes, xs in zip(traces, tensors, strict=True)]
    results = b.multi("branch", [truth, *captured], *graphs, shapes)
    return [_like(x, result) for x, result in zip(values[0], results, strict=True)]


def _truth(b: Builder, condition: Value) -> Operand:
    return shaping.reshape(b, arithmetic.cast(b, _tensor(b, condition), UINT8), [])


def _known(truth: Operand) -> bool | None:
    return None if truth.constant is None else bool(truth.constant.numpy())


def _tensor(b: Builder, value: Value, element: Shape | None = None) -> Operand:
    if isinstance(value, Complex):
        raise InputError("complex numbers cannot pass through a loop or a branch")
    return value.stacked(b, element) if isinstance(value, TensorList) else value


def _like(value: Value, tensor: Operand) -> Value:
    return TensorList.of(tensor, value.grows) if isinstance(value, TensorList) else tensor


def _measurable(shape: Shape, symbols: set[str]) -> Shape:
    return tuple(dim if symbols.issuperset(names_in([dim])) else 1 for dim in shape)


def _parameter(b: Builder, desc: Desc, start: Shape) -> Operand:
    x = Operand(desc)
    for axis, (dim, first) in enumerate(zip(desc.shape, start, strict=True)):
        if dim != first:
            b.sizes.carriers[str(dim)] = x, axis
    return x


def _widened(b: Builder, held: Desc, other: Desc, start: Shape) -> Desc:
    """`held`, with a symbol of its own for each size in which `other` differs from `start`."""
    if held.dtype != other.dtype or held.rank != other.rank:
        raise InputError(f"a value is {held} on one path and {other} on another")
    sizes = zip(held.shape, other.shape, start, strict=True)
    return held.with_shape(
        dim if dim != first or dim == new != 0 else b.sizes.fresh() for dim, new, first in sizes
    )


def _renamed(b: Builder, shape: Shape, start: Shape) -> list[Dim]:
    """A size that changes from turn to turn is yet another when the loop has ended."""
    final = [
        dim if dim == first else b.sizes.fresh() for dim, first in zip(shape, start, strict=True)
    ]
    b.sizes.varying.update({*final} - {*start})
    return final


def _captured(
    nodes: Sequence[Node], results: Sequence[Operand], parameters: Sequence[Operand]
) -> list[Operand]:
    """What the nodes read from outside. Weights count, so that they stay in the main graph."""
    live = nodes_between(nodes, (), results)
    inside = {*parameters, *(x for node in live for x in node.outputs)}
    read = [*(x for node in live for x in node.inputs), *results]
    outside = (x for x in read if x and x not in inside)
    return list(
        dict.fromkeys(
            x for x in outside if x.constant is None or x.constant.size > _LARGEST_INNER_CONSTANT
        )
    )


def _subgraph(
    b: Builder, nodes: list[Node], inputs: Sequence[Operand], results: Sequence[Operand]
) -> Graph:
    graph = Graph(b.graph.operators, b.graph.contract)
    graph.inputs = {f"input{at}": x for at, x in enumerate(inputs)}
    graph.outputs = {f"output{at}": x for at, x in enumerate(results)}
    graph.nodes = nodes_between(nodes, (), results)
    return graph
