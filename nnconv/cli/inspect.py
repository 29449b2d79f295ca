import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nnconv.cli import common
from nnconv.converter.errors import printable
from nnconv.converter.settings import Settings

if TYPE_CHECKING:
    from nnconv.api.inspection import DeviceFit, Inspection, TensorInfo

_HEADING, _WIDTH = 11, 100
_MOST_LISTED, _MOST_TENSORS = 3, 20


@common.with_settings
def command(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A graph or model, in any known format.")
    ],
    devices: Annotated[
        list[str] | None,
        Option("--device", metavar="D", help="By default cpu, gpu and npu. Repeatable."),
    ] = None,
    data: common.Data = None,
    select: common.Select = None,
    *,
    settings: Settings,
    as_json: common.AsJson = False,
    verbose: common.Verbose = False,
) -> None:
    """Describe a model, and list all that stands between it and each device."""
    given = common.keywords(locals(), "as_json", "verbose")
    from nnconv.api.inspection import inspect

    found = inspect(**given)
    if as_json:
        print(json.dumps({"format": "nnconv-inspection", "version": 1, **asdict(found)}, indent=2))
    else:
        print("\n".join(map(printable, _lines(found, None if verbose else _MOST_LISTED))))


def _lines(found: Inspection, most: int | None) -> Iterator[str]:
    counts = ", ".join(f"{name}={count}" for name, count in found.operators.items())
    total = f"{sum(found.operators.values()):,}: {counts}"
    yield found.source
    yield from _section("inputs", [*map(_described, found.inputs)])
    yield from _section("outputs", [*map(_described, found.outputs)])
    yield from _section("operators", textwrap.wrap(total, _WIDTH - _HEADING))
    yield from _section("weights", [f"{found.weights:,} in {found.weight_bytes / 1e6:,.1f} MB"])
    if found.past_float16 is not None:
        count = len(found.past_float16)
        yield ""
        yield f"float16: {count or 'no'} tensor{'s' * (count != 1)} past 65504 on this data"
        peaks = [f"{x.peak:8.3g}  {x.place}" for x in found.past_float16]
        yield from (f"  {line}" for line in _shortened(peaks, most and _MOST_TENSORS))
    for device in found.devices:
        yield ""
        yield from _device_lines(device, most)


def _section(heading: str, lines: Sequence[str]) -> Iterator[str]:
    for index, line in enumerate(lines or ["none"]):
        yield f"{'' if index else heading:{_HEADING}}{line}"


def _described(x: TensorInfo) -> str:
    shape = " of unknown rank" if x.shape is None else f"[{', '.join(map(str, x.shape))}]"
    return f"{x.name}: {x.type or 'a value'}{shape}"


def _device_lines(device: DeviceFit, most: int | None) -> Iterator[str]:
    count = len(device.obstacles)
    yield f"{device.name}: {count or 'no'} known obstacle{'s' * (count != 1)}"
    for remedy in dict.fromkeys(x.remedy for x in device.obstacles):
        for obstacle in (x for x in device.obstacles if x.remedy == remedy):
            yield from (f"  {line}" for line in obstacle.cause.splitlines())
            yield from (f"      {line}" for line in _shortened(obstacle.places, most))
        yield f"  to do: {remedy}"
    yield from (f"  note: {note}" for note in device.notes)


def _shortened(lines: Sequence[str], most: int | None) -> Sequence[str]:
    rest = len(lines) - (most or len(lines))
    return [*lines[:most], f"and {rest} more, which -v lists"] if rest > 1 else lines
