"""Channel shuffles: `{"channelShuffle": {...}}`, and the browser benchmark that compares them.

The benchmark's JavaScript is never run. Each test names a variant, a shape and a group count.
"""

import re
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np

from nnconv.converter.errors import require
from nnconv.converter.frontends.document import Document, checked, require_version
from nnconv.converter.graph.datatypes import FLOATS, Array, data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dims, known
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.tolerance import EXACT
from nnconv.converter.source import Example, Reading, Source

VERSION = 1
MOST_GROUPS = 4096

CASE_NAME = re.compile(r"(?P<variant>[A-Za-z]+)_(?P<shape>\d+(?:x\d+)*)_g(?P<groups>\d+)")
"""How the benchmark's cases are named here."""

_TEST_CALL = re.compile(r"testSet_(\d{1,10}(?:x\d{1,10})*)_g(\d{1,10})\s*\.\s*test_(\w+)\s*\(")


class _Shuffle(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    variant: str
    shape: Dims
    groups: Annotated[int, msgspec.Meta(ge=1, le=MOST_GROUPS)]
    data_type: str = "float32"
    axis: int = -1


class _Case(msgspec.Struct, rename="camel"):
    channel_shuffle: Any
    name: str = ""
    version: int = VERSION


class _Test(msgspec.Struct, rename="pascal"):
    code: str


class _Suite(msgspec.Struct, rename="pascal"):
    test_cases: list[_Test]


def read(document: Document, reading: Reading) -> list[Source]:
    """A file holds one shuffle, a list of them, or the benchmark."""
    content = document.json
    if isinstance(content, list):
        cases = checked(content, list[_Case])
    elif "channelShuffle" in content:
        cases = [checked(content, _Case)]
    else:
        cases = _benchmark_cases(checked(content, _Suite))
    return [
        Source(
            document.path,
            case.name or (f"{document.stem} {index}" if cases[1:] else document.stem),
            partial(_build, case, reading),
            partial(_example, case, reading),
        )
        for index, case in enumerate(cases)
    ]


def _benchmark_cases(suite: _Suite) -> list[_Case]:
    """Each distinct model once: the benchmark repeats them for each of tfjs's backends."""
    calls = (call for test in suite.test_cases for call in _TEST_CALL.findall(test.code))
    cases = [
        _Case(
            {"variant": variant, "shape": shape.split("x"), "groups": int(groups)},
            f"{variant}_{shape}_g{groups}",
        )
        for shape, groups, variant in dict.fromkeys(calls)
    ]
    hint = "a test's code has to call testSet_<H>x<W>x<C>_g<G>.test_<Variant>()"
    require(cases, "none of this benchmark's tests is a channel shuffle", hint)
    return cases


def _build(case: _Case, reading: Reading) -> Graph:
    require_version(case.version, VERSION)
    spec = checked(case.channel_shuffle, _Shuffle)
    whole = Desc(data_type(spec.data_type), tuple(spec.shape)).checked()
    require(-whole.rank <= spec.axis < whole.rank, f"{whole} has no axis {spec.axis}")
    shape = list(whole.shape)
    channels = known(shape[spec.axis], "the number of channels")
    shape[spec.axis], left_over = divmod(channels, spec.groups)
    require(not left_over, f"{channels} channels do not divide into {spec.groups} groups")

    graph = Graph(reading.extensions.operators)
    inputs = [graph.input(f"input{g}", whole.with_shape(shape)) for g in range(spec.groups)]
    options = {"variant": spec.variant, "axis": spec.axis}
    for g, result in enumerate(graph.add("channelShuffleGroups", inputs, options)):
        graph.output(f"output{g}", result)
    return reading.finish(graph)


def _example(case: _Case, reading: Reading) -> Example:
    """Seeded inputs, and what NumPy's indexing makes of them."""
    graph, spec = _build(case, reading), checked(case.channel_shuffle, _Shuffle)
    descs = [x.desc for x in graph.inputs.values()]
    is_cut = reading.settings.inputs or reading.settings.outputs
    if is_cut or not all(isinstance(dim, int) for dim in descs[0].shape):
        return Example(tolerance=EXACT)
    random = np.random.default_rng(0)
    inputs = [_noise(random, desc) for desc in descs]
    joined = np.concatenate(inputs, spec.axis)
    order = np.arange(joined.shape[spec.axis]).reshape(spec.groups, -1).T.reshape(spec.groups, -1)
    if spec.variant == "SplitConcatSortedShared":
        order = np.sort(order)
    expected = {f"output{g}": joined.take(picked, spec.axis) for g, picked in enumerate(order)}
    return Example(dict(zip(graph.inputs, inputs, strict=True)), expected, EXACT)


def _noise(random: np.random.Generator, desc: Desc) -> Array:
    """Values that use every bit of the type. None is a zero, whose sign a ULP count ignores."""
    dtype, shape = desc.dtype.numpy(), [known(dim, "a size") for dim in desc.shape]
    if desc.dtype in FLOATS:
        return np.asarray(random.uniform(1, 1000, shape) * random.choice([-1, 1], shape), dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
