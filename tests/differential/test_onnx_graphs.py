"""A quick, seeded sample of what `scripts/differential.py --onnx` runs at length."""

import random
from dataclasses import replace

import pytest

from nnconv.api.validation import validate
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.framework import Pass, rewrite
from tests.differential.onnx_checking import OnnxChecker
from tests.differential.onnx_drawing import OnnxDrawing, OnnxProgram
from tests.differential.onnx_recipes import RECIPES
from tests.differential.onnx_transformers import encoder_layer


@pytest.fixture
def checker(plugins):
    return OnnxChecker(plugins, "ort:cpu")


def seeded(checker, count):
    return (checker.draw(random.Random(seed)) for seed in range(count))


def test_models_agree_with_the_oracle(checker):
    for program in seeded(checker, 150):
        outcome = checker.check(program)
        assert not outcome.is_fault, f"{outcome}\n{program!r}"


def test_the_generator_reaches_most_operators_at_old_and_new_opsets(checker):
    programs = [*seeded(checker, 600)]
    drawn = {step.operator for program in programs for step in program.steps}
    assert len(drawn & RECIPES.keys()) > 0.85 * len(RECIPES)
    assert {"QuantizeLinear", "QLinearConv", "MatMulInteger"} <= drawn
    assert {7, 11, 17, 23} <= {program.opset for program in programs}


def test_a_planted_fault_is_found_shrunk_and_saved(checker, tmp_path):
    def inexact(context, node):
        product = context.op.Mul(*node.inputs)
        return context.op.Mul(product, 1.001) if product.dtype.is_floating_point() else product

    planted = Pass("planted", lambda context: rewrite(context, {"Mul": inexact}))
    checker.target = replace(checker.target, fitting=[planted, *checker.target.fitting])
    program, fault = next(
        (program, outcome)
        for program in seeded(checker, 300)
        if len(program.steps) > 3 and (outcome := checker.check(program)).is_fault
    )
    shrunk = checker.shrink(program, fault)
    assert (fault.status, [step.operator for step in shrunk.steps]) == ("wrong", ["Mul"])
    checker.save(shrunk, tmp_path)
    (result,) = validate([tmp_path], devices=["ort:cpu"], jobs=1, runs=0).results
    assert result.status == "pass"


def test_a_slice_of_a_named_size_is_not_taken_for_the_whole_at_opset_10(checker):
    d = OnnxDrawing(random.Random(0), checker.arithmetic)
    d.sizes, d.opset, d.program = {"n5": 5}, 10, OnnxProgram(opset=10)
    whole = d.Concat(d.new(FLOAT32, (5,), 0), d.new(FLOAT32, (2,), 0), axis=0)
    for end in (2, 4, 3):
        d.Add(d.new(FLOAT32, (4, end), 0), d.Slice(whole, starts=[0], ends=[end], axes=[0]))
    assert checker.check(d.program).status == "pass"


def test_the_scores_of_an_attention_may_be_read_twice(checker):
    for seed in range(8):
        d = OnnxDrawing(random.Random(seed), checker.arithmetic)
        d.float_type, d.oddity, d.opset, d.program = FLOAT32, 0, 11, OnnxProgram(opset=11)
        encoder_layer(d)
        d.Neg(
            next(
                x
                for step in d.program.steps
                if step.operator == "Div"
                for x in step.results
                if x.rank == 4
            )
        )
        assert checker.check(d.program).status == "pass"
