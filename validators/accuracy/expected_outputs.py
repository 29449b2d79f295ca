"""Takes the outputs that a case lacks from the oracle, and says what they are worth."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnconv.converter.emit.lowering import lower
from nnconv.converter.errors import NnconvError, UnsupportedError, quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.tolerance import EXACT
from nnconv.converter.passes.opset import working_opset
from nnconv.validators.accuracy.comparison import compare, is_inexact
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.models.oracle import Oracle, load_unoptimized
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.results import Label


def fastest_oracles(model: SourceModel, inputs: Mapping[str, Array], samples: int) -> list[Oracle]:
    """A graph's literal lowering stands in for a slow reference, if they agree on these inputs."""
    oracles = [*model.oracles(inputs, samples)]
    if model.graph and samples > 1 and model.is_slow_in_numpy(inputs, samples):
        with suppress(NnconvError):
            run = load_unoptimized(lower(model.graph, working_opset(None)).model)
            first = Sample(model.for_judging(inputs), inputs, oracles[0].run(inputs), None, ())
            if not first.judge(run(inputs)).comparison.problem:
                return [Oracle("oracle-ort", run)]
    return oracles


def with_oracle(
    sample: Sample,
    missing: Sequence[str],
    reseeded: Mapping[str, Array],
    oracles: Iterable[Oracle] | None = None,
) -> Sample:
    """`reseeded` holds other noise for each of the sample's inputs that is seeded."""
    inputs = sample.inputs
    refusals = []
    for oracle in oracles or sample.model.oracles(inputs):
        try:
            computed = oracle.run(inputs)
            break
        except UnsupportedError as error:  # which is no fault of the device under test
            refusals.append(error.cause)
    else:
        return _without(sample, dict.fromkeys(missing, "; ".join(refusals)))

    def rerun(change: Callable[[Array], Array]) -> None:
        nonlocal inputs, reseeded, computed
        inputs = {**inputs, **_floats_changed({name: inputs[name] for name in reseeded}, change)}
        reseeded, computed = _floats_changed(reseeded, change), oracle.run(inputs)

    def random_outputs() -> set[str]:
        return _differing(oracle.run(inputs), computed)

    if reseeded and any(_nans(x).any() for x in computed.values()):
        # One logarithm of a negative number can turn all into NaN, which any device matches.
        rerun(np.abs)
    random = random_outputs() if sample.model.draws_random_numbers else set()
    if reseeded and random:
        # A generative model takes the scale of its noise as an input.
        rerun(np.zeros_like)
        random = random_outputs()

    reasons = {}
    for name in missing:
        if name not in computed:
            is_other = oracle.label == "against"
            reasons[name] = "--against gives no such tensor" if is_other else "it is not a tensor"
        elif name in random:
            reasons[name] = "the model draws random numbers for it"
        elif reseeded and computed[name].size and _nans(computed[name]).all():
            reasons[name] = "on seeded inputs the oracle gives only NaN"
    labels: list[Label] = [*sample.labels, oracle.label]
    with suppress(NnconvError):
        if reseeded and not _differing(oracle.run({**inputs, **reseeded}), computed):
            labels.append("unvarying")
    known = {name: computed[name] for name in missing if name not in reasons}
    expected = {**known, **sample.expected}
    return _without(replace(sample, inputs=inputs, expected=expected, labels=(*labels,)), reasons)


def _without(sample: Sample, reasons: Mapping[str, str]) -> Sample:
    """The sample, saying why these outputs are not compared. If none is, that is an error."""
    if not reasons:
        return sample
    lines = [f"output {quoted(name)} was not compared: {why}" for name, why in reasons.items()]
    if not sample.expected:
        hint = "give it real data: put inputs.npz and expected.npz beside the model"
        raise NnconvError(f"there are no expected outputs, and {lines[0]}", hint)
    return replace(sample, labels=(*sample.labels, "not-compared"), remark="\n".join(lines))


def _floats_changed(
    arrays: Mapping[str, Array], change: Callable[[Array], Array]
) -> dict[str, Array]:
    return {name: np.asarray(change(x)) if is_inexact(x) else x for name, x in arrays.items()}


def _differing(a: Mapping[str, Array], b: Mapping[str, Array]) -> set[str]:
    return set(compare(a, b, EXACT).wrong_outputs)


def _nans(values: Array) -> Array:
    return np.isnan(values) if is_inexact(values) else np.array(False)
