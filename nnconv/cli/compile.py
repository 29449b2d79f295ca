from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nnconv.cli import common
from nnconv.cli.convert import Precision
from nnconv.converter.errors import printable
from nnconv.converter.settings import Settings


@common.with_settings
def command(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A graph or model.")],
    output: Annotated[
        Path,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="ONNX Runtime: .onnx or .ort (ort:qnn: a context model, .onnx). "
            "OpenVINO: .xml for IR, else a blob. TVM: .so.",
        ),
    ],
    device: common.OneDevice = "cpu",
    platform: common.Platform = None,
    options: common.Options = None,
    no_check: Annotated[
        bool, Option("--no-check", help="Do not load the result back and run it.")
    ] = False,
    timeout: Annotated[float, Option(metavar="S", help="Give up after this many seconds.")] = 3600,
    select: common.Select = None,
    precision: Precision = None,
    data: common.Data = None,
    require: common.Require = None,
    mask: common.MaskInput = None,
    verbose: common.Verbose = False,
    *,
    settings: Settings,
) -> None:
    """Compile a graph to the form that is deployed on a device."""
    given = common.keywords(locals(), "no_check", "verbose")
    from nnconv.api.compilation import compile
    from nnconv.validators.results import LABELS

    compiled = compile(**given, check=not no_check)
    for path in compiled.files:
        print(printable(str(path)), flush=True)
    common.print_changes(compiled.changes if verbose else ())
    for note in compiled.notes:
        common.diagnostic("note", note)
    info = compiled.device
    if needed := compiled.check.options if compiled.check else info.options:
        pairs = " ".join(f"{key}={value}" for key, value in needed.items())
        common.diagnostic("options", f"deploy it with {pairs}")
    where = f"{info.name} ({info.hardware}; {info.runtime})"
    if compiled.check:
        common.diagnostic("checked", f"loaded back and run on {where}: {compiled.check.status}")
        for label in compiled.check.labels:
            common.diagnostic("note", LABELS[label])
        if compiled.check.message:
            common.diagnostic("note", compiled.check.message)
    else:
        common.diagnostic("note", f"compiled by {where}; it has not been run")
