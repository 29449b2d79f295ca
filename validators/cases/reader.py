"""Turns a file or a model's folder, in any format, into cases."""

from dataclasses import replace
from pathlib import Path

from nnconv.converter.errors import located
from nnconv.converter.frontends import formats
from nnconv.converter.source import Reading
from nnconv.validators.cases import model_folder
from nnconv.validators.cases.case import Case, DataCase


def read_cases(path: Path, reading: Reading) -> list[Case]:
    """The cases, always in the same order. Raises UnknownFormatError if this is no fixture."""
    document = formats.open_document(path)
    with located(document.path):
        known = formats.format_of(document)
        reading.files[document.path] = None
        if known is formats.JAVASCRIPT:
            from nnconv.validators.cases import javascript

            return javascript.read(document, reading)
        frontend = known.frontend()
        sources = frontend.read(document, reading)
        if known is formats.ORT_WEB:
            looser = frontend.ACCELERATOR_TOLERANCE
            return [replace(DataCase.of(x), accelerator_tolerance=looser) for x in sources]
        if len(sources) == 1:
            return [*model_folder.cases(sources[0], reading)]
        return [*map(DataCase.of, sources)]
