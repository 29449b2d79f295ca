"""Finds the layers of a model: the nodes with weights, each of which may be int8 or float."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.graph.datatypes import FLOAT32, Array
from nnconv.converter.passes.matching import (
    attribute,
    constant_of,
    either_way,
    is_constant,
    operand,
    optional_operand,
    producer,
    rank,
    small_constant,
    sole_user,
    static_shape,
)

# A table with shorter rows, or fewer elements, is too small a part of the file to matter.
_SHORTEST_ROW, _SMALLEST_TABLE = 16, 1 << 16


@dataclass(frozen=True, eq=False)
class Product:
    """One node with weights, and the bias or activation that its integer kernel takes in."""

    node: ir.Node
    result: Value
    stored: Value
    is_transposed: bool = False
    bias: Value | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = static_shape(self.stored) or ()
        return sizes[::-1] if self.is_transposed else sizes

    def weights(self) -> Array:
        """A matrix product's are inputs by outputs."""
        data = np.asarray(constant_of(self.stored))
        return np.ascontiguousarray(data.T) if self.is_transposed else data


@dataclass(frozen=True, eq=False)
class Layer:
    """Matrix products that read one tensor are one layer, because it is rounded once for all."""

    kind: Literal["convolution", "matrix", "table"]
    input: Value
    products: tuple[Product, ...]

    @property
    def channels(self) -> tuple[str, int]:
        """Its input's name, and the axis that holds the channels."""
        return self.input.name or "", 1 if self.kind == "convolution" else -1

    @property
    def results(self) -> list[str]:
        return [product.result.name or "" for product in self.products]


def find_layers(graph: ir.Graph, *, tables: bool) -> list[Layer]:
    """The float32 layers with constant weights, outside loops and branches."""
    layers, matrices = [], dict[Value, list[Product]]()
    for node in graph:
        if node.domain or node.op_type not in ("Conv", "Gather", "Gemm", "MatMul"):
            continue
        first, second = operand(node, 0), operand(node, 1)
        if node.op_type == "Gather":
            if tables and _is_table(node) and second.type and not is_constant(second):
                layers.append(Layer("table", second, (Product(node, node.outputs[0], first),)))
        elif is_constant(first):
            continue
        elif node.op_type != "Conv":
            if product := _matrix_product(node):
                matrices.setdefault(first, []).append(product)
        elif all(map(_are_weights, filter(None, node.inputs[1:]))):
            user = sole_user(node.outputs[0])
            result = (user if user and is_saturation(user) else node).outputs[0]
            product = Product(node, result, second, bias=optional_operand(node, 2))
            layers.append(Layer("convolution", first, (product,)))
    layers += [Layer("matrix", x, tuple(products)) for x, products in matrices.items()]
    places = {node: place for place, node in enumerate(graph)}
    return sorted(layers, key=lambda layer: places[layer.products[0].node])


def is_saturation(node: ir.Node) -> bool:
    """Whether rounding to the range of the node's result, which includes 0, does its work too."""
    if node.op_type != "Clip":
        return node.op_type == "Relu"
    low, high = (small_constant(optional_operand(node, index)) for index in (1, 2))
    return low is not None and high is not None and bool(low <= 0 < high)


def _are_weights(x: Value) -> bool:
    data = constant_of(x) if x.dtype == FLOAT32 else None
    return data is not None and data.size > 0 and bool(np.isfinite([data.min(), data.max()]).all())


def _is_table(node: ir.Node) -> bool:
    table = operand(node, 0)
    if rank(table) != 2 or attribute(node, "axis", 0) or not _are_weights(table):
        return False
    rows, length = static_shape(table) or ()
    return length >= _SHORTEST_ROW and rows * length >= _SMALLEST_TABLE


def _matrix_product(node: ir.Node) -> Product | None:
    stored, is_transposed = operand(node, 1), bool(attribute(node, "transB"))
    if (transpose := producer(stored, "Transpose")) and attribute(transpose, "perm", [1])[0] == 1:
        stored, is_transposed = operand(transpose, 0), not is_transposed  # as in tied embeddings
    if rank(stored) != 2 or not _are_weights(stored) or attribute(node, "transA"):
        return None
    if attribute(node, "alpha", 1) != 1 or attribute(node, "beta", 1) != 1:
        return None
    width = (static_shape(stored) or ())[not is_transposed]
    result, bias = node.outputs[0], optional_operand(node, 2)
    if bias is not None:
        is_usual = _are_weights(bias) and static_shape(bias) in ((width,), (1, width))
        return Product(node, result, stored, is_transposed, bias) if is_usual else None
    if add := sole_user(result, "Add"):
        for _, other in either_way(add):
            if static_shape(other) == (width,) and _are_weights(other):
                return Product(node, add.outputs[0], stored, is_transposed, other)
    return Product(node, result, stored, is_transposed)
