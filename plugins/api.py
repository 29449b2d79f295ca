"""Everything that an operator plugin needs. The built-in operators use nothing else."""

from onnx_ir import DataType, Node, Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.lowering import lower_nodes
from nnconv.converter.errors import InputError, located, require
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import Format, UnknownFormatError
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import (
    FLOAT16,
    FLOAT32,
    FLOATS,
    INDICES,
    INT4,
    INT8,
    INT32,
    INT64,
    NIBBLES,
    NUMBERS,
    SIGNED,
    UINT4,
    UINT8,
    UINT32,
    UINT64,
    Array,
    TypeName,
    Types,
    data_type,
    type_name,
)
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import (
    Dim,
    Dims,
    Shape,
    Symbol,
    broadcast,
    broadcasts_to,
    differ,
    known,
    product,
    shape_text,
    shapes_differ,
)
from nnconv.converter.graph.extraction import pin
from nnconv.converter.graph.graph import Graph, Operand
from nnconv.converter.graph.operator import Operator, Options, Unsigned
from nnconv.converter.graph.reference import evaluate as evaluate_graph
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.limits import MAX_RANK
from nnconv.converter.passes.framework import Context, Pass, rewrite, walk
from nnconv.converter.passes.matching import constant_of
from nnconv.converter.passes.patterns.matcher import Op
from nnconv.converter.source import Example, Reading, Source

__all__ = [
    "FLOAT16",
    "FLOAT32",
    "FLOATS",
    "INDICES",
    "INT4",
    "INT8",
    "INT32",
    "INT64",
    "MAX_RANK",
    "NIBBLES",
    "NUMBERS",
    "SIGNED",
    "UINT4",
    "UINT8",
    "UINT32",
    "UINT64",
    "Array",
    "Builder",
    "Context",
    "DataType",
    "Desc",
    "Dim",
    "Dims",
    "Document",
    "Emitter",
    "Example",
    "Format",
    "Graph",
    "InputError",
    "Node",
    "Op",
    "Operand",
    "Operator",
    "Options",
    "Pass",
    "Reading",
    "Shape",
    "Source",
    "Symbol",
    "Tolerance",
    "TypeName",
    "Types",
    "UnknownFormatError",
    "Unsigned",
    "Value",
    "broadcast",
    "broadcasts_to",
    "constant_of",
    "data_type",
    "differ",
    "evaluate_graph",
    "known",
    "located",
    "lower_nodes",
    "pin",
    "product",
    "require",
    "rewrite",
    "shape_text",
    "shapes_differ",
    "type_name",
    "walk",
]
