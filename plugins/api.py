"""All that a plugin may import, with `backend.py`. docs/plugins.md describes it."""

from onnx_ir import DataType, Node, Value

from nnconv.converter.emit import traits
from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.lowering import lower_nodes
from nnconv.converter.errors import InputError, UnsupportedError, located, quoted, require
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
from nnconv.converter.passes.constants import can_derive, derive
from nnconv.converter.passes.convolutions import affine, images, padding
from nnconv.converter.passes.fitting.folding import is_fixed
from nnconv.converter.passes.fitting.profile import BOOL, INTEGERS
from nnconv.converter.passes.framework import (
    Context,
    Match,
    Pass,
    Rule,
    again,
    emit_before,
    for_each,
    remove_unused_constants,
    replace,
    rewrite,
    set_operand,
    walk,
)
from nnconv.converter.passes.layout.axes import CHANNELS_FIRST
from nnconv.converter.passes.layout.transposes import is_view, moves_no_data, permutation_of
from nnconv.converter.passes.matching import (
    SMALL,
    Sizes,
    attribute,
    constant_of,
    data_type_of,
    dims,
    either_way,
    ints,
    is_constant,
    operand,
    operands,
    optional_operand,
    producer,
    rank,
    reduced_axes,
    same_shape,
    sizes_of,
    slice_cuts,
    small_constant,
    sole_user,
    static_shape,
    use_count,
)
from nnconv.converter.passes.patterns.matcher import Op
from nnconv.converter.source import Example, Reading, Source
from nnconv.plugins.report import ReportFormat

__all__ = [  # noqa: RUF022
    # Types of data
    "DataType", "BOOL", "INTEGERS", "FLOAT16", "FLOAT32", "FLOATS", "INDICES", "INT4", "INT8",
    "INT32", "INT64", "NIBBLES", "NUMBERS", "SIGNED", "UINT4", "UINT8", "UINT32", "UINT64", "Array",
    "TypeName", "Types", "data_type", "type_name",
    # Shapes
    "Desc", "Dim", "Dims", "Shape", "Symbol", "broadcast", "broadcasts_to", "differ", "known",
    "product", "shape_text", "shapes_differ", "MAX_RANK",
    # Errors
    "InputError", "located", "require", "UnsupportedError", "quoted",
    # Operators
    "Value", "Operator", "Options", "Unsigned", "Emitter", "lower_nodes", "Tolerance", "pin",
    "evaluate_graph",
    # Formats
    "Document", "Format", "UnknownFormatError", "Builder", "Graph", "Operand", "Example", "Reading",
    "Source",
    # Reports
    "ReportFormat",
    # Passes: walking and rewriting a model
    "Node", "Context", "Pass", "rewrite", "walk", "Match", "Rule", "again", "emit_before",
    "remove_unused_constants", "replace", "set_operand", "Op", "can_derive", "derive", "for_each",
    # Passes: questions about a node or a value
    "constant_of", "SMALL", "Sizes", "attribute", "data_type_of", "dims", "either_way", "ints",
    "is_constant", "operand", "operands", "optional_operand", "producer", "rank", "reduced_axes",
    "same_shape", "slice_cuts", "small_constant", "sole_user", "static_shape", "use_count",
    "CHANNELS_FIRST", "is_view", "moves_no_data", "permutation_of", "is_fixed", "sizes_of",
    # Passes: sets of ONNX operators, and questions about convolutions
    "traits", "affine", "images", "padding",
]  # fmt: skip
