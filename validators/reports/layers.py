"""The tables of `explain --layers` and `bench --layers`, for the terminal and for the page."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nnconv.converter.errors import printable
from nnconv.validators.measurements import (
    Deviation,
    Layer,
    LayerError,
    LayerTime,
    Ratio,
    by_own_error,
)
from nnconv.validators.reports.summary import milliseconds
from nnconv.validators.results import EXACT_SNR, Result

_MOST_ROWS = 10
_MOST_INCLUDED = 4


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Safe to print. The first cell is a name, and the others are figures."""

    def lines(self) -> list[str]:
        """Names go last, as they can be longer than a terminal is wide."""
        rows = [self.header, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)][1:]
        cells = (["", *map(str.rjust, row[1:], widths, strict=True), row[0]] for row in rows)
        return [self.caption, *map("  ".join, cells)]


def title(layer: Layer | None, includes: Sequence[Layer] = ()) -> str:
    """`12 Conv stem, with Add, Relu`"""
    if layer is None:
        return "(added by the runtime)"
    others = [x.operator for x in includes]
    listed = ", ".join(others) if len(others) <= _MOST_INCLUDED else f"{len(others)} operators"
    name = f"{layer.index} {layer.operator} {layer.name}".rstrip()
    return printable(f"{name}, with {listed}" if others else name)


def ratio(x: Ratio) -> str:
    return f"{x.value:.2f}x ({x.low:.2f}-{x.high:.2f})"


def speed_up(result: Result) -> str:
    other = printable(result.against or "the literal translation")
    return f"{ratio(result.speed_up)} the speed of {other}" if result.speed_up else ""


def decibels(error: Deviation) -> str:
    return error.problem or ("exact" if error.snr == EXACT_SNR else f"{error.snr:.1f} dB")


def worst_errors(layers: Sequence[LayerError]) -> Table:
    inexact = [x for x in by_own_error(layers) if x.own.snr < EXACT_SNR]
    caption = (
        f"The largest own errors, as snr ({len(inexact):,} of {len(layers):,} layers have any)"
    )
    return _errors(caption, inexact[:_MOST_ROWS])


def errors_in_order(layers: Sequence[LayerError], *, every: bool) -> Table:
    """Unless `every` layer is wanted, the one that has accumulated most in each tenth."""
    if every or len(layers) <= 2 * _MOST_ROWS:
        return _errors("Every layer, in order", layers)
    worst = (min(part, key=lambda x: x.accumulated.snr) for part in divided(layers, _MOST_ROWS))
    return _errors("The largest accumulated error in each tenth of the model", [*worst])


def divided[T](items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Into at most this many runs, as even as they can be."""
    size, count = len(items), min(most, len(items))
    return [items[size * i // count : size * (i + 1) // count] for i in range(count)]


def _errors(caption: str, layers: Sequence[LayerError]) -> Table:
    rows = [
        [
            title(x.layer, x.includes),
            decibels(x.own),
            "" if x.own.max_abs is None else f"{x.own.max_abs:.3g}",
            decibels(x.accumulated),
        ]
        for x in layers
    ]
    return Table(caption, ["layer", "own", "own max_abs", "accumulated"], rows)


def times_by_operator(layers: Sequence[LayerTime]) -> Table:
    times, total = defaultdict(list), sum(x.ms for x in layers)
    for x in layers:
        times[_operator(x)].append(x.ms)
    rows = [
        [printable(name), f"{len(each):,}", milliseconds(sum(each)), _share(sum(each), total)]
        for name, each in sorted(times.items(), key=lambda item: -sum(item[1]))
    ]
    caption = f"Time by operator, of {milliseconds(total)} in the runtime's profiler"
    return Table(caption, ["operator", "layers", "time", "share"], rows)


def _operator(time: LayerTime) -> str:
    """A GELU that was written in five nodes is not the time of a Mul."""
    if time.layer is None:
        return f"{time.kernels[0]} (added by the runtime)"
    is_pattern = len(time.includes) > 1 and not time.layer.is_product
    is_renamed = time.layer.operator.lower() not in map(str.lower, time.kernels)
    return (
        f"{', '.join(time.kernels)} (fused)" if is_pattern and is_renamed else time.layer.operator
    )


def slowest_layers(layers: Sequence[LayerTime], *, every: bool = False) -> Table:
    total, slowest = sum(x.ms for x in layers), sorted(layers, key=lambda x: -x.ms)
    rows = [
        [
            title(x.layer, x.includes),
            printable(", ".join(x.kernels)),
            milliseconds(x.ms),
            _share(x.ms, total),
        ]
        for x in (slowest if every else slowest[:_MOST_ROWS])
    ]
    return Table("The slowest layers", ["layer", "kernels", "time", "share"], rows)


def _share(ms: float, total: float) -> str:
    return f"{ms / (total or 1):.1%}"
