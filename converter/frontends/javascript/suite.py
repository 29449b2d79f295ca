"""A file of web-platform-tests: its tables of cases, and the tests that it runs itself."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from nnconv.converter.errors import InputError
from nnconv.converter.frontends import raw_data, webnn_json
from nnconv.converter.frontends.document import Document, checked
from nnconv.converter.frontends.javascript import values
from nnconv.converter.frontends.javascript.context import Load
from nnconv.converter.frontends.javascript.script import Script
from nnconv.converter.frontends.tensor_data import parse_tensor
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Example, Reading, Source

_INCLUDE = re.compile(r"^//\s*META:\s*script=(\S+)", re.MULTILINE)
_VARIANT = re.compile(r"^//\s*META:\s*variant=(\?\S+)", re.MULTILINE)
_DEVICE = re.compile(r"(?:(?<=[?&])|(?<=device=))[gn]pu\b")
_MARKS = re.compile(r"^//\s*META:|\b(webnn_conformance_test|promise_test)\s*\(", re.MULTILINE)
_HELPERS = re.compile(r"(\.\./|\./|/webnn/)?(?P<name>resources/utils(_validation)?\.js)")
_TABLE_RUNNER = re.compile(r"\b(const|let|var|function)(\s+webnn_conformance_test)\b")


def is_suite(document: Document) -> bool:
    return _MARKS.search(document.text) is not None


def variants(document: Document) -> list[str]:
    """The queries that a file is opened with. --device takes the place of those for devices."""
    queries = [_DEVICE.sub("cpu", query) for query in _VARIANT.findall(document.text)]
    return list(dict.fromkeys(queries)) or ["?cpu"]


class Test(msgspec.Struct):
    name: str
    runs: bool
    """Whether it is code to run. Otherwise, it is only an entry in a table."""
    graph: Any = None
    tolerance: Any = None
    thrown: list[str] | None = None
    """What its tolerance function threw."""


class Suite:
    """One variant of a file."""

    def __init__(self, document: Document, reading: Reading, query: str) -> None:
        self._query = query
        self.document = document
        self.reading = reading
        self._absent: list[str] = []
        self._start()

    def methods(self) -> dict[str, Callable[..., object]]:
        """The calls that the runtime's wpt.js makes."""
        return {"tableOperands": self._operands, "tableRun": self._run_table, "tableData": _data}

    def source(self, test: Test) -> Source:
        """A table's entry as WebNN JSON, which it is."""
        source = self.table({"name": test.name, "graph": test.graph, "tolerance": test.tolerance})
        if test.thrown is None:
            return source
        error = self.script.failure(test.thrown).at("the tolerance function")

        def example() -> Example:
            raise error

        return replace(source, example=example)

    def table(self, case: object) -> Source:
        return webnn_json.source_of(case, self.document.path, self.document.stem, self.reading)

    def run(self, index: int, load: Load | None) -> str | None:
        """Run one test. Returns why it does not apply, or raises the exception that it threw."""
        # Tests share what their file set up, and may use it up: each runs once in an engine.
        if index in self._spent or not self.script.engine.close.alive:
            self.close()
            self._start()
        self._spent.add(index)
        self.script.webnn.use(load)
        try:
            reason = self.script.finish(f"nnconv.runTest({index})")
            return None if reason is None else str(reason)
        finally:
            if not any(test.runs for test in self.tests[index + 1 :]):
                self.close()

    def close(self) -> None:
        self.script.engine.close()

    def _start(self) -> None:
        self.script = script = Script(self.document, self.reading, self._query)
        self._spent: set[int] = set()
        script.engine.methods.update(self.methods())
        try:
            script.add_runtime("harness", "wpt")
            for address in _INCLUDE.findall(self.document.text):
                self._include(address)
            script.engine.run(script.url, self.document.text)
            self.tests = checked(script.finish("nnconv.listTests()"), list[Test])
        except InputError as error:
            self.close()
            if self._absent and error.cause.startswith("ReferenceError"):
                error.hint = f"it may come from {self._absent[0]}: run the file in its WPT checkout"
            raise
        if not any(test.runs for test in self.tests):
            self.close()

    def _include(self, address: str) -> None:
        """Run a `META: script`. WPT's two helper files may be one folder up; nothing else may."""
        script, path = self.script, self.document.path
        if helper := _HELPERS.fullmatch(address):
            beside = path.absolute().parent if helper[1] in ("../", "/webnn/") else path
            exists = (beside.parent / helper["name"]).is_file()
            found = self.reading.file_beside(beside, helper["name"]) if exists else None
        else:
            # An address from the root is one of WPT's server, such as its own harness.
            found = None if address.startswith("/") else script.folder.find(address)
        if found is not None:
            # Tables go to our function of this name, so that Python runs and times each case.
            script.engine.run(address, _TABLE_RUNNER.sub(r"\1\2_of_wpt", Document(found).text))
            return
        self._absent.append(address)
        if address.endswith("utils_validation.js"):
            script.engine.run("nnconv:call", "nnconv.standInForValidationHelpers()")

    def _operands(self, graph: object) -> dict[str, object]:
        nodes = self.graph(graph).nodes
        return {x.name: values.described(x.desc) for node in nodes for x in node.outputs}

    def _run_table(self, graph: object) -> dict[str, object]:
        inputs = self.table({"graph": graph}).example().inputs
        results = self.script.webnn.execute(self.graph(graph), inputs)
        return {name: [x.dtype.name, raw_data.bytes_of(x)] for name, x in results.items()}

    def graph(self, graph: object) -> Graph:
        built = self.table({"graph": graph}).build()
        assert isinstance(built, Graph)
        return built


def _data(name: str, size: int, data: object) -> bytes:
    sizes = [len(data) if isinstance(data, list) else size]
    desc = values.descriptor({"dataType": name, "shape": sizes})
    return raw_data.bytes_of(parse_tensor(data, desc.dtype, sizes))
