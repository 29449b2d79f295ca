"""The built-in formats: how each is told from the others, and the frontend that reads it."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from nnconv.converter.frontends.formats import Format, objects_in


def _reader(module: str, package: str = "converter.frontends") -> Callable[..., Any]:
    """A module's `read`, imported when a file first needs it."""
    return lambda *arguments: resolve_name(f"nnconv.{package}.{module}:read")(*arguments)


def _has(*keys: str) -> Callable[[dict[str, Any]], bool]:
    return lambda item: any(key in item for key in keys)


def _is_ort_web(item: dict[str, Any]) -> bool:
    cases = objects_in(item.get("cases"))
    return {"operator", "cases"} <= item.keys() or any(
        "dims" in tensor for case in cases for tensor in objects_in(case.get("inputs"))
    )


def _is_webnn_graph(item: dict[str, Any]) -> bool:
    return item.get("format") == "webnn-graph-json" or {"consts", "nodes"} <= item.keys()


def _is_flat_fixture(item: dict[str, Any]) -> bool:
    cases = [item, *objects_in(item.get("tests"))]
    steps = (step for case in cases for step in objects_in(case.get("operators")))
    return any(isinstance(step.get("arguments"), dict) for step in steps)


def _is_webnn_json(item: dict[str, Any]) -> bool:
    # Other tools' files have a "graph" or "tests" too, so those words alone prove nothing.
    cases = [item, *objects_in(item.get("tests"))]
    return item.get("format") == "nnconv-graph" or any(
        "expectedOutputs" in graph or len({"inputs", "operators", "graph"} & {*case, *graph}) > 1
        for case in cases
        for graph in objects_in(case.get("graph", case))
    )


# The later of two formats wins, so the most lenient comes first.
FORMATS = [
    Format(
        "WebNN JSON",
        _reader("webnn_json"),
        recognises=_is_webnn_json,
        keys=["graph", "inputs", "operators"],
    ),
    Format("rustnn fixture", _reader("rustnn"), recognises=_is_flat_fixture),
    Format(
        "ONNX Runtime Web fixture", _reader("ort_web"), recognises=_is_ort_web, keys=["operator"]
    ),
    Format("webnn-graph JSON", _reader("webnn_graph.model"), recognises=_is_webnn_graph),
    Format(
        "channel shuffle",
        _reader("channel_shuffle"),
        recognises=_has("channelShuffle", "TestCases"),
        keys=["channelShuffle"],
    ),
    Format(
        "TensorFlow.js", _reader("tfjs"), recognises=_has("modelTopology"), keys=["modelTopology"]
    ),
    Format("ONNX", _reader("onnx_model"), suffixes=[".onnx"]),
    Format("webnn-graph text", _reader("webnn_graph.text"), suffixes=[".webnn"]),
    Format(
        "WebNN JavaScript",
        _reader("javascript"),
        suffixes=[".js", ".mjs"],
        read_tests=_reader("javascript", "validators.cases"),
    ),
]
