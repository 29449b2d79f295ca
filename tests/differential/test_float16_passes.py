"""Scaling, narrowing and rounding, on the random ONNX graphs."""

import os
import random
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest

from nnconv.converter.frontends.onnx_model import prepare
from nnconv.converter.passes.framework import Pass
from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.converter.passes.precision.probes import measure_peaks
from nnconv.converter.passes.precision.repairs import repair
from nnconv.converter.passes.precision.retyping import narrow
from nnconv.converter.passes.precision.rounding import round_on_demand, simulate
from nnconv.converter.passes.precision.scaling import Scaling
from nnconv.converter.settings import Settings
from nnconv.converter.source import Reading
from tests.differential.onnx_checking import OnnxChecker
from tests.precision.running import evaluator

SEEDS = range(int(os.environ.get("FLOAT16_SEEDS", 20)) * 3)


@pytest.fixture
def checker(plugins):
    return OnnxChecker(plugins, "ort:cpu")


def scale_at_random(context):
    """Made-up peaks put factors through every operator."""
    rng = random.Random(len(context.graph))
    values = [x for node in context.graph for x in node.outputs]
    peaks = {x: rng.choice([1e-5, 1, 3e4, 1e6]) for x in values}
    return len(Scaling(context.op, peaks).run())


def test_repairs_and_scaling_keep_the_float32_result(checker):
    passes = [Pass("repair", repair), Pass("scale", scale_at_random)]
    checker.target = replace(checker.target, fitting=[*passes, *checker.target.fitting])
    for seed in SEEDS:
        program = checker.draw(random.Random(seed))
        outcome = checker.check(program)
        assert not outcome.is_fault, f"seed {seed}: {outcome}\n{program!r}"


def test_any_model_can_be_narrowed_simulated_and_measured(checker, plugins):
    for seed in SEEDS:
        program = checker.draw(random.Random(seed))
        source, inputs = program.build()
        model = prepare(ir.from_proto(source), Reading(plugins.extensions, Settings()))
        if model.opset_imports[""] < 9:
            continue
        evaluate = evaluator(inputs)
        assert all(peak >= 0 for peak in measure_peaks(model, evaluate).values())
        op = emitter_for(model.clone())
        switches, names = round_on_demand(op)
        (plain,), (unrounded,) = (
            evaluate(model),
            evaluator(inputs | {switches: np.zeros(len(names), bool)})(op.model),
        )
        for name, x in plain.items():
            np.testing.assert_array_equal(unrounded[name], x, f"seed {seed}")
        for everything in (False, True):
            op = emitter_for(model.clone())
            if not everything:
                narrow(op)
            simulate(op, everything=everything)
            (got,) = evaluate(op.model)
            types = {name: x.dtype for name, x in got.items()}
            assert types == {name: x.data.dtype for name, x in program.outputs().items()}, seed
