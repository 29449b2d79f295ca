"""Every repair, on random spellings, against its source in float32."""

import os
import random

import pytest

from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.converter.passes.precision.overflows import certain_overflows
from nnconv.converter.passes.precision.repairs import REPAIRS, repair
from tests.differential.float16_patterns import PATTERNS, Sketch
from tests.optimization.harness import optimize
from tests.precision.running import run, run_rounded, worst_row_snr

SEEDS = int(os.environ.get("FLOAT16_SEEDS", 20))


def repaired(model):
    context = Context(emitter_for(model))
    repair(context)
    return " ".join(context.notes)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_repair_keeps_float32_and_holds_in_float16(pattern):
    for seed in range(SEEDS):
        sketch = Sketch(random.Random(seed))
        model, inputs = sketch.finish(pattern(sketch)), sketch.inputs
        source, expected = str(model.graph), run(model, inputs)
        if seed % 2:
            optimize(sketch.op)
        made = repaired(model)
        story = f"seed {seed}: {made}\n{source}\n{model.graph}"
        assert seed % 2 or PATTERNS[pattern] in made, story
        assert worst_row_snr(run(model, inputs), expected) > 100, story
        assert worst_row_snr(run_rounded(model, inputs), expected) > 45, story
        assert not [*certain_overflows(model.graph)], story
        assert not repaired(model), story


def test_every_repair_is_drawn():
    assert {*PATTERNS.values()} == REPAIRS.keys()
