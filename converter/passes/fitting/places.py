"""Traces a node of the converted model back to its source."""

import re

from nnconv.converter.errors import quoted
from nnconv.converter.graph.graph import operator_place


def place_of(name: str) -> str:
    """How messages refer to a node: by the source operator that its name starts with."""
    if match := re.fullmatch(r"(\d+)_([^:/]+):?(.*)/[^/]*", name, re.DOTALL):
        return operator_place(int(match[1]), match[2], match[3])
    return f"node {quoted(name)}" if name else "an unnamed node"
