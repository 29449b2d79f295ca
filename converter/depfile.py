"""Dependency files, in the syntax that both make and ninja read."""

import re
from collections.abc import Iterable
from pathlib import Path

from nnconv.converter.errors import InputError, quoted


def depfile_text(outputs: Iterable[Path], inputs: Iterable[Path]) -> str:
    dependencies = [_escaped(path) for path in inputs]
    targets = " ".join(_as_target(_escaped(path)) for path in outputs)
    rule = " \\\n  ".join([f"{targets}:", *dependencies])
    # ninja refuses a target that is not also a dependency, letter for letter. It has no comments.
    if respelt := [_as_target(name) for name in dependencies if "%" in name]:
        rule += f" # {' '.join(respelt)}"
    # An empty rule for each input lets make go on when that file is no longer needed and gone.
    return "\n".join([rule, *(f"{_as_target(name)}:" for name in dependencies), ""])


def _as_target(name: str) -> str:
    """To make, % is a pattern only before the colon, and can be escaped only there."""
    return name.replace("%", r"\%")


def _escaped(path: Path) -> str:
    name = path.as_posix()
    # To make, these start a recipe, an assignment or another list, and none can be escaped.
    if re.search(r"[\x00-\x1f;=|\\]", name):
        hint = "rename the file or, if it is a case's model, name it yourself with -k and -o"
        raise InputError(f"{quoted(name)} cannot be named in a depfile", hint)
    return re.sub(r"([ #*?\[]|:(?!/))", r"\\\1", name).replace("$", "$$")
