"""What a format is, and how a file finds the one that reads it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from nnconv.converter.errors import InputError, PluginError, blamed_on, located, quoted
from nnconv.converter.frontends.document import Document
from nnconv.converter.source import Reading, Source

_JSON_SUFFIXES = (".json", ".jsonc", ".json5")
MODEL_NAMES = ("model.json", "model.onnx")

type Formats = Mapping[str, Format]
"""By name, in the order of loading. Where two claim a file, the later reads it."""


class UnknownFormatError(InputError):
    """The file is readable, but it is not a graph. A search of a folder passes over it."""


@dataclass(frozen=True)
class Format:
    """A kind of source file, known by its name's ending or by the JSON in it."""

    name: str
    read: Callable[[Document, Reading], Sequence[Source]]
    _: KW_ONLY
    suffixes: Sequence[str] = ()
    recognises: Callable[[dict[str, Any]], bool] | None = None
    """Whether a JSON object is in this format. A damaged one should still be recognised."""
    keys: Sequence[str] = ()
    """Keys that give one of its files away, when that is too damaged to parse."""
    read_tests: Callable[[Document, Reading], Sequence[Any]] | None = None
    """The validator's cases, for a format whose files hold tests that are more than graphs."""
    replaces: bool = False

    def __post_init__(self) -> None:
        own = all(x[:1] == "." and x.lower() not in _JSON_SUFFIXES for x in self.suffixes)
        if isinstance(self.suffixes, str) or not own or not (self.suffixes or self.recognises):
            hint = 'give it endings of its own, as in suffixes=[".net"], or for JSON, recognises='
            raise PluginError(f"the format {quoted(self.name)} cannot tell its files", hint)


def read_sources(path: Path, reading: Reading) -> Sequence[Source]:
    """The graphs in a file, or in the `model.json` or `model.onnx` of a folder."""
    document, known = open_source(path, reading)
    with located(document.path):
        return known.read(document, reading)


def open_source(path: Path, reading: Reading) -> tuple[Document, Format]:
    """The file itself, or the model in a folder, and its format."""
    formats = reading.extensions.formats
    document = Document(_model_in(path, formats) if path.is_dir() else path)
    with located(document.path):
        known = _format_of(document, formats)
    reading.files[document.path] = None
    return document, known


def is_graph_file(path: Path, formats: Formats) -> bool:
    """Whether a file is in one of the formats, or looks like a damaged one."""
    document = Document(path)
    try:
        _format_of(document, formats)
    except UnknownFormatError:
        return False
    except InputError:
        return _has_key(document.data, formats)
    return True


def unknown_format(cause: str, formats: Formats) -> UnknownFormatError:
    names = (x.name + "".join(f" ({s})" for s in x.suffixes[:1]) for x in formats.values())
    return UnknownFormatError(cause, f"expected one of: {', '.join(sorted(names, key=str.lower))}")


def _format_of(document: Document, formats: Formats) -> Format:
    """JSON that does not parse is an error, since it may be a fixture."""
    latest_first = [*formats.values()][::-1]
    for known in latest_first:
        if document.path.name.lower().endswith(tuple(map(str.lower, known.suffixes))):
            return known
    items = list(objects_in(_content(document, formats)))
    for known in latest_first:
        with blamed_on(f"format {quoted(known.name)}", "recogniser"):
            if known.recognises and any(map(known.recognises, items)):
                return known
    raise unknown_format("this is not a graph or a fixture", formats)


def _content(document: Document, formats: Formats) -> object:
    """The file's JSON, if its name or its start says that it has any."""
    if document.path.suffix.lower() in _JSON_SUFFIXES or not document.path.is_file():
        return document.opening.json
    start = _start(document.path)
    if not start.startswith((b"[", b"{", b"/")):
        return None
    try:
        return document.opening.json
    except InputError:
        if _has_key(start, formats):
            raise
        return None


def _has_key(data: bytes, formats: Formats) -> bool:
    keys = "|".join(re.escape(key) for known in formats.values() for key in known.keys)
    return bool(re.search(rf'"({keys})"\s*:'.encode(), data))


def _start(path: Path) -> bytes:
    """Enough to tell text by, in UTF-8 or UTF-16. Weights lie among fixtures, and may be huge."""
    try:
        with path.open("rb") as file:
            return file.read(1024).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None


def objects_in(value: object) -> Iterator[dict[str, Any]]:
    """The value if it is an object, or the objects in it if it is a list."""
    return (x for x in (value if isinstance(value, list) else [value]) if isinstance(x, dict))


def _model_in(folder: Path, formats: Formats) -> Path:
    for name in MODEL_NAMES:
        if (folder / name).is_file():
            return folder / name
    raise unknown_format(f"this folder has no {' or '.join(MODEL_NAMES)}", formats).at(folder)
