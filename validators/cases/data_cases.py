"""Every case at a path as a model with data, for the commands that take one apart or copy it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from nnconv.converter.errors import InputError, NnconvError, quoted
from nnconv.converter.frontends.formats import UnknownFormatError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.selection import selects
from nnconv.converter.source import Example, Reading
from nnconv.validators.cases.case import CaseFailed, CaseSkipped, DataCase, ScriptCase
from nnconv.validators.cases.reader import read_cases
from nnconv.validators.cases.search import find_fixtures
from nnconv.validators.options import Criteria


def data_cases(
    path: Path, reading: Reading, select: str | None, criteria: Criteria | None = None
) -> list[tuple[Path, DataCase]]:
    """The selected cases, each with its file. `path` may be `bundled:NAME`, as in reports."""
    found: list[tuple[Path, DataCase]] = []
    for fixture in find_fixtures([path]):
        with suppress(*([] if fixture.named else [UnknownFormatError])):
            for case in read_cases(fixture.path, reading, criteria):
                if isinstance(case, DataCase) and selects(select, case.name):
                    found.append((fixture.path, case))
                elif isinstance(case, ScriptCase) and selects(select, case.name):
                    found += [(fixture.path, each) for each in _dispatches(case)]
    if not found:
        matching = f" that matches {quoted(select)}" if select else ""
        raise InputError(f"there is no case with a graph{matching}").at(path)
    return found


@contextmanager
def placed(path: Path, case: DataCase) -> Iterator[None]:
    """Errors name the file and the case."""
    try:
        yield
    except NnconvError as error:
        raise error.inside(path).at(f"case {quoted(case.name)}").at(path) from None


def _dispatches(script: ScriptCase) -> list[DataCase]:
    """Each graph that a script runs, with the inputs that it gives."""
    cases: list[DataCase] = []

    def dispatch(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
        name = f"{script.name} (dispatch {len(cases) + 1})" if cases else script.name
        copies = {key: value.copy() for key, value in inputs.items()}
        cases.append(DataCase(name, lambda: graph, partial(Example, copies)))
        return evaluate(graph, inputs)

    with suppress(CaseFailed, CaseSkipped):
        script.run(lambda graph: partial(dispatch, graph))
    return cases
