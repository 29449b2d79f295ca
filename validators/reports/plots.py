"""Places the marks of the page's plots. Coordinates are percentages, from the top left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nnconv.validators.measurements import LayerError, LayerTime
from nnconv.validators.reports.layers import decibels, divided, title
from nnconv.validators.reports.summary import milliseconds
from nnconv.validators.results import EXACT_SNR, metric_text

_MOST_MARKS = 400
"""Past this, a mark stands for the worst of several neighbours."""
_MOST_TICKS = 6
_FINEST_SNR = 150
"""Past float32's precision. A few such values would flatten the rest of a plot."""
_EDGE_ROW = 12
"""The height kept for values that are off the scale."""


class Mark(NamedTuple):
    x: float
    y: float
    title: str


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True, kw_only=True)
class Plot:
    x_title: str
    y_title: str
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    line: Sequence[Mark] = ()
    dots: Sequence[Mark] = ()
    bars: Sequence[Mark] = ()
    worst: Mark


class _SnrAxis:
    """More error is higher up. What is off the scale has a row at the top or the bottom."""

    title = "snr in dB: more error is higher"

    def __init__(self, values: Sequence[float]) -> None:
        shown = [x for x in values if -EXACT_SNR < x < _FINEST_SNR]
        self._marks = _round_numbers(min(shown) - 1, max(shown) + 1) if shown else []
        self._edges = [Tick(0, "not finite")] if -EXACT_SNR in values else []
        self._top, self._bottom = _EDGE_ROW * len(self._edges), 100
        if finest := {x for x in values if x >= _FINEST_SNR}:
            self._bottom -= _EDGE_ROW
            self._edges.append(Tick(100, "exact" if finest == {EXACT_SNR} else f"≥ {_FINEST_SNR}"))

    def __call__(self, snr: float) -> float:
        if not -EXACT_SNR < snr < _FINEST_SNR:
            return 100 if snr > 0 else 0
        share = (snr - self._marks[0]) / (self._marks[-1] - self._marks[0])
        return round(self._top + share * (self._bottom - self._top), 2)

    @property
    def ticks(self) -> list[Tick]:
        return self._edges + [Tick(self(x), f"{x:g}") for x in self._marks]


def error_by_layer(layers: Sequence[LayerError]) -> Plot:
    parts = divided(layers, _MOST_MARKS)
    own = [min(part, key=lambda x: x.own.snr) for part in parts]
    accumulated = [min(part, key=lambda x: x.accumulated.snr) for part in parts]
    axis = _SnrAxis([x.own.snr for x in own] + [x.accumulated.snr for x in accumulated])
    places = _places(len(parts))

    def described(x: LayerError) -> str:
        errors = f"own {decibels(x.own)}, accumulated {decibels(x.accumulated)}"
        return f"{title(x.layer, x.includes)}: {errors}"

    dots = [Mark(at, axis(x.own.snr), described(x)) for at, x in zip(places, own, strict=True)]
    pairs = zip(places, accumulated, strict=True)
    return Plot(
        x_title="operator number in the source",
        y_title=axis.title,
        x_ticks=_x_ticks([part[0].layer.index for part in parts]),
        y_ticks=axis.ticks,
        line=[Mark(at, axis(x.accumulated.snr), described(x)) for at, x in pairs],
        dots=dots,
        worst=min(zip(own, dots, strict=True), key=lambda pair: pair[0].own.snr)[1],
    )


def error_by_sample(snrs: Sequence[float], worst: int, worst_name: str) -> Plot:
    """The `worst` sample is so by the user's rules, so it need not have the lowest snr."""
    parts = divided(range(len(snrs)), _MOST_MARKS)
    shown = [worst if worst in part else min(part, key=snrs.__getitem__) for part in parts]
    axis = _SnrAxis([snrs[i] for i in shown])

    def described(i: int) -> str:
        value = metric_text("snr", None if snrs[i] == -EXACT_SNR else snrs[i])
        return f"{worst_name if i == worst else f'sample {i}'}: {value}"

    pairs = zip(_places(len(parts)), shown, strict=True)
    dots = [Mark(at, axis(snrs[i]), described(i)) for at, i in pairs]
    return Plot(
        x_title="sample number",
        y_title=axis.title,
        x_ticks=_x_ticks([part[0] for part in parts]),
        y_ticks=axis.ticks,
        dots=dots,
        worst=dots[shown.index(worst)],
    )


def time_by_layer(layers: Sequence[LayerTime]) -> Plot:
    shown = [max(part, key=lambda x: x.ms) for part in divided(layers, _MOST_MARKS)]
    marks = _round_numbers(0, max(x.ms for x in shown) or 1)

    def height(ms: float) -> float:
        return round(100 - 100 * ms / marks[-1], 2)

    bars = [
        Mark(at, height(x.ms), f"{title(x.layer, x.includes)}: {milliseconds(x.ms)}")
        for at, x in zip(_places(len(shown)), shown, strict=True)
    ]
    return Plot(
        x_title="operator number in the source",
        y_title="milliseconds",
        x_ticks=_x_ticks([x.layer.index if x.layer else "added" for x in shown]),
        y_ticks=[Tick(height(x), f"{x:g}") for x in marks],
        bars=bars,
        worst=min(bars, key=lambda bar: bar.y),
    )


def _places(count: int) -> list[float]:
    return [round(100 * (i + 0.5) / count, 2) for i in range(count)]


def _x_ticks(labels: Sequence[object]) -> list[Tick]:
    stride = math.ceil(len(labels) / _MOST_TICKS)
    return [*map(Tick, _places(len(labels)), map(str, labels), strict=True)][::stride]


def _round_numbers(low: float, high: float) -> list[float]:
    """A few even steps of 1, 2 or 5 times a power of ten, which span the range."""
    least = (high - low) / _MOST_TICKS
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * x for x in (1, 2, 5, 10) if power * x >= least)
    return [step * i for i in range(math.floor(low / step), math.ceil(high / step) + 1)]
