"""Whatever is done to a valid file, it gives a result or an NnconvError."""

import contextlib
import copy
import json
import random

import pytest

from nnconv import NnconvError
from nnconv.converter.emit.saving import serialize
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.target import Target
from tests.formats.samples import FLAT, GRAPH_JSON, GRAPH_TEXT, ORT_WEB
from tests.formats.test_onnx import model

WRONG = [None, True, -1, 0, 1.5, 10**12, 10**30, "", "x", "\0", "\ud800", [], [[]], [-1], {}]


@pytest.fixture
def attempt(write, cases):
    """Says whether the content converted."""

    def attempt(name, content):
        with contextlib.suppress(NnconvError):
            for case in cases(write(name, content)):
                serialize(convert_graph(case.build(), Target("any"), Settings()).model)
                case.example()
            return True
        return False

    return attempt


def places(value):
    pending = [value]
    while pending:
        parent = pending.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            pending += [parent[key]] if isinstance(parent[key], dict | list) else []


@pytest.mark.parametrize("valid", [ORT_WEB, FLAT, GRAPH_JSON], ids=["ort-web", "flat", "graph"])
def test_each_field_dropped_or_retyped(attempt, valid):
    outcomes = set()
    for index in range(len(list(places(valid)))):
        for wrong in [..., *WRONG]:
            parent, key = list(places(content := copy.deepcopy(valid)))[index]
            if wrong is ...:
                del parent[key]
            else:
                parent[key] = wrong
            outcomes.add(attempt("a.json", json.dumps(content)))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("name", "valid"), [("a.webnn", GRAPH_TEXT.encode()), ("a.onnx", model().SerializeToString())]
)
def test_bytes_cut_changed_or_repeated(attempt, name, valid):
    rng, outcomes = random.Random(0), set()
    for at in range(len(valid)):
        start, end = valid[:at], valid[at + 1 :]
        for middle in (b"", bytes([rng.randrange(256)]), rng.choice(valid).to_bytes() * 2):
            outcomes.add(attempt(name, start + middle + end))
        outcomes.add(attempt(name, start))
    assert outcomes == {True, False}
