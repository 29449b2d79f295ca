"""TF1's tensor arrays and TF2's tensor lists.

An array has a handle and a "flow" that orders its updates. Here the flow is the array itself.
"""

from typing import Any

from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing
from nnconv.converter.frontends.tfjs.blocks.values import TensorList, counts_to, list_of
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.graph.dims import Dim, Shape
from nnconv.converter.graph.graph import Operand


def _whole(dims: list[Any] | None) -> Shape | None:
    """A declared shape, unless it leaves something open."""
    return None if dims is None or None in dims or -1 in dims else tuple(dims)


def new_array(b: Builder, node: TfNode, size: Operand) -> list[TensorList]:
    element = _whole(node.get("element_shape", None))
    grows = node.get("dynamic_size", False)
    return [TensorList(node.get("dtype", FLOAT32), b.dim(size), grows, element)] * 2


def new_list(b: Builder, node: TfNode, element: Operand, count: Operand) -> TensorList:
    is_empty = node.op == "EmptyTensorList"
    size = 0 if is_empty else b.dim(count)
    shape = None if b.sizes.has_values(b.dims(element)) else _whole(b.dims(element))
    return TensorList(node.get("element_dtype", FLOAT32), size, size == 0, shape)


def gather(b: Builder, tensors: TensorList, indices: Operand) -> Operand:
    rows = tensors.stacked(b)
    return rows if counts_to(b, indices, tensors.size) else indexing.gather(b, rows, indices)


def scatter_new(
    b: Builder,
    node: TfNode,
    values: Operand,
    indices: Operand,
    element: Operand,
    count: Operand | None = None,
) -> TensorList:
    size: Dim = b.dim(count) if count else -1
    if size == -1:
        size = b.dim(arithmetic.reduce(b, "reduceMax", indices, [0])) + 1
    return TensorList(values.dtype, size).scattered(b, indices, values)


def split(b: Builder, x: Operand, lengths: Operand) -> TensorList:
    return list_of(indexing.split(b, x, b.dims(lengths), 0))


def pop(b: Builder, node: TfNode, tensors: TensorList, element: Operand) -> list[Any]:
    return [tensors.resized(b, tensors.size - 1), tensors.read(b, tensors.size - 1)]


OPERATORS: Table = {
    "TensorArrayV3": new_array,
    "TensorArrayCloseV3": lambda b, node, handle: handle,
    "TensorArrayConcatV3": lambda b, node, _, flow: flow.joined(b),
    "TensorArrayGatherV3": lambda b, node, _, indices, flow: gather(b, flow, indices),
    "TensorArrayReadV3": lambda b, node, _, at, flow: flow.read(b, b.dim(at)),
    "TensorArrayScatterV3": lambda b, node, _, indices, x, flow: flow.scattered(b, indices, x),
    "TensorArraySizeV3": lambda b, node, _, flow: b.scalar(flow.size),
    "TensorArraySplitV3": lambda b, node, _, x, lengths, flow: split(b, x, lengths),
    "TensorArrayWriteV3": lambda b, node, _, at, x, flow: flow.written(b, b.dim(at), x),
    **dict.fromkeys(("EmptyTensorList", "TensorListReserve"), new_list),
    **dict.fromkeys(("TensorListScatter", "TensorListScatterV2"), scatter_new),
    **dict.fromkeys(
        ("TensorListConcat", "TensorListConcatV2"), lambda b, node, tensors, *_: tensors.joined(b)
    ),
    "TensorListFromTensor": lambda b, node, x, _: TensorList.of(x),
    "TensorListGather": lambda b, node, tensors, indices, _: gather(b, tensors, indices),
    "TensorListGetItem": lambda b, node, tensors, at, _: tensors.read(b, b.dim(at)),
    "TensorListLength": lambda b, node, tensors: b.scalar(tensors.size),
    "TensorListPopBack": pop,
    "TensorListPushBack": lambda b, node, tensors, x: tensors.appended(b, x),
    "TensorListResize": lambda b, node, tensors, size: tensors.resized(b, b.dim(size)),
    "TensorListSetItem": lambda b, node, tensors, at, x: tensors.written(b, b.dim(at), x),
    "TensorListSplit": lambda b, node, x, _, lengths: split(b, x, lengths),
    "TensorListStack": lambda b, node, tensors, _: tensors.stacked(b),
}
