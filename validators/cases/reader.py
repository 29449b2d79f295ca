"""Turns a file or a model's folder, in any format, into cases."""

from pathlib import Path

from nnconv.converter.errors import located
from nnconv.converter.frontends.formats import open_source
from nnconv.converter.source import Reading
from nnconv.validators.cases import model_folder
from nnconv.validators.cases.case import Case, DataCase


def read_cases(path: Path, reading: Reading) -> list[Case]:
    """The cases, always in the same order. Raises UnknownFormatError if this is no fixture."""
    document, known = open_source(path, reading)
    with located(document.path):
        if known.read_tests:
            return [*known.read_tests(document, reading)]
        sources = known.read(document, reading)
        if len(sources) == 1:
            return [*model_folder.cases(sources[0], reading)]
        return [*map(DataCase.of, sources)]
