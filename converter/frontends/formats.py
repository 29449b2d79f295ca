"""Recognises a file's format, and hands the file to the frontend for it."""

import re
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from nnconv.converter.errors import InputError, located
from nnconv.converter.frontends.document import Document
from nnconv.converter.source import Reading, Source

_JSON_SUFFIXES = (".json", ".jsonc", ".json5")
MODEL_NAMES = ("model.json", "model.onnx")
_FIXTURE_KEY = re.compile(rb'"(graph|inputs|operators?|modelTopology|channelShuffle)"\s*:')


class UnknownFormatError(InputError):
    """The file is readable, but it is not a graph in any format."""


class Format(NamedTuple):
    description: str
    module: str
    """The frontend, imported when first needed. It has `read(document, reading)`."""
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[dict[str, Any]], bool] | None = None
    """For a JSON format, whether an object is in it. A damaged one should still be recognised."""

    def frontend(self) -> ModuleType:
        return import_module(f"{__package__}.{self.module}")


def _has(*keys: str) -> Callable[[dict[str, Any]], bool]:
    return lambda item: any(key in item for key in keys)


def _is_ort_web(item: dict[str, Any]) -> bool:
    cases = _objects(item.get("cases"))
    return {"operator", "cases"} <= item.keys() or any(
        "dims" in tensor for case in cases for tensor in _objects(case.get("inputs"))
    )


def _is_webnn_graph(item: dict[str, Any]) -> bool:
    return item.get("format") == "webnn-graph-json" or {"consts", "nodes"} <= item.keys()


def _is_flat_fixture(item: dict[str, Any]) -> bool:
    cases = [item, *_objects(item.get("tests"))]
    steps = (step for case in cases for step in _objects(case.get("operators")))
    return any(isinstance(step.get("arguments"), dict) for step in steps)


def _is_webnn_json(item: dict[str, Any]) -> bool:
    # Other tools' files have a "graph" or "tests" too, so those words alone prove nothing.
    cases = [item, *_objects(item.get("tests"))]
    return item.get("format") == "nnconv-graph" or any(
        "expectedOutputs" in graph or len({"inputs", "operators", "graph"} & {*case, *graph}) > 1
        for case in cases
        for graph in _objects(case.get("graph", case))
    )


JAVASCRIPT = Format("WebNN JavaScript", "javascript", (".js", ".mjs"))
ORT_WEB = Format("ONNX Runtime Web fixture", "ort_web", recognises=_is_ort_web)
FORMATS = (
    JAVASCRIPT,
    Format("webnn-graph text", "webnn_graph.text", (".webnn",)),
    Format("ONNX", "onnx_model", (".onnx",)),
    Format("TensorFlow.js", "tfjs", recognises=_has("modelTopology")),
    Format("channel shuffle", "channel_shuffle", recognises=_has("channelShuffle", "TestCases")),
    Format("webnn-graph JSON", "webnn_graph.model", recognises=_is_webnn_graph),
    ORT_WEB,
    Format("rustnn fixture", "rustnn", recognises=_is_flat_fixture),
    Format("WebNN JSON", "webnn_json", recognises=_is_webnn_json),
)


def read_sources(path: Path, reading: Reading) -> list[Source]:
    """The graphs in a file, or in the `model.json` or `model.onnx` of a folder."""
    document = open_document(path)
    reading.files[document.path] = None
    with located(document.path):
        sources: list[Source] = format_of(document).frontend().read(document, reading)
    return sources


def open_document(path: Path) -> Document:
    """The file itself, or the model in a folder."""
    return Document(_model_in(path) if path.is_dir() else path)


def format_of(document: Document) -> Format:
    """A file's format. JSON that does not parse is an error, since it may be a fixture."""
    suffix = document.path.suffix.lower()
    for known in FORMATS:
        if suffix in known.suffixes:
            return known
    items = list(_objects(_content(document)))
    for known in FORMATS:
        if known.recognises and any(map(known.recognises, items)):
            return known
    raise unknown_format("this is not a graph or a fixture")


def is_graph_file(path: Path) -> bool:
    """Whether a file is in one of the formats, or looks like a damaged one."""
    document = Document(path)
    try:
        format_of(document)
    except UnknownFormatError:
        return False
    except InputError:
        return bool(_FIXTURE_KEY.search(document.data))
    return True


def unknown_format(cause: str) -> UnknownFormatError:
    names = (
        known.description + "".join(f" ({s})" for s in known.suffixes[:1]) for known in FORMATS
    )
    return UnknownFormatError(cause, f"expected one of: {', '.join(sorted(names, key=str.lower))}")


def _content(document: Document) -> object:
    """The file's JSON, if its name or its start says that it has any."""
    if document.path.suffix.lower() in _JSON_SUFFIXES or not document.path.is_file():
        return document.json
    start = _start(document.path)
    if not start.startswith((b"[", b"{", b"/")):
        return None
    try:
        return document.json
    except InputError:
        if _FIXTURE_KEY.search(start):
            raise
        return None


def _start(path: Path) -> bytes:
    """Enough to tell text by, in UTF-8 or UTF-16. Weights lie among fixtures, and may be huge."""
    try:
        with path.open("rb") as file:
            return file.read(1024).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None


def _objects(value: object) -> Iterator[dict[str, Any]]:
    """The value if it is an object, or the objects in it if it is a list."""
    return (x for x in (value if isinstance(value, list) else [value]) if isinstance(x, dict))


def _model_in(folder: Path) -> Path:
    for name in MODEL_NAMES:
        if (folder / name).is_file():
            return folder / name
    raise unknown_format(f"this folder has no {' or '.join(MODEL_NAMES)}").at(folder)
