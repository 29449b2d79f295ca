"""A damaged case of any operator gives a model or an NnconvError, and never a partial file.

NNCONV_MUTATIONS sets how many are tried.
"""

import copy
import json
import os
import random

from nnconv import NnconvError
from nnconv.converter.emit.saving import save
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.source import Reading
from nnconv.plugins.devices import target_for
from tests.conftest import ROOT
from tests.formats.test_damaged_files import WRONG, places

SIZES = [2, 3, 7, 2**31, 2**32 - 1, 2**63, 1e308, "NaN", "batch", [0], [1, 1], [2**32 - 1] * 2]


def bundled_cases():
    for path in sorted((ROOT / "fixtures").glob("*.json")):
        content = json.loads(path.read_text(encoding="utf-8"))
        yield from content["tests"] if isinstance(content, dict) else content


def damaged(case, rng):
    case = copy.deepcopy(case)
    tensors = [*case["graph"]["inputs"].values(), *case["graph"]["expectedOutputs"].values()]
    data = {id(tensor.get("data")) for tensor in tensors}
    parent, key = rng.choice([x for x in places(case) if id(x[0]) not in data or x[1] == 0])
    others = [*case["graph"]["inputs"], *case["graph"]["expectedOutputs"]]
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = rng.choice([*WRONG, *SIZES, *others])
    text = json.dumps(case)
    return text[: rng.randrange(len(text))] if rng.random() < 0.03 else text


def test_damaged_cases(tmp_path, plugins):
    rng, cases, outcomes = random.Random(0), [*bundled_cases()], set()
    target = target_for("cpu", plugins.backends)
    source, model = tmp_path / "case.json", tmp_path / "case.onnx"
    for _ in range(int(os.environ.get("NNCONV_MUTATIONS", "2000"))):
        source.write_text(damaged(rng.choice(cases), rng))
        try:
            for each in read_sources(source, reading := Reading(plugins.extensions)):
                each.example()
                save(convert_graph(each.build(), target, reading.settings).model, model)
        except NnconvError as error:
            # A mistake in the file must not be reported as a fault of an operator.
            assert type(error).__name__ != "PluginError", source.read_text()
            assert "not valid ONNX" not in str(error), source.read_text()
            assert [*tmp_path.iterdir()] == [source]
            outcomes.add("refused")
        else:
            model.unlink()
            outcomes.add("converted")
    assert outcomes == {"refused", "converted"}
