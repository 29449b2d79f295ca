from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nnconv.cli import common
from nnconv.converter.errors import printable


def command(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A graph or a model.")],
    output: Annotated[
        Path, Option("-o", "--output", metavar="PATH", help="A .json file, or a folder.")
    ],
    select: common.Select = None,
    seed: Annotated[int, Option(metavar="N", help="The seed for inputs that have no data.")] = 0,
    force: common.Force = False,
    shape: common.Shapes = None,
    inputs: common.Inputs = None,
    outputs: common.Outputs = None,
    plugin: common.PluginFiles = None,
    verbose: common.Verbose = False,
) -> None:
    """Save a graph as a fixture, with seeded inputs and the reference's outputs."""
    settings = common.settings_from(plugin, shape, inputs, outputs)
    from nnconv.api.recording import record

    for path in record(source, output, select=select, settings=settings, seed=seed, force=force):
        if verbose or path.parent.suffix != ".tensors":
            print(printable(str(path)))
