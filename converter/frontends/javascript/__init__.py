"""WebNN JavaScript: the graphs that a script builds, or the cases in a WPT file's tables."""

from collections.abc import Sequence
from functools import partial

from nnconv.converter.errors import NnconvError, quoted
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import UnknownFormatError
from nnconv.converter.frontends.javascript.script import Script
from nnconv.converter.frontends.javascript.suite import Suite, is_suite, variants
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Reading, Source


def read(document: Document, reading: Reading) -> list[Source]:
    if is_suite(document):
        sources = [x for query in variants(document) for x in _from_suite(document, reading, query)]
    else:
        sources = _from_module(document, reading)
    if not sources:
        hint = "a WebNN script calls build(), or exports a function or a class that does"
        raise UnknownFormatError("the script builds no graph", hint)
    return sources


def _from_module(document: Document, reading: Reading) -> list[Source]:
    script = Script(document, reading)
    try:
        script.run_as_module()
    finally:
        script.engine.close()
    return _sources(script.webnn.built, document.stem, document, reading)


def _from_suite(document: Document, reading: Reading, query: str) -> list[Source]:
    suite = Suite(document, reading, query)
    sources = _sources(suite.script.webnn.built, document.stem, document, reading)
    for index, test in enumerate(suite.tests):
        if test.graph is not None:
            sources.append(suite.source(test))
            continue
        try:
            suite.run(index, None)
        except NnconvError as error:
            suite.close()
            raise error.at(f"test {quoted(test.name)}") from None
        sources += _sources(suite.script.webnn.built, test.name, document, reading)
    suite.close()
    return sources


def _sources(
    graphs: Sequence[Graph], name: str, document: Document, reading: Reading
) -> list[Source]:
    return [
        Source(document.path, f"{name} {i}" if graphs[1:] else name, partial(reading.finish, graph))
        for i, graph in enumerate(graphs)
    ]
