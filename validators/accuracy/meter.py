"""Measures a model's outputs over many samples, and holds them to the user's rules."""

from collections.abc import Iterator, Mapping

import numpy as np

from nnconv.converter.errors import quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.validators.accuracy.budgets import tolerances_for
from nnconv.validators.accuracy.comparison import Comparison, compare
from nnconv.validators.accuracy.masking import Mask
from nnconv.validators.accuracy.metrics import OutputMetrics, SampleName
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import Criteria, Requirement
from nnconv.validators.results import EXACT_SNR, Metrics, metric_text


def tolerance_of(criteria: Criteria) -> Tolerance | None:
    """That of --atol and --rtol. If only one is given, the other is 0."""
    given = Tolerance("ATOL", criteria.atol or 0, criteria.rtol or 0)
    return given if criteria.has_tolerance else None


class Meter:
    """`add` each sample, then ask for `metrics` and `problems`. It keeps no tensor."""

    def __init__(self, model: SourceModel, criteria: Criteria, in_float16: bool = False) -> None:
        """`in_float16` is for `within`, where `add` is given no comparison."""
        criteria.check_names(model.signature(), model.output_types)
        self.snr_by_sample: list[float] = []
        """That of each sample's worst output."""
        self.outputs: dict[str, OutputMetrics] = {}
        self.mask = Mask(model, criteria.mask)
        self._model, self._criteria, self._in_float16 = model, criteria, in_float16
        self._misfits: dict[str, tuple[SampleName, str]] = {}
        self.needs_tolerance = criteria.has_tolerance or any(
            rule.metric == "within" for rule in criteria.require
        )

    def add(
        self,
        name: str,
        inputs: Mapping[str, Array],
        got: Mapping[str, Array],
        expected: Mapping[str, Array],
        comparison: Comparison | None = None,
    ) -> None:
        """`comparison` is that of `mask.comparable`'s outputs, if the caller has made it."""
        if comparison is None and self.needs_tolerance:
            given, in_float16 = tolerance_of(self._criteria), self._in_float16
            tolerances, _ = tolerances_for(self._model, expected, given, in_float16=in_float16)
            pair = self.mask.comparable(inputs, got, expected)
            comparison = compare(*pair, tolerances, in_float16=in_float16)
        sample, snr = SampleName(len(self.snr_by_sample), name), EXACT_SNR
        for key, wanted in expected.items():
            actual = np.asarray(got[key]) if key in got else None
            if actual is None or actual.shape != wanted.shape:
                shape = "nothing" if actual is None else shape_text(actual.shape)
                cause = f"got {shape}, expected {shape_text(wanted.shape)}"
                self._misfits.setdefault(key, (sample, cause))
                snr = -EXACT_SNR
                continue
            outside = None
            if comparison:
                worst = comparison.wrong_outputs.get(key)
                outside = (
                    worst.outside if worst else wanted.size * (key in comparison.wrong_outputs)
                )
            if key not in self.outputs:
                self.outputs[key] = OutputMetrics()
            kept = self.mask.kept(inputs, key, wanted)
            snr = min(snr, self.outputs[key].add(sample, actual, wanted, kept, outside))
        self.snr_by_sample.append(snr)

    def metrics(self) -> dict[str, Metrics]:
        """By output, over the samples so far."""
        return {name: values for name, x in self.outputs.items() if (values := x.values())}

    def unmet(self) -> list[tuple[str, Requirement]]:
        """Each output with each rule that it does not meet."""
        metrics = {} if self._nans() else self.metrics()
        metrics = {name: x for name, x in metrics.items() if not self.outputs[name].is_only_nan}
        return [
            (name, rule)
            for name, rule in self._ruled()
            if name in self._misfits or not rule.is_met_by(metrics.get(name, {}).get(rule.metric))
        ]

    def problems(self) -> list[str]:
        """A line for each thing that fails the rules. Empty if they are all met."""
        return [*dict.fromkeys(self._problems())]

    def worst_sample(self, output: str | None = None) -> SampleName | None:
        """Of one output or of all: by a rule that is not met, else by a rule, else by `snr`."""
        names = [*self.outputs | self._misfits] if output is None else [output]
        for name in names:
            if name in self._misfits:
                return self._misfits[name][0]
        metric, ruled = "snr", [x for x in (*self.unmet(), *self._ruled()) if x[0] in names]
        if ruled and not self._nans():
            metric = ruled[0][1].metric
            names = [name for name, rule in ruled if rule == ruled[0][1]]
        found = (self.outputs[name].worst(metric) for name in names if name in self.outputs)
        worst = min(filter(None, found), default=None)
        return worst and worst[1]

    def _ruled(self) -> Iterator[tuple[str, Requirement]]:
        """A rule for every output passes over those without its metric: empty ones, and text."""
        metrics, names = self.metrics(), [*self.outputs | self._misfits]
        for rule in self._criteria.require:
            having = [x for x in names if x in self._misfits or rule.metric in metrics.get(x, ())]
            yield from ((x, rule) for x in ([rule.output] if rule.output else having or names))

    def _nans(self) -> dict[str, str]:
        return {name: x.unexpected_nan for name, x in self.outputs.items() if x.unexpected_nan}

    def _problems(self) -> Iterator[str]:
        for name, (sample, cause) in self._misfits.items():
            yield f"output {quoted(name)}: {cause}, in {sample.name}"
        for name, first in self._nans().items():
            yield f"output {quoted(name)}: NaN where none is expected, first in {first}"
        metrics = self.metrics()
        if not (metrics or self._misfits):
            yield "nothing was compared: every output is empty, or masked out"
        for name, rule in self.unmet() if metrics and not self._nans() else ():
            if name in self._misfits:
                continue
            if name in self.outputs and self.outputs[name].is_only_nan:
                yield f"output {quoted(name)}: every expected value is NaN, which proves nothing"
                continue
            if rule.metric not in metrics.get(name, ()):
                yield f"output {quoted(name)} has no {rule.metric}: no numbers were compared"
                continue
            value = metric_text(rule.metric, metrics[name][rule.metric], rule.limit)
            wanted = rule._replace(output=None)
            yield f"output {quoted(name)}: {rule.metric} is {value}, which fails {wanted}"
