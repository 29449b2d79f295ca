"""A plugin with one fault of each kind. Its devices are ONNX Runtime, given a spoilt model."""

import os
import signal
import time
from dataclasses import replace

import numpy as np
import onnx

from nnconv.converter.passes.framework import Pass, rewrite
from nnconv.converter.target import Target
from nnconv.plugins.api import Operator, Options
from nnconv.plugins.backend import Backend, Device, UnsupportedError
from nnconv.plugins.devices import open_device
from nnconv.plugins.discovery import load_plugins


def elu_nodes(graph):
    return [node for node in graph.node if node.op_type == "Elu"]


def wrong_kernel(graph, optimize):
    for node in elu_nodes(graph):
        node.op_type = "LeakyRelu"


def wrong_with_named_dimensions(graph, optimize):
    if any(dim.dim_param for x in graph.input for dim in x.type.tensor_type.shape.dim):
        wrong_kernel(graph, optimize)


def wrong_fusion(graph, optimize):
    """As in a real runtime, Neg and Elu are not fused if the value between them is an output."""
    makers = {node.output[0]: node for node in graph.node}
    for name in (x.name for x in graph.output):
        makers.pop(name, None)
    for node in elu_nodes(graph) if optimize else ():
        if (maker := makers.get(node.input[0])) and maker.op_type == "Neg":
            node.op_type = "LeakyRelu"


def refusal(graph, optimize):
    negated = {node.output[0] for node in graph.node if node.op_type == "Neg"}
    if any(node.input[0] in negated for node in elu_nodes(graph)):
        raise UnsupportedError("cannot fuse Neg into Elu")
    if len(graph.output) > 1:
        raise UnsupportedError("only one output is supported")


def crash(graph, optimize):
    if elu_nodes(graph):
        os.kill(os.getpid(), signal.SIGTERM)


def hang(graph, optimize):
    if elu_nodes(graph):
        time.sleep(600)


FAULTS = {
    "kernel": wrong_kernel,
    "named": wrong_with_named_dimensions,
    "fusion": wrong_fusion,
    "refusal": refusal,
    "crash": crash,
    "hang": hang,
    "pass": lambda graph, optimize: None,
    "half": lambda graph, optimize: None,
}


class Spoilt(Device):
    def __init__(self, fault):
        self._fault = fault
        self._real = open_device("cpu", load_plugins().backends)
        precision = "float16" if fault == "half" else "float32"
        self.info = replace(self._real.info, name=f"planted:{fault}", precision=precision)

    def load(self, model, *, optimize=True):
        proto = onnx.load_from_string(model)
        FAULTS[self._fault](proto.graph, optimize)
        if self._fault == "half":
            overflow_like_float16(proto.graph)
        return self._real.load(proto.SerializeToString(), optimize=False)


def overflow_like_float16(graph):
    nodes, make = [], onnx.helper.make_node
    for node in graph.node:
        name, node.output[0] = node.output[0], f"{node.output[0]} wide"
        nodes += [node, make("Cast", [node.output[0]], [f"{name} half"], to=10)]
        nodes += [make("Cast", [f"{name} half"], [name], to=1)]
    del graph.node[:]
    graph.node.extend(nodes)


def elu_to_relu(context):
    return rewrite(context, {"Elu": lambda context, node: context.op.Relu(node.inputs[0])})


class Planted(Backend):
    name = "planted"
    devices = tuple(FAULTS)

    def target(self, device):
        passes = [Pass("simplify Elu", elu_to_relu), Pass("innocent", lambda context: 0)]
        return Target(f"planted:{device}", passes if device == "pass" else [])

    def open(self, device, **options):
        return Spoilt(device)


BACKENDS = [Planted()]
OPERATORS = [
    Operator(
        "planted.elu",
        Options,
        lambda o, input: input,
        lambda op, o, x: op.LeakyRelu(x),
        lambda o, x: np.where(x > 0, x, np.expm1(x)),
        budget=18,
    )
]
