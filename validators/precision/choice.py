"""What `--precision`, `--data`, `--require` and `--mask` ask of `convert` and `compile`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.files import AnyPath
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.schedule import REFUSE_OVERFLOWS
from nnconv.converter.pipeline import Conversion
from nnconv.converter.source import Reading, Source
from nnconv.converter.target import Target
from nnconv.validators.options import Criteria, Requirement
from nnconv.validators.tuning.tuner import Tuner

if TYPE_CHECKING:  # a plain conversion needs none of this, and has to start quickly
    from nnconv.validators.precision.request import Checked, Progress, Request
    from nnconv.validators.results import Metrics

type Precision = Literal["float16", "int8"]


class _Method(NamedTuple):
    function: str
    """Takes a Request, and gives a Checked or raises CheckFailed."""
    default_rule: str


_METHODS: Mapping[str | None, _Method] = {
    None: _Method("nnconv.validators.precision.float16:in_own_precision", "snr>=40"),
    "float16": _Method("nnconv.validators.precision.float16:in_float16", "snr>=40"),
    "int8": _Method("nnconv.validators.precision.int8.conversion:in_int8", "snr>=20"),
}


class Outcome(NamedTuple):
    conversion: Conversion
    metrics: Mapping[str, Metrics]
    request: Request | None = None
    """What it was checked on, if it was."""


@dataclass(frozen=True)
class PrecisionChoice:
    precision: str | None
    criteria: Criteria

    @classmethod
    def of(
        cls,
        precision: str | None,
        data: AnyPath | None,
        require: str | Iterable[str] | None,
        mask: str | None,
    ) -> Self:
        if precision not in _METHODS:
            hint = f"use one of: {', '.join(filter(None, _METHODS))}"
            raise InputError(f"unknown precision {quoted(precision)}", hint)
        return cls(precision, Criteria.of(data=data, require=require, mask=mask))

    @property
    def is_checked(self) -> bool:
        return self.precision is not None or self.criteria != Criteria()

    def convert(
        self,
        source: Source,
        reading: Reading,
        tuner: Tuner,
        tuning_inputs: Callable[[], Mapping[str, Array]],
        progress: Progress | None = None,
    ) -> Outcome:
        """The model to write, for the tuner's target."""
        target = tuner.target
        if not self.is_checked:
            if target.precision == "float16":
                target = replace(target, fitting=[REFUSE_OVERFLOWS, *target.fitting])
            return Outcome(tuner.convert(source.build(), tuning_inputs, target), {})

        from nnconv.validators.cases.data_set import open_data
        from nnconv.validators.models.kinds import source_model
        from nnconv.validators.models.source_model import SourceModel
        from nnconv.validators.precision.request import Request

        method, model = _METHODS[self.precision], source_model(source.build())
        rules = self.criteria.require or [Requirement.parse(method.default_rule)]
        criteria = replace(self.criteria, require=rules)
        criteria.check_names(model.signature(), model.output_types)
        data = None if criteria.data is None else open_data(criteria.data, model, reading)
        first = None if data is None else data[0].inputs
        shapes = {tuple(x.shape for x in each.inputs.values()) for each in data or ()}
        sizes = first if target.static_shapes and len(shapes) == 1 else None

        def convert(given: SourceModel, variant: Target) -> Conversion:
            lowered = (given.pinned(sizes) if sizes else given).for_lowering()
            return tuner.convert(lowered, lambda: first or tuning_inputs(), variant)

        show = progress or (lambda share, step: None)
        in_float16 = "float16" in (self.precision, target.precision)
        request = Request(
            model, target, reading.settings, criteria, data, convert, show, in_float16
        )
        checked: Checked = resolve_name(method.function)(request)
        return Outcome(checked.conversion, checked.meter.metrics(), request)
