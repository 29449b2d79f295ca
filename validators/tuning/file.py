"""The file in which `--tune` keeps its choices."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec

from nnconv.converter.errors import NnconvError
from nnconv.converter.files import locked, write_file
from nnconv.converter.frontends.document import Document, checked, require_version

VERSION = 1
VARIABLE = "NNCONV_TUNING_FILE"
DEFAULT_NAME = "nnconv-tuning.json"


class Choice(msgspec.Struct, frozen=True, omit_defaults=True):
    """The form for one site, and the evidence for it."""

    form: str
    measured_on: str = ""
    ms: dict[str, float | str] = {}
    """The whole model's best time with each form, or why the form was ruled out."""


class _Header(msgspec.Struct):
    format: Literal["nnconv-tuning"]
    version: int


class _Content(_Header):
    devices: dict[str, dict[str, Choice]]


def tuning_path() -> Path:
    return Path(os.environ.get(VARIABLE) or DEFAULT_NAME)


def read_choices(path: Path) -> dict[str, dict[str, Choice]]:
    """Each device's choices, by site. There are none if there is no file."""
    if not path.exists():
        return {}
    try:
        content = Document(path).json
        require_version(checked(content, _Header).version, VERSION)
        return checked(content, _Content).devices
    except NnconvError as error:
        error.hint = error.hint or "repair this tuning file, or delete it and tune again"
        raise error.at(path) from None


def add_choices(path: Path, device: str, choices: Mapping[str, Choice]) -> None:
    """Keep all else that is in the file, even if another build has just written it."""
    with locked(path):
        devices = read_choices(path)
        devices[device] = dict(sorted({**devices.get(device, {}), **choices}.items()))
        content = _Content("nnconv-tuning", VERSION, dict(sorted(devices.items())))
        write_file(path, msgspec.json.format(msgspec.json.encode(content)) + b"\n")
