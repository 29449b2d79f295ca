"""Makes a model right in float16 on the user's samples, and proves it in a simulation.

The repairs come first, then scaling by measured ranges. If that is not enough and the device has
float32, the nodes that do most harm stay in it, twice as many at each try.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import onnx_ir as ir

from nnconv.converter.errors import CheckFailed
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.fitting.old_opsets import OpsetTooOld
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.framework import Context, Pass
from nnconv.converter.passes.precision.nodes import OLDEST_OPSET
from nnconv.converter.passes.precision.overflows import certain_overflows
from nnconv.converter.passes.precision.probes import measure_peaks
from nnconv.converter.passes.precision.retyping import narrow
from nnconv.converter.passes.precision.scaling import Scaling, is_far_from_the_limits
from nnconv.converter.passes.schedule import REFUSE_OVERFLOWS
from nnconv.converter.pipeline import Conversion
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.accuracy.simulation import load_literally, load_rounded
from nnconv.validators.models.oracle import as_unsupported
from nnconv.validators.precision.blame import Culprit, culprits
from nnconv.validators.precision.request import Checked, Request

_FEW_SAMPLES, _MUCH_DATA = 4, 1 << 20
_FEW_NODES, _FEW_SHARE = 4, 0.25
"""At most this many nodes stay in float32 for their accuracy, or this share if that is more."""
_BLAMED = 3


def in_own_precision(request: Request) -> Checked:
    """Without `--precision`: the model keeps its types."""
    if request.target.precision == "float16":
        return _Float16(request, narrows=False).run()
    conversion = request.convert(request.source, request.target)
    meter = _simulated(request, conversion, everything=False)
    if problems := meter.problems():
        request.require_sound_source()
        raise CheckFailed("\n".join(problems), "nothing was written; `nnconv explain` finds why")
    return _checked(request, conversion, meter, "on ONNX Runtime's CPU provider")


def in_float16(request: Request) -> Checked:
    return _Float16(request, narrows=True).run()


class _Float16:
    def __init__(self, request: Request, narrows: bool) -> None:
        self._request, self._narrows = request, narrows
        self._has_float32 = request.target.precision == "float32"
        self._peaks: dict[str | None, float] | None = None
        size = sum(x.size for x in request.data[0].inputs.values()) if request.data else 0
        self._measures_few = request.count > _FEW_SAMPLES and request.count * size > _MUCH_DATA
        """Much data is measured only in part, until a value nears a limit or the check fails."""
        self._overflowing: dict[str | None, str] = {}
        """The nodes that make or read a value that scaling left out of range, and how far."""
        self._scaled: ir.Model
        """The model as it was just before it was narrowed."""

    def run(self) -> Checked:
        request = self._request
        conversion = self._convert(())
        meter = self._simulate(conversion)
        if meter.problems() and self._measures_few:
            self._peaks, self._measures_few = None, False
            conversion = self._convert(())
            meter = self._simulate(conversion)
        if meter.problems():
            request.require_sound_source()
            worst = meter.worst_sample()
            position = worst.position if worst else 0
            failing = {name for name, _ in meter.unmet()}
            found = culprits(request, self._scaled, position, failing)
            few = [*dict.fromkeys([position, *range(request.count)])][:_FEW_SAMPLES]
            tries = [*_growing(found)] if self._has_float32 else []
            for kept in tries:
                conversion = self._convert(kept)
                if kept is tries[-1] or not self._simulate(conversion, few).problems():
                    meter = self._simulate(conversion)
                    if not meter.problems():
                        break
            else:
                raise self._failure(meter, found, len(tries[-1]) if tries else 0)
        return _checked(request, conversion, meter, "in a simulation of float16")

    def _convert(self, kept: Collection[str | None]) -> Conversion:
        request = self._request
        steps = [Pass("scale for float16", self._scale)]
        steps += [] if self._has_float32 else [REFUSE_OVERFLOWS]
        steps += [Pass("narrow to float16", partial(self._narrow, kept))] if self._narrows else []
        fitting = [*steps, *request.target.fitting]
        target = replace(request.target, precision="float16", fitting=fitting)
        if self._has_float32:  # its fast forms are for its float32 kernels
            target = replace(target, fast_forms=())
        return request.convert(request.source, target)

    def _simulate(self, conversion: Conversion, positions: Sequence[int] | None = None) -> Meter:
        return _simulated(self._request, conversion, not self._has_float32, positions)

    def _evaluate(self, model: ir.Model) -> Iterator[Mapping[str, Array]]:
        count = self._request.count
        positions = range(0, count, -(-count // _FEW_SAMPLES) if self._measures_few else 1)
        with as_unsupported():
            session = load_literally(model)
            for sample in self._request.samples("measuring ranges", positions):
                yield session.run(sample.inputs)

    def _scale(self, context: Context) -> int:
        """Every conversion gives its values the same names, so they are measured only once."""
        model, graph = context.op.model, context.graph
        if context.op.opset < OLDEST_OPSET and len(graph):
            raise OpsetTooOld(graph[0])
        if self._peaks is None:
            peaks = measure_peaks(model, self._evaluate)
            if self._measures_few and not all(map(is_far_from_the_limits, peaks.values())):
                self._measures_few = False
                peaks = measure_peaks(model, self._evaluate)
            self._peaks = {x.name: peak for x, peak in peaks.items()}
        values = ir.convenience.create_value_mapping(graph, include_subgraphs=False)
        scaling = Scaling(context.op, {values[k or ""]: x for k, x in self._peaks.items()})
        if exponents := scaling.run():
            some = f"{len(exponents)} value{'s' * (len(exponents) > 1)}"
            context.note(f"scaled {some} by powers of two, to fit float16's range")
        self._overflowing = {
            node.name: f"a value reaches {peak:.6g}"
            for x, peak in scaling.overflows.items()
            for node in (x.producer(), *x.consumers())
            if node is not None
        } | {node.name: cause for node, cause in certain_overflows(graph)}
        self._scaled = model.clone()
        return len(exponents)

    def _narrow(self, kept: Collection[str | None], context: Context) -> int:
        kept = {*kept, *self._overflowing} if self._has_float32 else ()
        if places := [place_of(node.name or "") for node in context.graph if node.name in kept]:
            more = f" and {len(places) - _BLAMED} more" if places[_BLAMED:] else ""
            context.note(f"kept in float32: {', '.join(dict.fromkeys(places[:_BLAMED]))}{more}")
        return narrow(context.op, kept)

    def _failure(self, meter: Meter, found: Sequence[Culprit], kept: int) -> CheckFailed:
        request = self._request
        how = f", even with {kept} nodes in float32" if kept else ""
        lines = [f"it falls short in a simulation of float16, {_samples(request)}{how}"]
        lines += [*meter.problems(), *map(self._blame, found[:_BLAMED])]
        way_out = "--require sets the rules, and --mask leaves padding out"
        way_out = "check it on real samples with --data" if request.data is None else way_out
        return CheckFailed("\n".join(lines), f"nothing was written; {way_out}")

    def _blame(self, culprit: Culprit) -> str:
        ends = dict.fromkeys(place_of(culprit.nodes[index]) for index in (0, -1))
        for name in culprit.nodes:
            if name in self._overflowing:
                return f"{place_of(name)} overflows float16: {self._overflowing[name]}"
        result = (
            f"{culprit.snr:.1f} dB" if math.isfinite(culprit.snr) else "errors that are not finite"
        )
        return f"rounding only {' to '.join(ends)} gives {result}"


def _simulated(
    request: Request,
    conversion: Conversion,
    everything: bool,
    positions: Sequence[int] | None = None,
) -> Meter:
    with as_unsupported():
        return request.measure(load_rounded(conversion.model, everything).run, positions)


def _growing(found: Sequence[Culprit]) -> Iterator[list[str]]:
    """Ever more of the nodes that do most harm, but never all."""
    ranked = [name for culprit in found for name in culprit.nodes]
    most = min(max(_FEW_NODES, int(_FEW_SHARE * len(ranked))), len(ranked) - 1)
    for count in dict.fromkeys(min(2**power, most) for power in range(most.bit_length() + 1)):
        if count > 0:
            yield ranked[:count]


def _checked(request: Request, conversion: Conversion, meter: Meter, where: str) -> Checked:
    lines = [f"checked {where}, {_samples(request)}", *request.figures(meter)]
    return Checked(replace(conversion, notes=[*conversion.notes, "\n".join(lines)]), meter)


def _samples(request: Request) -> str:
    if request.data is None:
        return "on seeded inputs only"
    return f"on {request.count:,} sample{'s' * (request.count > 1)}"
