"""The options and the output that commands share."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO

from typer import Exit, Option

from nnconv.converter.errors import InputError, NnconvError, SeveralErrors, printable, quoted
from nnconv.converter.files import is_stdout
from nnconv.converter.settings import Settings
from nnconv.validators.options import parse_pairs

if TYPE_CHECKING:
    from nnconv.validators.results import Report

Verbose = Annotated[bool, Option("-v", "--verbose", help="Say more about what is done.")]
PluginFiles = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="Load a plugin file.")
]
OneDevice = Annotated[
    str, Option("--device", metavar="D", help="cpu, gpu, npu, or a full name like openvino:cpu.")
]
Devices = Annotated[
    list[str] | None,
    Option(
        "--device", metavar="D", help="cpu (default), gpu, npu, all, or a full name. Repeatable."
    ),
]
Platform = Annotated[
    str | None, Option("--platform", metavar="P", help="The chip to compile for, such as 4000.")
]
Options = Annotated[
    list[str] | None, Option("--option", metavar="KEY=VALUE", help="An option of the runtime.")
]
Reports = Annotated[
    list[str] | None, Option("--report", metavar="NAME=FILE", help="Write a report, by its name.")
]
Select = Annotated[
    str | None, Option("-k", metavar="GLOB", help="Only the cases whose names match.")
]
Timeout = Annotated[
    float, Option("--timeout", metavar="S", help="Seconds allowed for a case, or a sample.")
]
JsonFile = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write every result as JSON.")
]
HtmlFile = Annotated[Path | None, Option("--html", metavar="FILE", help="Write a page to browse.")]
Force = Annotated[bool, Option("--force", help="Let -o replace files that have other content.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Shapes = Annotated[
    list[str] | None,
    Option("--shape", metavar="NAME=1,224,224,3", help="Pin an input or a named dimension."),
]
Inputs = Annotated[
    list[str] | None, Option("--inputs", metavar="NAMES", help="Start the model at these nodes.")
]
Outputs = Annotated[
    list[str] | None, Option("--outputs", metavar="NAMES", help="End the model at these nodes.")
]
Opset = Annotated[int | None, Option("--opset", metavar="N", help="The ONNX opset (default 21).")]
NoOptimize = Annotated[bool, Option("--no-optimize", help="Emit the literal translation.")]
FastMath = Annotated[bool, Option("--fast-math", help="Allow forms that may exceed WPT's budgets.")]
Tune = Annotated[bool, Option("--tune", help="Time the alternative forms, and save the choices.")]
Data = Annotated[
    Path | None,
    Option("--data", metavar="PATH", help="Samples: .npz files, or test_data_set_N folders."),
]
Require = Annotated[
    list[str] | None,
    Option(
        "--require", metavar="RULE", help="A rule such as 'snr>=40' or 'y:top1>=0.99'. Repeatable."
    ),
]
MaskInput = Annotated[
    str | None, Option("--mask", metavar="INPUT", help="Compare only where this input is not 0.")
]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command convert's options, in the place of its parameter `settings`."""
    return _with_options(command, "settings", settings_from)


def with_criteria(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the user's data and criteria, as a dict in its parameter `criteria`."""
    return _with_options(command, "criteria", _criteria_from)


def _with_options(
    command: Callable[..., None], place: str, combine: Callable[..., object]
) -> Callable[..., None]:
    added = inspect.signature(combine).parameters
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for parameter in (added.values() if own.name == place else [own])
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        combined = combine(**{name: given.pop(name) for name in added})
        command(**given, **{place: combined})

    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _criteria_from(
    data: Data = None,
    against: Annotated[
        str | None, Option(metavar="MODEL|DEVICE", help="What gives the expected values.")
    ] = None,
    require: Require = None,
    atol: Annotated[float | None, Option(metavar="X", help="The absolute tolerance.")] = None,
    rtol: Annotated[float | None, Option(metavar="X", help="The relative tolerance.")] = None,
    mask: MaskInput = None,
    save_outputs: Annotated[
        Path | None, Option(metavar="DIR", help="Save inputs and outputs, in the form of --data.")
    ] = None,
    allow_fallback: Annotated[
        bool, Option("--allow-fallback", help="Let the CPU run the nodes that the device lacks.")
    ] = False,
) -> dict[str, Any]:
    return locals()


def settings_from(
    plugin: PluginFiles = None,
    shape: Shapes = None,
    inputs: Inputs = None,
    outputs: Outputs = None,
    opset: Opset = None,
    no_optimize: NoOptimize = False,
    fast_math: FastMath = False,
    tune: Tune = False,
) -> Settings:
    return Settings(
        shapes=dict(map(_parse_shape, shape or ())),
        inputs=_split_names(inputs),
        outputs=_split_names(outputs),
        opset=opset,
        optimize=not no_optimize,
        fast_math=fast_math,
        tune=tune,
        plugins=tuple(plugin or ()),
    )


def keywords(parameters: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """What a command was given, except its `own`, as keywords of its function in `nnconv.api`."""
    parameters = {**parameters, **parameters.get("criteria", {}), "criteria": None}
    given = {k: x for k, x in parameters.items() if k not in own and x not in (None, [])}
    for name in given.keys() & {"options", "reports"}:
        given[name] = parse_pairs(f"--{name.removesuffix('s')}", given[name])
    return given


def _parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.strip("[]").replace("x", ",").split(",") if listed]
    if not name or not all(size.isdecimal() and len(size) < 20 and int(size) for size in sizes):
        hint = "write --shape INPUT=1,224,224,3 or --shape DIMENSION=1, with sizes from 1"
        raise InputError(f"cannot read --shape {quoted(text)}", hint)
    return name, tuple(map(int, sizes))


def _split_names(lists: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(name for names in lists or () for name in names.split(",") if name)


def diagnostic(kind: str, message: object) -> None:
    """Write `kind: message` to stderr, with later lines indented under the first."""
    lines = map(printable, str(message).split("\n"))
    print(f"{kind}: " + f"\n{' ' * (len(kind) + 2)}".join(lines), file=sys.stderr)


def print_error(error: NnconvError) -> None:
    for each in error.errors if isinstance(error, SeveralErrors) else [error]:
        diagnostic("error", each)


def print_changes(changes: Sequence[tuple[str, int]]) -> None:
    for name, count in changes:
        diagnostic("pass", f"{name}: {count or 'no'} change{'s' * (count != 1)}")


def end_run(report: Report, select: str | None) -> NoReturn:
    """Say on stderr what was wrong with the run's input, and exit with its status."""
    if select is not None and not report.results and not report.interrupted:
        diagnostic("error", f"no case matches {quoted(select)}")
    bad_files = report.bad_files if report.exit_status == InputError.exit_status else set()
    failures = (x for x in report.failures if x.file in bad_files)
    for message in dict.fromkeys(f"{x.file}: {x.message}" for x in failures):
        diagnostic("error", message)
    raise Exit(report.exit_status)


def run_cases(run: Callable[..., Report], given: Mapping[str, Any]) -> tuple[Report, TextIO]:
    """The report, even after Ctrl-C, and where to print it."""
    from nnconv.api.validation import Interrupted
    from nnconv.cli.progress import ProgressDisplay

    try:
        with closing(ProgressDisplay()) as display:
            report = run(**given, progress=display.result, sample_progress=display.sample)
    except Interrupted as interruption:
        report = interruption.report
    return report, text_stream(given)


def text_stream(given: Mapping[str, Any]) -> TextIO:
    """Where a command prints: stdout, unless a report goes there."""
    files = [given.get(name) for name in ("json", "junit", "markdown", "html")]
    files += given.get("reports", {}).values()
    return sys.stderr if any(is_stdout(Path(x)) for x in files if x) else sys.stdout
