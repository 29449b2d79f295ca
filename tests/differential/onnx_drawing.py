"""ONNX graphs, drawn a node at a time. ONNX Runtime, with its optimiser off, gives each result."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx_ir import DataType

from nnconv.converter.emit.inference import schema_of
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, INT64
from nnconv.converter.graph.desc import Desc
from tests.differential.drawing import Drawing
from tests.differential.programs import Program, Step, Tensor

OPSETS = (7, 9, 10, 11, 11, 12, 13, 13, 14, 15, 16, 17, 17, 17, 18, 18, 19, 20, 21, 21, 22, 23)
_MOST_ELEMENTS = 8192
_LARGEST_FLOAT = {FLOAT16: 1e3, FLOAT32: 1e10, DataType.DOUBLE: 1e10}


class InvalidNodeError(Exception):
    """The opset lacks the node, the oracle rejects it, or its result is of no use."""


@dataclass(repr=False)
class OnnxProgram(Program):
    opset: int = 21
    open_sizes: bool = False
    """Whether the sizes that are not fixed go without names."""

    def build(self):
        """The model, and the data for its inputs."""
        names, inputs, declared, constants, nodes = {None: ""}, {}, [], [], []
        for name, x in self.outputs().items():
            if any(x in step.results for step in self.steps):
                names.setdefault(x, name)
        for step in self.steps:
            for x in step.operands:
                if x not in names and x.constant:
                    names[x] = f"c{len(constants)}"
                    constants.append(numpy_helper.from_array(x.data, names[x]))
                elif x not in names:
                    names[x] = f"x{len(inputs)}"
                    inputs[names[x]] = x.data
                    dims = [self._declared(dim) for dim in x.desc.shape]
                    declared.append(helper.make_tensor_value_info(names[x], x.dtype, dims))
            results = [names.setdefault(x, f"t{len(names)}") for x in step.results]
            operands = [names[x] for x in step.operands]
            nodes.append(helper.make_node(step.operator, operands, results, **step.options))
        outputs = [
            helper.make_tensor_value_info(name, x.dtype, [None] * x.rank)
            for name, x in self.outputs().items()
        ]
        graph = helper.make_graph(nodes, "main", declared, outputs, constants)
        return _model(graph, self.opset), inputs

    def outputs(self):
        """Each is a node's result, and has one name."""
        results = {x for step in self.steps for x in step.results}
        wanted = dict.fromkeys(x for x in super().outputs().values() if x in results)
        return {f"y{i}": x for i, x in enumerate(wanted)}

    def _declared(self, dim):
        if isinstance(dim, int):
            return dim
        return None if self.open_sizes else dim.name

    def __repr__(self):
        return f"opset {self.opset}{', open sizes' * self.open_sizes}\n{super().__repr__()}"


def _model(graph, opset):
    opsets = [helper.make_opsetid("", opset)]
    version = max(4, helper.find_min_ir_version_for(opsets))  # earlier, constants are inputs too
    return helper.make_model(graph, opset_imports=opsets, ir_version=version)


def evaluate(opset, operator, arrays, attributes, count):
    """The oracle's results for one node."""
    if operator in ("QLinearConv", "QLinearMatMul") and arrays[0].dtype == np.uint8:
        # Without VNNI, the kernels for signed weights saturate.
        arrays = [(x.view(np.uint8) ^ 128) if x.dtype == np.int8 else x for x in arrays]
        arrays = list(map(np.asarray, arrays))
    feeds = {f"x{i}": x for i, x in enumerate(arrays) if x is not None}
    operands = ["" if x is None else f"x{i}" for i, x in enumerate(arrays)]
    node = helper.make_node(operator, operands, [f"y{i}" for i in range(count)], **attributes)
    types = tuple((name, x.dtype) for name, x in feeds.items())
    return _session(opset, node.SerializeToString(), types).run(None, feeds)


@lru_cache(maxsize=2048)
def _session(opset, serialized, types):
    node = onnx.NodeProto.FromString(serialized)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in types
    ]
    outputs = list(map(helper.make_empty_tensor_value_info, node.output))
    return oracle(_model(helper.make_graph([node], "node", inputs, outputs), opset))


def oracle(model):
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )


class OnnxDrawing(Drawing):
    """`d.Relu(x)` adds a node. Numbers become constants of the first operand's type, and lists
    int64 constants. A keyword is an attribute or an operand, as the opset has it, or is left out.
    """

    def __init__(self, random, arithmetic):
        super().__init__(random, arithmetic)
        self.awkward = False
        self.oddity = self.pick(0.01, 0.04, 0.12, 0.2)
        """How often a choice departs from the usual. A long pattern is fused only if few do."""
        self.float_type = self.mostly(FLOAT32, FLOAT16, FLOAT16, DataType.DOUBLE)
        if self.sizes and self.chance(0.3):
            self.sizes["n1"] = 1
        self.opset = self.pick(*OPSETS)
        self.program = OnnxProgram(opset=self.opset, open_sizes=self.chance(0.3))

    def __getattr__(self, operator):
        if not operator[0].isupper():
            raise AttributeError(operator)
        return lambda *operands, **keywords: self.node(operator, *operands, **keywords)

    def node(self, operator, /, *operands, count=1, **keywords):
        """Add a node with `count` results, and return the first."""
        if not onnx.defs.has(operator, self.opset) or schema_of(operator, self.opset).deprecated:
            raise InvalidNodeError
        operands, attributes = self._arguments(operator, [*operands], keywords)
        data = [x and x.data for x in operands]
        try:
            arrays = evaluate(self.opset, operator, data, attributes, count)
        except Exception as error:  # the runtime's errors have no common base
            raise InvalidNodeError from error
        results = [
            Tensor(Desc(DataType.from_numpy(x.dtype), x.shape), x, np.zeros(()), computed=True)
            for x in arrays
        ]
        if not all(map(_is_useful, results)):
            raise InvalidNodeError
        self.program.steps.append(Step(operator, operands, attributes, results))
        self.pool += [x for x in operands[:1] if x and not x.constant and x not in self.pool]
        self.pool += reversed(results)
        return results[0]

    def _arguments(self, operator, operands, keywords):
        schema, attributes = schema_of(operator, self.opset), {}
        positions = {formal.name: i for i, formal in enumerate(schema.inputs)}
        for name, value in keywords.items():
            if value is not None and name in schema.attributes:
                attributes[name] = value
            elif value is not None and name in positions:
                operands += [None] * (positions[name] + 1 - len(operands))
                operands[positions[name]] = value
        while operands[-1] is None:
            operands.pop()
        dtype = next((x.dtype for x in operands if isinstance(x, Tensor)), INT64)
        return [self._tensor(x, dtype) for x in operands], attributes

    def _tensor(self, x, dtype):
        if x is None or isinstance(x, Tensor):
            return x
        return self.const(x, INT64 if isinstance(x, list) else dtype)

    def new(self, dtype, shape, constant=0.7, data=None):
        if data is None and dtype == DataType.DOUBLE:
            data = self.numbers.normal(0, 1, shape)
        return super().new(dtype, shape, constant, data)

    def const(self, data, dtype):
        return self.new(dtype, np.shape(data), 1, data)

    def floats(self, *ranks):
        """A float operand of one of these ranks: mostly the latest result that will do."""
        fitting = [x for x in self.pool if x.dtype == self.float_type and x.rank in ranks]
        if fitting and not self.chance(0.15):
            return self.pick(*fitting) if self.chance(0.2) else fitting[-1]
        return self.new(self.float_type, self.shape(self.pick(*ranks)), 0.02)

    def image(self, *ranks):
        """An operand with channels. Runtimes have other kernels for whole blocks of them."""
        if self.pool and self.chance(0.7):
            return self.floats(*ranks)
        rank = self.pick(*ranks)
        sizes = [self.between(1, 9 if rank < 5 else 4) for _ in range(rank - 2)]
        shape = self.pick(1, 1, 2), self.pick(1, 2, 3, 4, 6, 8, 16, 32), *sizes
        return self.new(self.float_type, shape, 0)

    def weights(self, dtype, shape, constant=None):
        constant = 1 - self.oddity if constant is None else constant
        return self.new(dtype, shape, constant, self.numbers.normal(0, 0.5, shape))

    def positive(self, dtype, shape, constant=0.9):
        return self.new(dtype, shape, constant, self.numbers.uniform(0.2, 2, shape))

    def number(self, dtype, value):
        """A constant of one element, which may have axes."""
        return self.new(dtype, (1,) * self.mostly(0, 1, 1, 2, 4), 0.98, value)

    def axis(self, rank):
        """An axis, counted from either end where the opset allows."""
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def signed(self, axes, rank):
        return [axis - rank * (self.opset >= 11 and self.chance(0.3)) for axis in axes]

    def either_way(self, operator, a, b):
        return self.node(operator, *self.mostly((a, b), (b, a)))

    def mostly(self, usual, *others):
        return self.pick(*others) if self.is_odd() else usual

    def is_odd(self):
        return self.chance(self.oddity)


def _is_useful(x):
    if not 0 < x.data.size <= _MOST_ELEMENTS or x.rank > 6:
        return False
    if x.dtype.is_integer():
        return np.abs(x.data.astype(float)).max() < 2**24
    return not x.is_float or np.abs(x.data).max() <= _LARGEST_FLOAT[x.dtype]
