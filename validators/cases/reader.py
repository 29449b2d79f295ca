"""Turns a file or a model's folder, in any format, into cases."""

from dataclasses import replace
from pathlib import Path

from nnconv.converter.errors import located
from nnconv.converter.frontends.formats import open_source
from nnconv.converter.source import Reading
from nnconv.validators.cases import model_folder
from nnconv.validators.cases.case import (
    Case,
    DataCase,
    InvalidCriteriaError,
    ScriptCase,
    stopping_the_run,
)
from nnconv.validators.cases.gate_file import gate_file_of, with_gate_file
from nnconv.validators.options import Criteria


def read_cases(path: Path, reading: Reading, criteria: Criteria | None = None) -> list[Case]:
    """The cases, always in the same order. Raises UnknownFormatError if this is no fixture.

    `criteria` are added to those of a gate file. With None, that file is not read.
    """
    document, known = open_source(path, reading)
    with stopping_the_run():
        if criteria and (file := gate_file_of(document.path, reading.extensions.formats)):
            reading.files[file] = None
            criteria = with_gate_file(criteria, file)
    cases: list[Case]
    with located(document.path):
        if known.read_tests:
            cases = [*known.read_tests(document, reading)]
        elif len(sources := known.read(document, reading)) != 1:
            cases = [*map(DataCase.of, sources)]
        elif criteria and criteria.data:
            cases = [model_folder.case_for_data(sources[0], reading, criteria.data)]
        else:
            cases = [*model_folder.cases(sources[0], reading)]
    if criteria in (None, Criteria()):
        return cases
    if criteria and criteria.gates and any(isinstance(x, ScriptCase) for x in cases):
        cause = "its tests judge themselves, so --data, --against, --require and the like cannot"
        raise InvalidCriteriaError(f"{cause} apply").at(document.path)
    return [
        replace(x, criteria=criteria) if isinstance(x, DataCase) and criteria else x for x in cases
    ]
