"""One conversion that is checked on samples. Each precision is a function of this."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nnconv.converter.errors import CheckFailed, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.pipeline import Conversion
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example
from nnconv.converter.target import Target
from nnconv.validators.accuracy.expected_outputs import fastest_oracles
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.cases.data_set import DataSet, NamedExample
from nnconv.validators.models.oracle import Run
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import Criteria
from nnconv.validators.results import metric_text

type Progress = Callable[[float, str], None]
"""Is told the share of a step that is done, and what the step is."""

_MOST_BYTES_KEPT = 1 << 29


class Checked(NamedTuple):
    """A model that meets the rules."""

    conversion: Conversion
    meter: Meter


@dataclass
class Request:
    source: SourceModel
    target: Target
    settings: Settings
    criteria: Criteria
    data: DataSet | None
    """Without it, there is one sample of seeded inputs."""
    convert: Callable[[SourceModel, Target], Conversion]
    """The whole pipeline, tuned, for `target` or a variant of it."""
    progress: Progress
    in_float16: bool = False
    """Whether the model is narrowed to float16, or its device computes in it."""
    _kept: dict[int, Mapping[str, Array]] = field(default_factory=dict, init=False)

    @property
    def count(self) -> int:
        return 1 if self.data is None else len(self.data)

    def samples(self, step: str, positions: Sequence[int] | None = None) -> Iterator[NamedExample]:
        """These samples or all, with progress shown under the name `step`."""
        positions = range(self.count) if positions is None else positions
        samples: Iterable[NamedExample] = (
            [self._seeded] if self.data is None else self.data.read(positions)
        )
        for done, sample in enumerate(samples):
            self.progress(done / len(positions), f"{step}: {done:,} of {len(positions):,} samples")
            yield sample

    def meter(self) -> Meter:
        return Meter(self.source, self.criteria, self.in_float16)

    def measure(self, run: Run, positions: Sequence[int] | None = None) -> Meter:
        """A model's outputs against the source's, on these samples or all."""
        meter = self.meter()
        with ThreadPoolExecutor(1) as beside:  # the oracle has only one thread of its own
            for sample in self.samples("checking", positions):
                expected = beside.submit(self.expected, sample)
                meter.add(sample.name, sample.inputs, run(sample.inputs), expected.result())
        return meter

    def require_sound_source(self) -> None:
        """No conversion is to blame if the source itself misses the samples' expected values."""
        if self.data is None or not self.data[0].expected:
            return
        problems = []
        with suppress(UnsupportedError):  # which may be why the samples have expected values
            problems = self.measure(self._oracle).problems()
        if problems:
            cause = "the source itself falls short of the expected values in --data"
            hint = "nothing was written; without those keys, the source gives the expected values"
            raise CheckFailed("\n".join([cause, *problems]), hint)

    def figures(self, meter: Meter) -> Iterator[str]:
        """A line for each output, with its snr and the metrics that the rules name."""
        for name, values in meter.metrics().items():
            shown = {x.metric for x in self.criteria.require if x.output in (None, name)} | {"snr"}
            found = [f"{key} {metric_text(key, x)}" for key, x in values.items() if key in shown]
            yield f"{name}: {', '.join(found)}"

    def expected(self, sample: NamedExample) -> Mapping[str, Array]:
        """The sample's own, or else the oracle's. Those are kept, as far as there is room."""
        if self.data is None or sample.expected.keys() >= self._compared:
            return sample.expected
        if (outputs := self._kept.get(sample.position)) is None:
            outputs = {k: x for k, x in self._oracle(sample.inputs).items() if k in self._compared}
            if sum(x.nbytes for x in outputs.values()) * len(self._kept) < _MOST_BYTES_KEPT:
                self._kept[sample.position] = outputs
        return {**outputs, **sample.expected}

    def _oracle(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        while True:
            try:
                return self._oracles[0](inputs)
            except UnsupportedError:
                if not self._oracles[1:]:
                    raise
                del self._oracles[0]

    @cached_property
    def _oracles(self) -> list[Run]:
        assert self.data is not None
        return [x.run for x in fastest_oracles(self.source, self.data[0].inputs, self.count)]

    @cached_property
    def _compared(self) -> set[str]:
        """The outputs, but for those that are drawn at random."""
        if self.data is None or not self.source.draws_random_numbers:
            return {*self.source.output_types}
        return {*complete(self.source, self.data[0], self.settings).expected}

    @cached_property
    def _seeded(self) -> NamedExample:
        sample = complete(self.source, Example(), self.settings)
        return NamedExample(sample.inputs, sample.expected, name="the seeded inputs", position=0)
