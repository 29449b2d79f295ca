"""Tells whether a model's metrics have got worse than a baseline's, beyond rounding."""

from collections.abc import Iterator, Mapping

from nnconv.converter.errors import quoted
from nnconv.validators.results import Metrics, metric_text

_SNR_SLACK = 0.5
_ERROR_GROWTH = 1.25
_SHARE_SLACK, _COSINE_SLACK = 0.001, 1e-9
_ROUNDING_SNR = 90
"""Above this, what is left is float32 rounding, which differs from one processor to the next."""


def stored(metrics: Metrics) -> Metrics:
    """To the digits that matter, so that an update does not respell what has not changed."""

    def rounded(name: str, value: float) -> float:
        if name in ("snr", "max_abs"):
            return float(f"{value:.4g}")
        return round(1 - float(f"{1 - value:.3g}"), 12)

    return {name: x if x is None else rounded(name, x) for name, x in metrics.items()}


def worsenings(known: Mapping[str, Metrics], now: Mapping[str, Metrics]) -> Iterator[str]:
    for output, before in known.items():
        if output not in now:
            yield f"output {quoted(output)} has metrics in the baseline, but was not compared"
            continue
        after = now[output]
        if (after.get("snr") or 0) >= _ROUNDING_SNR:
            continue
        for name, old in before.items():
            if old is not None and name in after and _is_worse(name, old, new := after[name]):
                texts = metric_text(name, new), metric_text(name, old)
                yield f"output {quoted(output)}: {name} is {texts[0]}, and was {texts[1]}"


def _is_worse(name: str, old: float, new: float | None) -> bool:
    if new is None:
        return True
    if name == "snr":
        return new < min(old, _ROUNDING_SNR) - _SNR_SLACK
    if name == "max_abs":
        return new > old * _ERROR_GROWTH
    slack = _COSINE_SLACK if name == "cosine" else _SHARE_SLACK
    return 1 - new > (1 - old) * _ERROR_GROWTH + slack
