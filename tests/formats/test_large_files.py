"""Large files are read in part. They give what they would give if they were read whole."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import nnconv
from nnconv.converter.emit import saving
from nnconv.converter.frontends import document
from nnconv.converter.frontends.onnx_model import loading, skimming
from nnconv.validators.runner import scheduler
from tests.validation.cases import WITH_FAULTY, relu, run, statuses


@pytest.fixture
def model(tmp_path):
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.random((200, 200), np.float32), "raw"),
        numpy_helper.from_array(random.random(200, np.float32), "small"),
        helper.make_tensor("listed", TensorProto.FLOAT, [200, 200], random.random(200 * 200)),
    ]
    nodes = [
        helper.make_node("Gemm", ["x", "raw", "small"], ["h"]),
        helper.make_node("MatMul", ["h", "listed"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 200]) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]),
        path := tmp_path / "m.onnx",
    )
    return path


def test_weights_stay_in_a_large_model(model, monkeypatch):
    assert [x.raw_data == b"" for x in skimming.skim(model).graph.initializer] == [
        True,
        False,
        True,
    ]
    whole = nnconv.to_onnx(model)
    monkeypatch.setattr(loading, "EXTERNAL_DATA_BYTES", 0)
    monkeypatch.delattr(loading, "parse_model")
    assert nnconv.to_onnx(model) == whole


@pytest.mark.parametrize("length", [1, 30, 100_000, -1])
def test_a_large_model_that_is_cut_short_says_so(model, monkeypatch, length):
    monkeypatch.setattr(loading, "EXTERNAL_DATA_BYTES", 0)
    model.write_bytes(model.read_bytes()[:length])
    with pytest.raises(nnconv.InputError, match="cut short"):
        nnconv.to_onnx(model)


SPELLINGS = {
    "list": json.dumps,
    "tests": lambda cases: json.dumps({"note": "é", "tests": cases}, ensure_ascii=False),
    "comments": lambda cases: f"// not strict JSON\n{json.dumps(cases)}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_long_list_of_cases_is_parsed_as_it_is_used(tmp_path, monkeypatch, spelling):
    cases = [relu("a"), relu("b"), relu(None), 7, relu(5, expected=(0, 3)), relu("é")]
    (path := tmp_path / "long.json").write_text(SPELLINGS[spelling](cases), "utf-8")
    monkeypatch.setattr(document, "_MOST_BYTES_PARSED_WHOLE", 0)
    monkeypatch.setattr(document, "_CASES_PARSED_FIRST", 2)
    assert len(document.Document(path).opening.later_cases) == (0 if spelling == "comments" else 4)
    names = [x.case for x in nnconv.convert(path, tmp_path, select="long 2")]
    assert names == ["long 2"]
    last = nnconv.to_onnx(path, select="é")
    assert last == nnconv.to_onnx(path, select="a")


def test_a_crash_costs_one_case_when_they_are_sent_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_MOST_CASES_SENT", 2)
    cases = [relu(str(i), "segfault" if i in (1, 4) else "x") for i in range(9)]
    (path := tmp_path / "long.json").write_text(json.dumps(cases))
    report = nnconv.validate(path, devices="faulty:cpu", settings=WITH_FAULTY, jobs=2, runs=0)
    assert statuses(report) == ["crash" if i in (1, 4) else "pass" for i in range(9)]


@pytest.mark.parametrize("device", ["cpu", "sim:fp16"])
def test_a_case_runs_from_weights_on_disk(model, monkeypatch, device):
    whole = run(model, device)
    monkeypatch.setattr(loading, "EXTERNAL_DATA_BYTES", 0)
    monkeypatch.setattr(saving, "EXTERNAL_DATA_BYTES", 0)
    with saving.sharing_weights():
        result = run(model, device)
    assert result.status.startswith("pass") and result.metrics == whole.metrics
