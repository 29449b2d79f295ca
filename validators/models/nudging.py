"""Runs the oracle with the operands of its arithmetic moved at random, as rounding moves them.

Constants and what is computed from shapes stay as they are. So do whole numbers, which are mostly
masks and counts, unless they go into a sum of products.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOAT32, FLOATS, Array
from nnconv.converter.graph.graph import Graph, Node
from nnconv.converter.graph.operator import Options
from nnconv.validators.models.precision import SHAPE_READERS, coarsest, operator_name, rounds

_SUMS_OF_PRODUCTS = ("conv", "matmul", "gemm", "einsum")
_SIGMOID_GATED = ("gru", "grucell", "lstm", "lstmcell")
_ABSOLUTE_TAILS = ("sigmoid", "gelu", "elu", "celu", "selu", "softplus", "mish", *_SIGMOID_GATED)
"""Kernels give the tails of these only to an ULP of 1, so their results move by that too."""
_TAIL_NUDGE = 2.0**-24


def nudged_graph(source: Graph, device_type: ir.DataType) -> Graph:
    random = np.random.default_rng(0)
    graph, variable = copy.copy(source), _variable(source.nodes, source.inputs.values())
    graph.nodes = [
        _nudged_node(node, variable, device_type, random) if rounds(node) else node
        for node in source.nodes
    ]
    return graph


def nudger(device_type: ir.DataType) -> Callable[[Array], Array]:
    """For ONNX's reference evaluator, to apply to what each node takes and gives."""
    return partial(_nudged_array, np.random.default_rng(0), coarsest([device_type]).nudge, False)


def _variable(nodes: Iterable[Node | ir.Node], inputs: Iterable[object]) -> set[object]:
    """The values that depend on the inputs' data."""
    variable = set(inputs)
    for node in nodes:
        if operator_name(node) not in SHAPE_READERS and not variable.isdisjoint(node.inputs):
            variable.update(node.outputs)
    return variable


def _nudges_whole_numbers(node: Node | ir.Node) -> bool:
    return operator_name(node).lower().startswith(_SUMS_OF_PRODUCTS)


def _has_absolute_tail(node: Node | ir.Node) -> bool:
    return operator_name(node).lower() in _ABSOLUTE_TAILS


def _nudged_array(random: np.random.Generator, nudge: float, whole_too: bool, x: Array) -> Array:
    if x.dtype.kind != "f":
        return x
    moved = np.asarray(x * random.uniform(1 - nudge, 1 + nudge, x.shape), x.dtype)
    return moved if whole_too else np.where(np.floor(x) == x, x, moved)


def _nudged_node(
    node: Node, variable: set[object], device_type: ir.DataType, random: np.random.Generator
) -> Node:
    nudge = partial(_nudged_array, random)

    def shifted(x: Array) -> Array:
        return x + random.uniform(-_TAIL_NUDGE, _TAIL_NUDGE, np.shape(x))

    def evaluate_nudged(options: Options, *arrays: Any) -> Any:
        operands = [
            nudge(coarsest([x.dtype, device_type]).nudge, _nudges_whole_numbers(node), array)
            if x and x in variable and x.dtype in FLOATS
            else array
            for x, array in zip(node.inputs, arrays, strict=True)
        ]
        result = node.operator.evaluate(options, *operands)
        if not _has_absolute_tail(node):
            return result
        return [*map(shifted, result)] if node.operator.multiple else shifted(result)

    return replace(node, operator=replace(node.operator, evaluate=evaluate_nudged))


def nudged_onnx(source: ir.Model, device_type: ir.DataType) -> ir.Model:
    model = source.clone()
    nodes = [*model.graph.all_nodes()]
    inputs = (x for graph in model.graphs() for x in graph.inputs if not x.is_initializer())
    variable = _variable(nodes, inputs)
    emit = _NoiseEmitter()
    for node in filter(rounds, nodes):
        for i, x in enumerate(node.inputs):
            if x and x in variable and x.dtype and x.dtype.is_floating_point():
                nudge = coarsest([x.dtype, device_type]).nudge
                node.replace_input_with(i, emit.nudged(node, x, nudge))
    for node in filter(_has_absolute_tail, nodes):
        for result in node.outputs:
            if result.name and result.dtype == FLOAT32 and not node.domain:
                emit.shift(node, result)
    return model


class _NoiseEmitter:
    """Adds ONNX's random operators, in forms that every opset has."""

    def __init__(self) -> None:
        self._count = 0

    def nudged(self, reader: ir.Node, x: ir.Value, nudge: float) -> ir.Value:
        op = partial(self._before, reader)
        wide = op("Cast", x, to=int(FLOAT32))
        noise = op("RandomUniformLike", wide, low=-nudge, high=nudge, seed=float(self._count))
        if not _nudges_whole_numbers(reader):
            is_fraction = op("Greater", wide, op("Floor", wide))
            noise = op("Mul", noise, op("Cast", is_fraction, to=int(FLOAT32)))
        moved = op("Add", wide, op("Mul", wide, noise))
        # An infinity has become NaN.
        return op("Cast", op("Where", op("IsNaN", moved), wide, moved), to=int(x.dtype or FLOAT32))

    def shift(self, maker: ir.Node, exact: ir.Value) -> None:
        """The readers of `exact` get it with an absolute noise."""
        self._count += 1
        moved = ir.Value(name=exact.name, type=exact.type, shape=exact.shape)
        exact.name = f"nnconv.exact.{self._count}"
        exact.replace_all_uses_with(moved, replace_graph_outputs=True)
        bounds = {"low": -_TAIL_NUDGE, "high": _TAIL_NUDGE, "seed": float(self._count)}
        noise = ir.node("RandomUniformLike", [exact], bounds)
        maker.append([noise, ir.node("Add", [exact, *noise.outputs], outputs=[moved])])

    def _before(self, anchor: ir.Node, op_type: str, *operands: Any, **attributes: Any) -> ir.Value:
        self._count += 1
        name = f"nnconv.nudge.{self._count}"
        node = ir.node(op_type, operands, attributes, name=name, outputs=[ir.Value(name=name)])
        anchor.prepend(node)
        return node.outputs[0]
