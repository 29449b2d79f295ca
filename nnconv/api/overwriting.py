"""Keeps an output from taking the place of a model, a fixture or data, read by this run or not."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from nnconv.converter.errors import InputError
from nnconv.converter.files import is_stdout, naming, reported_as_unwritable
from nnconv.converter.frontends.formats import Formats, is_graph_file

_DATA_NAME = re.compile(
    r".*\.(np[yz]|pb|safetensors|weights|py)|(data|(.*\.)?manifest)\.json", re.I
)
_OWN_FORMAT = re.compile(rb'"format"\s*:\s*"nnconv-(report|baseline|tuning|gate)"')
_HEAD_BYTES = 4096
_HINT = "write to another path, or remove the file first"


def refuse_replacing_with_text(outputs: Iterable[Path], formats: Formats) -> None:
    """For a report or a depfile. Raw weights may have any name, so nothing binary is replaced."""
    for path in outputs:
        head = _head(path)
        if what := _source_kind(path, head, formats) or ("data" if _is_binary(head) else None):
            raise InputError(f"it holds {what}, which would be lost", _HINT).at(path)


def refuse_replacing_with_artefact(files: list[Path], formats: Formats) -> None:
    """For what `compile` writes, which may replace an earlier ONNX model and its weights."""
    for path in files:
        if path.suffix.lower() != ".onnx" and (what := _source_kind(path, _head(path), formats)):
            raise InputError(f"it holds {what}, which would be lost", _HINT).at(path)
        if path.suffix.lower() in (".bin", ".data") and path.exists():
            for user in sorted({*naming(path.name, path.parent)} - {*files}):
                raise InputError(f"{user.name} keeps its weights in it", _HINT).at(path)


def _head(path: Path) -> bytes:
    """Empty if there is nothing to lose."""
    with reported_as_unwritable(path):
        if is_stdout(path) or not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)


def _source_kind(path: Path, head: bytes, formats: Formats) -> str | None:
    if not head:
        return None
    if own := _OWN_FORMAT.search(head):
        return {b"baseline": "a baseline", b"tuning": "tuning choices", b"gate": "criteria"}.get(
            own[1]
        )
    if is_graph_file(path, formats):
        return "a model or a fixture"
    return "data or code" if _DATA_NAME.fullmatch(path.name) else None


def _is_binary(head: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return True
    return b"\0" in head
