"""A case's samples under the user's criteria, each with its expected outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from nnconv.converter.errors import InputError, NnconvError, located, quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example, Reading
from nnconv.validators.accuracy.expected_outputs import fastest_oracles
from nnconv.validators.accuracy.meter import tolerance_of
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.sample_data import complete, complete_inputs, refuse_stray_inputs
from nnconv.validators.cases.case import DataCase, stopping_the_run
from nnconv.validators.cases.data_set import DataSet, NamedExample, open_data
from nnconv.validators.cases.other_model import OtherModel
from nnconv.validators.models.oracle import Oracle, Run

OWN_SAMPLE = "sample"
"""The name of a case's only sample, where there is no --data."""


class Samples:
    """Whatever is wrong with the data or the criteria is raised on construction."""

    expected_from: Run | None = None
    """For `--against DEVICE`, the caller sets this to what runs `model` there."""

    def __init__(
        self,
        case: DataCase,
        settings: Settings,
        processor: str = "cpu",
        *,
        reading: Callable[[], Reading],
        threads: int | None = None,
        on_checked: Callable[[], object] = lambda: None,
    ) -> None:
        """`reading` is called only if there is data or another model to read."""
        self.model, self.criteria = case.model(), case.criteria
        self._settings, self._threads, self._on_checked = settings, threads, on_checked
        self._example = Example() if self.criteria.data else case.example_for(processor)
        self._oracles: Sequence[Oracle] | None = None
        self.against: OtherModel | None = None
        self._data: DataSet | None = None
        with stopping_the_run(case.name):
            self._open(reading)

    def __len__(self) -> int:
        return len(self._data) if self._data else 1

    def __getitem__(self, position: int) -> Sample:
        return self._of_data(self._data[position]) if self._data else self._only

    @property
    def order(self) -> Sequence[int]:
        """That of iteration: samples of one size together, so that each size is loaded once."""
        return self._data.order_by_size if self._data else [0]

    def __iter__(self) -> Iterator[Sample]:
        return map(self._of_data, self._data.read(self.order)) if self._data else iter([self._only])

    def inputs(self, position: int = 0) -> dict[str, Array]:
        """A sample's, without the cost of its expected outputs."""
        if self._data:
            return complete_inputs(self.model, self._data[position].inputs)
        if "_only" in vars(self):  # the oracle may have changed seeded inputs
            return dict(self._only.inputs)
        refuse_stray_inputs(self.model, self._example.inputs, self._settings)
        return complete_inputs(self.model, {**self.model.defaults, **self._example.inputs})

    def _open(self, reading: Callable[[], Reading]) -> None:
        criteria, model = self.criteria, self.model
        criteria.check_names(model.signature(), model.output_types)
        if isinstance(criteria.against, Path):
            self.against = OtherModel(criteria.against, model, reading())
            for rule in criteria.require:
                if rule.output and rule.output not in self.against.outputs:
                    cause = f"it has no output {quoted(rule.output)}, for the rule {quoted(rule)}"
                    raise InputError(cause).at(self.against.path)
        if criteria.data:
            extra = self.against.input_names if self.against else ()
            self._data = open_data(
                criteria.data, model, reading(), extra_keys=extra, visit=self._check
            )
        elif self.against:
            self.against.inputs_from(self.inputs())

    def _check(self, example: NamedExample) -> None:
        if self.against:
            self.against.inputs_from(example.inputs)
        self._on_checked()

    @cached_property
    def _only(self) -> Sample:
        return self._completed(OWN_SAMPLE, self._example, {})

    def _of_data(self, example: NamedExample) -> Sample:
        own = self.model.signature(example.inputs)
        inputs = {name: x for name, x in example.inputs.items() if name in own}
        with located(example.name):
            return self._completed(example.name, replace(example, inputs=inputs), example.inputs)

    def _completed(self, name: str, example: Example, all_inputs: Mapping[str, Array]) -> Sample:
        oracles = self._oracles
        if self.criteria.against is not None:
            lacked = self.model.output_types.keys() - self.against.outputs if self.against else ()
            own = {key: x for key, x in example.expected.items() if key in lacked}
            example = Example(example.inputs, own)
            oracles = [Oracle("against", lambda inputs: self._other({**all_inputs, **inputs}))]
        elif not oracles and len(self) > 1 and self.model.output_types.keys() - example.expected:
            oracles = fastest_oracles(self.model, example.inputs, len(self))
        sample = complete(self.model, example, self._settings, oracles=oracles)
        if oracles and self.criteria.against is None:  # one that has refused is not asked again
            self._oracles = [x for x in oracles if x.label in sample.labels] or oracles
        tolerance = tolerance_of(self.criteria) or sample.tolerance
        return replace(sample, name=name, criteria=self.criteria, tolerance=tolerance)

    def _other(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if self.against:
            with stopping_the_run():
                return self.against.run(inputs, len(self), self._threads)
        assert self.expected_from
        try:
            return self.expected_from(inputs)
        except NnconvError as error:  # such as a refusal, which says nothing of the tested device
            raise NnconvError(str(error)).at(f"--against {self.criteria.against}") from None
