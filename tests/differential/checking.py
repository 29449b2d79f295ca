"""Runs a program on a device, literally and optimised, and cuts a failing one down."""

from dataclasses import dataclass, replace

import numpy as np

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError, UnsupportedError
from nnconv.converter.frontends.webnn_json_writer import Fixture, write_fixtures
from nnconv.converter.graph.dims import Symbol, substitute
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example
from nnconv.plugins.devices import open_device, target_for
from nnconv.validators.accuracy.comparison import compare
from tests.differential.domains import Arithmetic
from tests.differential.generator import generate, is_refusal_of_a_name

HARMLESS = frozenset({"pass", "disputed", "refused", "unsupported"})
_EXACT = Tolerance("ULP", 0)

# OpenVINO flushes subnormals and saturates small integers. WGSL promises no subnormals or NaN.
_RELAXED = Arithmetic(subnormals=False, non_finite=False, tails=False, wraps=False)


def arithmetic_of(device):
    if device.startswith("openvino"):
        return replace(_RELAXED, integer_bits=32)
    return Arithmetic() if device == "ort:cpu" else _RELAXED


@dataclass(frozen=True)
class Outcome:
    status: str
    """pass; refused by the converter, or unsupported by the device, each with a reason that
    users see; disputed, if a second oracle agrees with the device; or a fault: wrong, shape
    or error."""
    message: str = ""
    form: str = ""

    @property
    def is_fault(self):
        return self.status not in HARMLESS


class Checker:
    """`target` names another device's profile, to be applied before this device's own."""

    def __init__(self, plugins, device, target=None):
        self.plugins, self.operators = plugins, plugins.operators
        self.device = open_device(device, plugins.backends, threads=1)
        self.target = target_for(device, plugins.backends)
        if target is not None:
            other = target_for(target, plugins.backends)
            self.target = replace(other, fitting=[*other.fitting, *self.target.fitting])
        self.arithmetic = arithmetic_of(target or device)
        self._runs_all = device == "ort:cpu"

    def draw(self, random):
        return generate(random, self.operators, self.arithmetic)

    def save(self, program, path):
        """Write a fixture, named `path` with its suffix added."""
        if any(np.isinf(x.error).any() for x in program.outputs().values()):
            raise InputError("a fixture cannot say that some of its elements are undefined")
        graph, inputs = program.build(self.operators)
        name = " + ".join(step.operator for step in program.steps)
        fixture = Fixture(name, graph, example_of(program, inputs))
        write_fixtures(path.with_suffix(".json"), [fixture])

    def check(self, program):
        source, inputs = self._build(program)
        outcome, earlier = Outcome("pass"), None
        for form in ("literal", "optimised"):
            settings = Settings(optimize=form == "optimised")
            try:
                model = self._convert(source, settings)
            except UnsupportedError as error:
                outcome = Outcome("refused", str(error), form)
                continue
            except Exception as error:
                if isinstance(error, InputError) and is_refusal_of_a_name(error):
                    return Outcome("refused", str(error), form)
                return Outcome("error", f"converting: {error!r}", form)
            try:
                with loadable(model) as data:
                    if data == earlier:
                        continue
                    got, earlier = self.device.load(data).run(inputs), data
            except UnsupportedError as error:
                outcome = Outcome("error" if self._runs_all else "unsupported", str(error), form)
                if self._runs_all:
                    return outcome
                continue
            except Exception as error:
                return Outcome("error", f"{type(error).__name__}: {error}", form)
            verdict = replace(self._judge(program, source, model, inputs, got), form=form)
            if verdict.is_fault:
                return verdict
            outcome = outcome if verdict.status == "pass" else verdict
        return outcome

    def _build(self, program):
        return program.build(self.operators)

    def _convert(self, source, settings):
        return convert_graph(source, self.target, settings).model

    def _judge(self, program, source, model, inputs, got):
        if problem := _wrong_value(program, got):
            return Outcome("wrong", problem)
        if problem := _wrong_shape(source, model, inputs, got):
            return Outcome("shape", problem)
        return Outcome("pass")

    def shrink(self, program, fault):
        """Drop each step, and each extra output, that the fault does not need."""

        def persists(smaller):
            try:
                return self.check(smaller).status == fault.status
            except InputError:
                return False

        if program.observed and persists(smaller := replace(program, observed=[])):
            program = smaller
        for step in [*reversed(program.steps), *program.steps]:
            rest = [other for other in program.steps if other is not step]
            if 0 < len(rest) < len(program.steps) and persists(
                smaller := replace(program, steps=rest)
            ):
                program = smaller
        return program


def _wrong_value(program, got):
    """Elements within their own bounds count as equal. The validator judges what is left."""
    outputs, settled = program.outputs(), dict(got)
    for name, x in outputs.items():
        value = got.get(name)
        if value is not None and (value.shape, value.dtype) == (x.shape, x.data.dtype):
            with np.errstate(invalid="ignore"):
                gap = np.abs(value.astype(float) - x.data.astype(float))
            within = np.isinf(x.error) | ((x.error > 0) & (gap <= x.error))
            settled[name] = np.where(within, x.data, value)
    return compare(settled, {name: x.data for name, x in outputs.items()}, _EXACT).problem


def _wrong_shape(graph, model, inputs, got):
    """The shapes that the graph infers, and the model declares, against the real ones."""
    sizes = {
        dim.name: size
        for name, x in graph.inputs.items()
        for dim, size in zip(x.shape, inputs[name].shape, strict=True)
        if isinstance(dim, Symbol)
    }
    for value in model.graph.outputs:
        real, inferred = got[value.name].shape, graph.outputs[value.name].shape
        declared = zip(value.shape, real, strict=True)
        if tuple(substitute(dim, sizes) for dim in inferred) != real or any(
            isinstance(dim, int) and dim != size for dim, size in declared
        ):
            return f"{value.name} is {real}, inferred as {inferred} and declared as {value.shape}"
    return None


def example_of(program, inputs):
    """The program's data, with the one tolerance that covers every element's bound."""
    outputs = program.outputs()
    bound = max(float(x.error[np.isfinite(x.error)].max(initial=0)) for x in outputs.values())
    tolerance = Tolerance("ATOL", float(f"{bound * 1.05:.2g}")) if bound else _EXACT
    return Example(inputs, {name: x.data for name, x in outputs.items()}, tolerance)
