"""The report of `nnconv bench`: each case's time on each device, beside its literal model's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from nnconv.converter.errors import printable
from nnconv.converter.frontends.channel_shuffle import CASE_NAME
from nnconv.validators.reports import summary
from nnconv.validators.results import Report, Result

_FASTEST = "*"


def render(report: Report) -> str:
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
        if others:
            header = ["case", "literal", "model", "p95", "speed-up"]
            lines += ["", *_aligned([header, *map(_row, others)])]
        sections.append("\n".join([*lines, "", *_remarks(results)]).rstrip())
    threads = report.threads or "chosen by the runtime"
    sections.append(f"{summary.conclusion(report)}; threads: {threads}")
    return "\n\n".join(sections) + "\n"


def _own_ms(result: Result) -> float | None:
    return result.latency_ms.median if result.latency_ms else None


def _literal_ms(result: Result) -> float | None:
    return (
        result.literal.latency_ms.median if result.literal and result.literal.latency_ms else None
    )


def _speed_up(result: Result) -> float | None:
    own, literal = _own_ms(result), _literal_ms(result)
    return literal / own if own and literal else None


def _row(result: Result) -> list[str]:
    literal, ratio, own = _literal_ms(result), _speed_up(result), result.latency_ms
    return [
        printable(f"{result.file}: {result.case}"),
        summary.milliseconds(literal)
        if literal
        else result.literal.status
        if result.literal
        else "",
        summary.milliseconds(own.median) if own else result.status,
        summary.milliseconds(own.p95) if own else "",
        f"{ratio:.2f}x" if ratio else "",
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
        yield ["speed-up, geometric mean", *(f"{gain:.2f}x " if gain else "- " for gain in gains)]


def _mean_speed_up(results: Sequence[Result]) -> float | None:
    ratios = [*filter(None, map(_speed_up, results))]
    return geometric_mean(ratios) if ratios else None


def _remarks(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        place = printable(f"{result.file}: {result.case}")
        if result.fails or summary.is_partly_checked(result):
            yield f"{result.status.upper()} {place}"
            yield from (f"    {line}" for line in summary.details(result))
        elif result.literal and not result.literal.latency_ms:
            yield f"the literal model of {place} was not timed ({result.literal.status})"
            yield from (f"    {printable(x)}" for x in (result.literal.message or "").splitlines())
    gain = _mean_speed_up(results)
    speed = f"; {gain:.2f}x the speed of the literal translation (geometric mean)" if gain else ""
    yield f"{summary.tally(results) or 'no results'}{speed}"
    yield from summary.notes(results)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left, figures to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths, strict=False)]).rstrip()
        for name, *figures in rows
    ]
