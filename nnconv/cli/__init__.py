"""The command line. It only parses and prints: the work is done in `nnconv.api`."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated

import typer

from nnconv import NnconvError, __version__
from nnconv.cli.common import diagnostic, print_error
from nnconv.deferral import import_onnxscript

# Each is a module here with a `command` function, which imports the heavy parts when it runs.
COMMANDS = (
    "inspect",
    "convert",
    "compile",
    "validate",
    "bench",
    "explain",
    "record",
    "devices",
    "ops",
    "new-plugin",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nnconv {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Convert WebNN and TensorFlow.js graphs to ONNX, and check them on CPUs, GPUs and NPUs."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="nnconv",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in COMMANDS:
        module = f"{__name__}.{name.replace('-', '_')}"
        app.command(name)(_starting_quickly(import_module(module).command))
    return app


def _starting_quickly(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: object) -> None:
        import_onnxscript()
        gc.freeze()  # or the remaining imports would set off a search of all these for cycles
        command(**arguments)

    return run


def main() -> None:
    # Importing onnx and its friends makes a million objects and no garbage.
    gc.set_threshold(100_000)
    # Build tools stop a job with SIGTERM. Leaving by an exception removes its scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.showwarning = lambda message, *_, **__: diagnostic("warning", message)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run()
    except NnconvError as error:
        print_error(error)
        sys.exit(error.exit_status)
    except OSError as error:  # such as a full disk, or a closed pipe, behind stdout
        if not isinstance(error, BrokenPipeError):
            diagnostic("error", error)
        os._exit(NnconvError.exit_status)  # a normal exit would try to flush stdout again
    except Exception as error:
        _print_bug(error)
        sys.exit(NnconvError.exit_status)
    finally:
        gc.freeze()  # or Python would search everything for cycles once more as it exits


def _run() -> None:
    try:
        build_app()(prog_name="nnconv")
    finally:
        print(end="", flush=True)


def _print_bug(error: Exception) -> None:
    if {"-v", "--verbose"} & {*sys.argv}:
        sys.excepthook(type(error), error, error.__traceback__)
    hint = "please report it, with the traceback that -v prints"
    diagnostic("error", f"this is a bug in nnconv or in a plugin: {error!r}\n{hint}")
