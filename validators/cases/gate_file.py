"""A model's criteria, in a file beside it: `NAME.gate.json`, or `gate.json` for its folder."""

import os
import re
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec

from nnconv.converter.errors import InputError, did_you_mean, located, quoted
from nnconv.converter.frontends.document import Document, checked, require_version
from nnconv.converter.frontends.formats import Formats, is_graph_file
from nnconv.validators.options import Criteria

NAME, FORMAT, VERSION = "gate.json", "nnconv-gate", 1
_OWN_KEYS = {"require", "against", "mask", "atol", "rtol", "allow_fallback"}
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"((?:\\.|[^"\\])*)"\s*(:?)', re.DOTALL)
_NO_MODEL = re.compile(r"\.(np[yz]|bin|data|safetensors|txt|md|html|xml)$", re.IGNORECASE)


class _GateFile(msgspec.Struct):
    format: Literal["nnconv-gate"]
    version: int
    data: str | None = None
    against: str | None = None
    require: list[str] | str | None = None
    atol: float | None = None
    rtol: float | None = None
    mask: str | None = None
    allow_fallback: bool = False


def is_gate_file(path: Path) -> bool:
    """By its name and its keys. A model may have such a name too, as a logic gate's graph does."""
    if not (f".{path.name.lower()}".endswith(f".{NAME}") and path.is_file()):
        return False
    with suppress(InputError):
        content = Document(path).json
        return isinstance(content, dict) and bool(
            content.keys() & _OWN_KEYS or content.get("format") == FORMAT
        )
    return True


def check_found(path: Path) -> list[Path]:
    """Check a gate file that a search has met. Returns where its data is, if it names any."""
    with located(path):
        # One whose model was renamed would silently stop holding it to anything.
        files = (x for x in path.parent.iterdir() if x.is_file() and not _NO_MODEL.match(x.suffix))
        if path.name.lower() != NAME and not any(_is_named_after(path, x) for x in files):
            hint = f"name it after the model, as model.{NAME} is for model.onnx, or just {NAME}"
            model = quoted(path.name[: -len(NAME) - 1])
            raise InputError(f"there is no model {model} beside it", hint)
        return [data.resolve()] if (data := _read(path).data) else []


def gate_file_of(model: Path, formats: Formats) -> Path | None:
    """A file that is named after the model is one, whatever its keys, unless it holds a graph."""
    found = _named_like_gate_files(model.parent)
    named = (x for x in found if _is_named_after(x, model))
    own = [x for x in named if is_gate_file(x) or not is_graph_file(x, formats)]
    if own[1:]:
        both = f"{own[0].name} and {own[1].name}"
        raise InputError(f"there are both {both}", "keep only one").at(model)
    shared = (x for x in found if x.name.lower() == NAME and is_gate_file(x))
    return next(chain(own, shared), None)


def has_gate_file(fixture: Path) -> bool:
    """A quick look, for a model or for a folder that holds `model.onnx` or `model.json`."""
    model = fixture / "model.onnx" if fixture.is_dir() else fixture
    return any(is_gate_file(model.with_name(name)) for name in (*_own_names(model), NAME))


def _own_names(model: Path) -> list[str]:
    return [f"{model.stem}.{NAME}", f"{model.name}.{NAME}"]


def _is_named_after(path: Path, model: Path) -> bool:
    """Upper and lower case are alike, as they are on Windows and macOS."""
    return path.name.lower() in map(str.lower, _own_names(model))


def _named_like_gate_files(folder: Path) -> list[Path]:
    """Each of a thousand fixtures in one folder asks, so a folder with none has to be quick."""
    with suppress(OSError):
        if NAME in "/".join(names := os.listdir(folder)).lower():  # noqa: PTH208
            return sorted(folder / name for name in names if name.lower().endswith(NAME))
    return []


def with_gate_file(given: Criteria, path: Path) -> Criteria:
    """Each option that was given takes the place of the file's."""
    with located(path):
        own = _read(path)
    values = ((x.name, getattr(given, x.name), x.default) for x in fields(given))
    return replace(own, **{name: value for name, value, default in values if value != default})


def _read(path: Path) -> Criteria:
    content = (document := Document(path)).json
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        hint = f'start it with {{"format": "{FORMAT}", "version": {VERSION}, or rename it'
        raise InputError("this is not a gate file", hint)
    require_version(content.get("version"), VERSION)
    keys = [*_GateFile.__struct_fields__]
    for key in content.keys() - {*keys, "note"}:
        hint = did_you_mean(key, keys) or f"the keys are: {', '.join(keys)}, note"
        raise InputError(f"unknown key {quoted(key)}", hint)
    written = [key for key, colon in _COMMENT_OR_STRING.findall(document.text) if colon]
    for key in keys:
        if written.count(key) > 1:  # the parser keeps only the last
            hint = 'list them, as in ["snr>=40", "top1>=0.99"]' if key == "require" else "keep one"
            raise InputError(f"it has the key {quoted(key)} twice", hint)
    values = msgspec.structs.asdict(checked(content, _GateFile))
    del values["format"], values["version"]
    criteria = Criteria.of(**values)

    def beside(file: Path) -> Path:
        return path.parent / str(file).replace("\\", "/")

    data, against = criteria.data, criteria.against
    against = beside(against) if isinstance(against, Path) else against
    return replace(criteria, data=data and beside(data), against=against)
