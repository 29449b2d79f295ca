"""rustnn's flat fixtures, which say what WebNN JSON says with less nesting and in snake_case."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from nnconv.converter.frontends import webnn_json
from nnconv.converter.frontends.document import Document, checked
from nnconv.converter.graph.operator import Operator
from nnconv.converter.source import Reading, Source


class _Step(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | list[Any]
    output: str | list[str] | None = None
    outputs: str | list[str] | None = None


class _Case(msgspec.Struct, rename="camel"):
    inputs: dict[str, dict[str, Any]]
    operators: list[_Step]
    expected_outputs: dict[str, dict[str, Any]]
    tolerance: dict[str, Any] | None = None


def camel_case(name: str, known: Iterable[str] = ()) -> str:
    """`reduce_sum` as `reduceSum`, or as the known name with the same letters: `gatherND`."""
    letters = name.replace("_", "").lower()
    same = (each for each in known if each.lower() == letters)
    return next(same, re.sub(r"(?<=[a-z0-9])_(.)", lambda match: match[1].upper(), name))


def read(document: Document, reading: Reading) -> list[Source]:
    content = document.json
    cases = content.get("tests", [content]) if isinstance(content, dict) else content
    return [
        _source(case, f"{document.stem} {index}", document, reading)
        for index, case in enumerate(checked(cases, list[dict[str, Any]]))
    ]


def _source(case: dict[str, Any], name: str, document: Document, reading: Reading) -> Source:
    def native() -> Source:
        wrapped = case if "graph" in case else _wrapped(case, reading.extensions.operators)
        return webnn_json.source_of(wrapped, document.path, name, reading)

    name = str(case.get("name") or name)
    return Source(document.path, name, lambda: native().build(), lambda: native().example())


def _wrapped(given: object, operators: Mapping[str, Operator]) -> object:
    case = checked(given, _Case)
    rule = case.tolerance
    return {
        "graph": {
            "inputs": _tensors(case.inputs),
            "operators": [_step(step, operators) for step in case.operators],
            "expectedOutputs": _tensors(case.expected_outputs),
        },
        "tolerance": rule and {"metricType": rule.get("type"), **rule},
    }


def _tensors(tensors: Mapping[str, dict[str, Any]]) -> object:
    return {name: {"descriptor": tensor, **tensor} for name, tensor in tensors.items()}


def _step(step: _Step, operators: Mapping[str, Operator]) -> object:
    name, arguments = camel_case(step.name, operators), step.arguments
    if isinstance(arguments, dict):
        options = {camel_case(key): value for key, value in arguments.items()}
        options |= checked(options.pop("options", {}), dict[str, Any])
        wanted = (
            [p.name for p in operators[name].operands if not p.optional]
            if name in operators
            else []
        )
        # Operands go by their names in the signature or, failing that, come first.
        keys = wanted if {*wanted} <= {*options} else [*options][: len(wanted)]
        arguments = [{key: options.pop(key) for key in keys}, {"options": options}]
    return {"name": name, "arguments": arguments, "outputs": step.outputs or step.output}
