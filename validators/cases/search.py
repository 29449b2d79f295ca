"""Finds the files and model folders that may hold cases."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nnconv import fixtures
from nnconv.converter.errors import InputError
from nnconv.validators.cases import data_files, gate_file

BUNDLED_PREFIX = "bundled:"
_NEVER_SEARCHED = {"node_modules", "__pycache__"}


class Fixture(NamedTuple):
    path: Path
    name: str
    """What reports call it."""
    named: bool
    """Whether the user named it. One that was only found need not be a fixture at all."""


def find_fixtures(paths: Iterable[Path], data: Path | None = None) -> list[Fixture]:
    """Each path, or all that is below it, once and in order. A `bundled:` name is a path too.

    The samples of `data`, and of the gate files that are found, are left out.
    """
    samples = {data.resolve()} if data else set()
    found: dict[Path, Fixture] = {}
    gates: list[Path] = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on an overlong name
            bundled = {x.path: x for x in bundled_fixtures() if x.name == path.as_posix()}
            if not bundled:
                raise InputError("there is no such file or folder").at(path)
            found |= bundled
            continue
        # To name a folder of data is to name the models in it, whatever they are called.
        has_data = path.is_dir() and (data_files.archives(path) or data_files.data_sets(path))
        for each in _search(path, set()) if path.is_dir() else [path]:
            if gate_file.is_gate_file(each):
                samples.update(gate_file.check_found(each))
                gates += [each] if each is path else []
                continue
            named = each is path or bool(
                has_data and each.parent == path and data_files.is_model(each)
            )
            if named or each.resolve() not in found:
                found[each.resolve()] = Fixture(each, each.as_posix(), named)
    for gate in gates:  # a shell's `*` names it along with its model
        if not any(gate.parent in (x.path, x.path.parent) for x in found.values()):
            raise InputError("this is a gate file", "name the model, which finds it").at(gate)
    return [x for real, x in found.items() if x.named or not _is_sample(real, samples)]


def _is_sample(path: Path, data: set[Path]) -> bool:
    return path.suffix.lower() in (".npz", ".pb") and not data.isdisjoint([path, *path.parents[:2]])


def bundled_fixtures() -> list[Fixture]:
    folder = Path(fixtures.__file__).parent
    return [
        Fixture(path, BUNDLED_PREFIX + path.relative_to(folder).as_posix(), named=False)
        for path in _search(folder, set())
        if path.suffix != ".py"
    ]


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in visited:  # a link leads back here
        return
    visited.add(real)
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}").at(folder) from None
    own = set()
    if model := data_files.model_with_data(folder):
        own = {model, *data_files.spelt_archives(folder)}
        yield folder
    for entry in entries:
        if entry in own or entry.name.startswith(".") or entry.name in _NEVER_SEARCHED:
            continue
        if entry.is_dir():
            yield from _search(entry, visited)
        elif entry.is_file() or not entry.exists():  # a broken link may have been a fixture
            yield entry
