"""A model's criteria, in a file beside it: `NAME.gate.json`, or `gate.json` for its folder."""

from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Literal

import msgspec

from nnconv.converter.errors import InputError, did_you_mean, located, quoted, require
from nnconv.converter.frontends.document import Document, checked, require_version
from nnconv.validators.options import Criteria

NAME, FORMAT, VERSION = "gate.json", "nnconv-gate", 1
_OWN_KEYS = {"require", "against", "mask", "atol", "rtol", "allow_fallback"}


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
    """A model may have such a name too, as a graph of a logic gate does."""
    if not (f".{path.name.lower()}".endswith(f".{NAME}") and path.is_file()):
        return False
    with suppress(InputError):
        content = Document(path).json
        return isinstance(content, dict) and bool(
            content.keys() & _OWN_KEYS or content.get("format") == FORMAT
        )
    return True


def check_found(path: Path, *, named: bool) -> list[Path]:
    """Check a gate file that a search has met. Returns where its data is, if it names any."""
    with located(path):
        require(not named, "this is a gate file", "name the model, which finds it")
        require(path.name.endswith(NAME), f"its name has to end in {NAME}, in lower case")
        # One whose model was renamed would silently stop holding it to anything.
        stem = path.name[: -len(NAME) - 1]
        if stem and not any(x.stem == stem for x in path.parent.iterdir()):
            hint = f"name it after the model, as model.{NAME} is for model.onnx, or just {NAME}"
            raise InputError(f"there is no model {quoted(stem)} beside it", hint)
        return [data.resolve()] if (data := _read(path).data) else []


def gate_file_of(model: Path) -> Path | None:
    names = (f"{model.stem}.{NAME}", NAME)
    return next(filter(is_gate_file, map(model.with_name, names)), None)


def has_gate_file(fixture: Path) -> bool:
    """For a model, or for a folder that holds `model.onnx` or `model.json`."""
    return gate_file_of(fixture / "model.onnx" if fixture.is_dir() else fixture) is not None


def with_gate_file(given: Criteria, path: Path) -> Criteria:
    """Each option that was given takes the place of the file's."""
    with located(path):
        own = _read(path)
    values = ((x.name, getattr(given, x.name), x.default) for x in fields(given))
    return replace(own, **{name: value for name, value, default in values if value != default})


def _read(path: Path) -> Criteria:
    content = Document(path).json
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        hint = f'start it with {{"format": "{FORMAT}", "version": {VERSION}, or rename it'
        raise InputError("this is not a gate file", hint)
    require_version(content.get("version"), VERSION)
    keys = [*_GateFile.__struct_fields__]
    for key in content.keys() - {*keys, "note"}:
        hint = did_you_mean(key, keys) or f"the keys are: {', '.join(keys)}, note"
        raise InputError(f"unknown key {quoted(key)}", hint)
    values = msgspec.structs.asdict(checked(content, _GateFile))
    del values["format"], values["version"]
    criteria = Criteria.of(**values)

    def beside(file: Path) -> Path:
        return path.parent / str(file).replace("\\", "/")

    data, against = criteria.data, criteria.against
    against = beside(against) if isinstance(against, Path) else against
    return replace(criteria, data=data and beside(data), against=against)
