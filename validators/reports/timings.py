"""The report of `nnconv bench`: each case's time on each device, beside another model's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nnconv.converter.errors import printable
from nnconv.converter.frontends.channel_shuffle import CASE_NAME
from nnconv.validators.latency import mean_ratio
from nnconv.validators.measurements import Ratio
from nnconv.validators.reports import summary
from nnconv.validators.reports.layers import ratio, slowest_layers, times_by_operator
from nnconv.validators.results import JUDGED, Report, Result

_FASTEST = "*"
_SPEED_UP = "speed-up (95% interval)"


def render(report: Report, *, verbose: bool = False) -> str:
    sections = []
    for device in report.devices:
        results = report.on(device.name)
        shuffles: dict[tuple[str, str], list[Result]] = defaultdict(list)
        others: list[Result] = []
        for result in results:
            name = CASE_NAME.fullmatch(result.case)
            (shuffles[result.file, name["shape"]] if name else others).append(result)
        lines = [f"{summary.heading(device)}: {printable(summary.description(device))}"]
        for (file, shape), cases in shuffles.items():
            lines += ["", f"{printable(file)}, {shape}: median ms, {_FASTEST} the fastest variant"]
            lines += _aligned([*_grid(cases)])
        for rival in dict.fromkeys(x.against for x in others):
            rows = [_row(x) for x in others if x.against == rival]
            header = ["case", printable(rival or "literal"), "model", "p95", _SPEED_UP]
            lines += ["", *_aligned([header, *rows])]
        for result in (x for x in results if x.layer_times):
            lines += ["", printable(f"{result.file}: {result.case}")]
            lines += times_by_operator(result.layer_times).lines()
            lines += slowest_layers(result.layer_times, every=verbose).lines()
        sections.append("\n".join([*lines, "", *_remarks(results, verbose)]).rstrip())
    threads = report.threads or "chosen by the runtime"
    sections.append(f"{summary.conclusion(report)}; threads: {threads}")
    return "\n\n".join(sections) + "\n"


def _own_ms(result: Result) -> float | None:
    return result.latency_ms.median if result.latency_ms else None


def _literal_ms(result: Result) -> float | None:
    return (
        result.literal.latency_ms.median if result.literal and result.literal.latency_ms else None
    )


def _row(result: Result) -> list[str]:
    own, other = result.latency_ms, result.against_latency_ms
    other = result.literal.latency_ms if result.literal else other
    untimed = result.literal.status if result.literal else ""
    return [
        printable(f"{result.file}: {result.case}"),
        summary.milliseconds(other.median) if other else untimed,
        summary.milliseconds(own.median) if own else result.status,
        summary.milliseconds(own.p95) if own else "",
        ratio(result.speed_up) if result.speed_up else "",
    ]


def _grid(cases: Sequence[Result]) -> Iterator[list[str]]:
    """Variants by group counts: first the literal models, then the optimised ones."""
    cells = {
        (name["variant"], int(name["groups"])): result
        for result in cases
        if (name := CASE_NAME.fullmatch(result.case))
    }
    variants = dict.fromkeys(variant for variant, _ in cells)
    counts = sorted({groups for _, groups in cells})
    has_literal = any(result.literal for result in cases)
    blocks = {"literal": _literal_ms, "optimised": _own_ms} if has_literal else {"model": _own_ms}
    for title, time_of in blocks.items():
        yield [title, *(f"G={groups} " for groups in counts)]
        times = {place: ms for place, result in cells.items() if (ms := time_of(result))}
        for variant in variants:
            row = [f"  {variant}"]
            for groups in counts:
                ms = times.get((variant, groups))
                is_fastest = ms and all(ms <= times.get((v, groups), ms) for v in variants)
                row.append(f"{ms:.3f}{_FASTEST if is_fastest else ' '}" if ms else "- ")
            yield row
    if has_literal:
        gains = [_mean_speed_up([cells[p] for p in cells if p[1] == groups]) for groups in counts]
        yield ["speed-up, geometric mean", *(f"{x.value:.2f}x " if x else "- " for x in gains)]
        yield ["  95% interval", *(f"{x.low:.2f}-{x.high:.2f} " if x else "- " for x in gains)]


def _mean_speed_up(results: Sequence[Result]) -> Ratio | None:
    ratios = [x.speed_up for x in results if x.speed_up and x.literal]
    return mean_ratio(ratios) if ratios else None


def _remarks(results: Sequence[Result], verbose: bool) -> Iterator[str]:
    for result in results:
        place = printable(f"{result.file}: {result.case}")
        if result.fails or (result.message and result.status in JUDGED):
            yield f"{result.status.upper()} {place}"
            yield from (f"    {line}" for line in summary.details(result))
        elif result.literal and not result.literal.latency_ms:
            yield f"the literal model of {place} was not timed ({result.literal.status})"
            yield from (f"    {printable(x)}" for x in (result.literal.message or "").splitlines())
    gain = _mean_speed_up(results)
    speed = f"; {ratio(gain)} the literal translation's speed, as a geometric mean" if gain else ""
    yield f"{summary.tally(results) or 'no results'}{speed}"
    yield from summary.notes(results, routine=verbose)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left, figures to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths, strict=False)]).rstrip()
        for name, *figures in rows
    ]
