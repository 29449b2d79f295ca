"""`data.json`, in which ONNX's test data gives its `atol` and `rtol`."""

from pathlib import Path
from typing import Annotated

import msgspec

from nnconv.converter.errors import located
from nnconv.converter.frontends.document import Document, checked
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.source import Reading
from nnconv.validators.cases import data_files, tensor_files

type _Bound = Annotated[float, msgspec.Meta(ge=0, le=1e300)]


class _Bounds(msgspec.Struct):
    atol: _Bound = tensor_files.TOLERANCE.value
    rtol: _Bound = tensor_files.TOLERANCE.relative


def read_tolerance(sibling: Path, reading: Reading) -> Tolerance | None:
    """From the file beside `sibling`. None if there is none, or it is about something else."""
    for path in data_files.matching(sibling.parent, r"data\.json"):
        with located(path.name):
            content = Document(reading.file_beside(sibling, path.name)).json
            if isinstance(content, dict):
                content = {key.lower(): value for key, value in content.items()}
                if {"atol", "rtol"} & content.keys():
                    bounds = checked(content, _Bounds)
                    return Tolerance("ATOL", bounds.atol, bounds.rtol)
    return None
