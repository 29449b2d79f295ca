"""WebNN JavaScript as cases: WPT's tables and tests, or the graphs that a script builds."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from os.path import relpath
from typing import Any

import msgspec
import onnx_ir as ir

from nnconv.converter.errors import InputError
from nnconv.converter.frontends import javascript, raw_data
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import unknown_format
from nnconv.converter.frontends.javascript import modules
from nnconv.converter.frontends.javascript.engine import StoppedError
from nnconv.converter.frontends.javascript.folder import root_of
from nnconv.converter.frontends.javascript.suite import Suite, is_suite, variants
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.extraction import extract
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Reading
from nnconv.validators.accuracy.budgets import tolerances_for
from nnconv.validators.accuracy.comparison import compare
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.cases.case import Case, CaseFailed, CaseSkipped, DataCase, ScriptCase
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.oracle import Run

_USES_WEBNN = re.compile(
    rb"MLGraphBuilder|navigator\s*\.\s*ml\b|webnn_conformance_test|promise_test|// META:"
)


def read(document: Document, reading: Reading) -> list[Case]:
    if not _uses_webnn(document, reading):
        raise unknown_format("this script does not use WebNN", reading.extensions.formats)
    queries = variants(document) if is_suite(document) else []
    cases = [case for query in queries for case in _cases(_CheckedSuite(document, reading, query))]
    return cases or [*map(DataCase.of, javascript.read(document, reading))]


def _cases(suite: Suite) -> list[Case]:
    return [
        ScriptCase(test.name, partial(_run, suite, index))
        if test.runs
        else DataCase.of(suite.source(test))
        for index, test in enumerate(suite.tests)
    ]


def _uses_webnn(document: Document, reading: Reading) -> bool:
    """A folder's other scripts are not run, since any of them may fail for reasons of its own."""
    pending, seen, root = [document], {document.path.resolve()}, root_of(document.path)
    while pending:
        script = pending.pop()
        # As bytes, so that a fixture in an unreadable encoding is an error, and nothing else is.
        if _USES_WEBNN.search(script.data.replace(b"\0", b"")):
            return True
        with suppress(InputError):
            for name in modules.imports(script.text):
                if not name.startswith(("./", "../")):
                    continue
                inside = relpath(script.path.parent.resolve() / name, root)
                path = reading.file_beside(root / document.path.name, inside)
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    pending.append(Document(path))
    return False


def _run(suite: Suite, index: int, load: Callable[[Graph], Run]) -> None:
    try:
        reason = suite.run(index, load)
    except StoppedError:
        raise
    except InputError as error:
        raise CaseFailed(str(error)) from None
    if reason is not None or not suite.script.webnn.touched_graph:
        raise CaseSkipped(reason or "it tests only the browser's API: it builds and runs no graph")


class _CheckedSuite(Suite):
    """Lends a script nnconv's own budgets and comparison, so that it needs no copy of them."""

    def methods(self) -> dict[str, Callable[..., object]]:
        return super().methods() | {"tableTolerance": self._budget, "tableCompare": self._compare}

    def _budget(self, given: object, index: int | None = None) -> dict[str, object]:
        """Of a table's graph, or of the operator at `index` in it."""
        graph = self.graph(given)
        if index is not None:
            node = graph.nodes[index]
            operands = {f"x{i}": x for i, x in enumerate(node.inputs) if x}
            graph = extract(graph, operands, {"y": node.outputs[0]})
        tolerances, _ = tolerances_for(source_model(graph), graph.outputs)
        rule = next(iter(tolerances.values()))
        return {"metricType": rule.metric, **msgspec.structs.asdict(rule)}

    def _compare(self, case: dict[str, Any], results: dict[str, bytearray]) -> str | None:
        source = self.table(case)
        example = source.example()
        got = {
            name: raw_data.tensor_of(_desc(example.expected[name]), data).numpy()
            for name, data in results.items()
        }
        if example.tolerance:  # The script may then have given values alone, with no graph.
            return compare(got, example.expected, example.tolerance).problem
        sample = Sample(source_model(source.build()), example.inputs, example.expected, None, ())
        return sample.judge(got).comparison.problem


def _desc(array: Array) -> Desc:
    return Desc(ir.DataType.from_numpy(array.dtype), array.shape)
