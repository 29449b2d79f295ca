from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nnconv.cli import common
from nnconv.converter.errors import printable
from nnconv.converter.settings import EXTERNAL_DATA_BYTES, Settings

_MEGABYTE = 1_000_000

Precision = Annotated[
    str | None, Option(metavar="float16|int8", help="Write a narrower model, checked on --data.")
]


@common.with_settings
def command(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Graphs or models, in any known format.")
    ],
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="PATH", help="A folder, or an .onnx file for one graph."),
    ] = Path(),
    device: common.OneDevice = "cpu",
    platform: common.Platform = None,
    options: common.Options = None,
    select: common.Select = None,
    precision: Precision = None,
    data: common.Data = None,
    require: common.Require = None,
    mask: common.MaskInput = None,
    *,
    settings: Settings,
    depfile: Annotated[
        Path | None, Option(metavar="FILE", help="List the files read, for make or ninja.")
    ] = None,
    external_above: Annotated[
        float, Option(metavar="MB", min=0, max=2000, help="Put larger weights in a data file.")
    ] = EXTERNAL_DATA_BYTES // _MEGABYTE,
    verbose: common.Verbose = False,
) -> None:
    """Convert graphs to ONNX models."""
    given = common.keywords(locals(), "external_above", "verbose")
    from nnconv.api.conversion import convert
    from nnconv.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        limit = round(external_above * _MEGABYTE)
        models = convert(**given, external_above=limit, progress=display.sample)
    for model in models:
        for path in filter(None, (model.path, model.data_path)):
            print(printable(str(path)), flush=verbose)
        common.print_changes(model.changes if verbose else ())
    for note in dict.fromkeys(note for model in models for note in model.notes):
        common.diagnostic("note", note)
