"""The names that data beside a model goes by. Upper and lower case are alike."""

import os
import re
from contextlib import suppress
from pathlib import Path

from nnconv.converter.errors import InputError, located
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import MODEL_NAMES
from nnconv.converter.graph.datatypes import Array
from nnconv.validators.cases.archive import Archive

_SPELLINGS = {
    "inputs.npz": r"inputs?\.npz",
    "expected.npz": r"expected([-_ ]?outputs?)?\.npz",
}
_LIKE_DATA = (
    r".*(input|output|expect|golden|test_data).*\.npz|(inputs?|outputs?|expected)(_?\d+)?\.npy"
)


def may_have_data(folder: Path) -> bool:
    """A quick first look, since each of a thousand fixtures in one folder takes it."""
    with suppress(OSError):
        names = "/".join(os.listdir(folder)).lower()  # noqa: PTH208 - far quicker
        return ".np" in names or "test_data_set" in names
    return False


def matching(folder: Path, pattern: str) -> list[Path]:
    """Hidden files are left out: macOS puts a `._inputs.npz` in the archives that it makes."""
    name = re.compile(rf"(?!\.)(?:{pattern})", re.IGNORECASE)
    return sorted(path for path in folder.glob("*") if name.fullmatch(path.name))


def numbered(folder: Path, pattern: str) -> dict[int, str]:
    """The names that match, by the number in them."""
    names = (path.name for path in matching(folder, pattern))
    return dict(sorted((int(re.sub(r"\D", "", name)), name) for name in names))


def data_sets(folder: Path) -> list[str]:
    return [*numbered(folder, r"test_data_set_\d+").values()]


def archives(folder: Path) -> list[Path]:
    """Every NumPy file that may hold inputs or outputs."""
    return matching(folder, rf".*\.npz|{_LIKE_DATA}")


def spelt_archives(folder: Path) -> list[Path]:
    """Those that are `inputs.npz` or `expected.npz`, in one of their spellings."""
    return matching(folder, "|".join(_SPELLINGS.values()))


def is_named_like_data(path: Path) -> bool:
    return bool(re.fullmatch(_LIKE_DATA, path.name, re.IGNORECASE))


def has_data(folder: Path) -> bool:
    return bool(data_sets(folder) or matching(folder, _LIKE_DATA))


def is_model(path: Path) -> bool:
    """ONNX's model zoo, and a download from tfjs, give a model a name of its own."""
    if path.suffix.lower() == ".json" and path.is_file():
        with suppress(InputError):
            return "modelTopology" in Document(path).text
    return path.suffix.lower() == ".onnx"


def model_with_data(folder: Path) -> Path | None:
    """The folder's `model.json` or `model.onnx`, if there is data beside it."""
    models = (folder / name for name in MODEL_NAMES)
    return next((model for model in models if model.is_file() and has_data(folder)), None)


def archive_paths(folder: Path) -> list[Path]:
    """Where the inputs and the expected outputs are, or else would be."""
    paths = []
    for usual, pattern in _SPELLINGS.items():
        path, *others = matching(folder, pattern) or [folder / usual]
        if others:
            raise InputError(f"there are both {path.name} and {others[0].name}", "keep only one")
        paths.append(path)
    return paths


def read_archive(path: Path) -> dict[str, Array]:
    with located(path.name), Archive(path) as archive:
        return archive.read()
