"""`validate` on the user's data, by the user's criteria."""

import json
import os
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import nnconv
from nnconv import InputError
from tests.conftest import ROOT
from tests.validation.onnx_folders import onnx_folder

FAULTY = nnconv.Settings(plugins=__file__.replace("test_gate", "faulty_backend"))
SIGNATURE = "(float[1,n,8] x, int64[1,n] mask) => (float[1,n,8] y, float[1,8] total)"
TOTAL = "axes = Constant<value_ints=[1]>() total = ReduceSum<keepdims=0>(x, axes)"
validate = partial(nnconv.validate, jobs=1, threads=1, runs=0)


def model(folder, error=0.0, signature=SIGNATURE, rest=TOTAL):
    """y = x + error * sin(x)"""
    folder.mkdir(exist_ok=True)
    body = f"e = Constant<value_float={error:.9f}>() s = Sin(x) d = Mul(s, e) y = Add(x, d) {rest}"
    return onnx_folder(folder, signature, body)


def draw(lengths=(5, 3, 5, 4)):
    random = np.random.default_rng(0)
    return [
        {"x": random.normal(size=(1, n, 8)).astype("f"), "mask": (np.arange(n) < n - 1)[None] * 1}
        for n in lengths
    ]


def save(folder, samples):
    folder.mkdir(exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index}.npz", **sample)
    return folder


def stacked(samples):
    return {key: np.stack([x[key] for x in samples]) for key in samples[0]}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model(tmp_path / "exact"), model(tmp_path / "rough", 0.25), save(tmp_path / "data", draw())
    return tmp_path


def only(*paths, **options):
    (result,) = validate(*paths, **options).results
    return result


def test_metrics_equal_numpy_and_the_rules_decide(here):
    given = {"data": "data", "against": "exact/model.onnx", "mask": "mask"}
    result = only("rough", require=["y:snr>=10", "within>=0"], atol=0.1, **given)
    true = [x["x"][x["mask"] != 0].astype(float) for x in draw()]
    got = [x + 0.25 * np.sin(x) for x in true]
    cosines = [
        (a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b)
        for a, b in zip(got, true, strict=True)
    ]
    error = np.concatenate(got) - np.concatenate(true)
    assert result.metrics["y"] == pytest.approx(
        {
            "snr": 10 * np.log10((np.concatenate(true) ** 2).sum() / (error**2).sum()),
            "cosine": min(cosines),
            "max_abs": np.abs(error).max(),
            "top1": 1,
            "top5": 1,
            "within": np.mean(np.abs(error) <= 0.1),
        },
        rel=1e-5,
    )
    assert (result.status, result.samples, result.metrics["total"]["snr"]) == ("pass", 4, 999)

    failed = only("rough", require="cosine>=0.99999", **given)
    assert (failed.status, [*failed.wrong_outputs]) == ("fail", ["y"])
    assert failed.worst_sample == f"{np.argmin(cosines)}.npz"
    assert failed.worst_sample_index == np.argmin(cosines)
    snrs = [
        10 * np.log10((b**2).sum() / ((a - b) ** 2).sum()) for a, b in zip(got, true, strict=True)
    ]
    assert failed.sample_snr == pytest.approx(snrs, abs=0.01)


def test_without_rules_the_tolerance_decides_and_padding_is_left_out(here):
    samples = [x | {"y": np.where(x["mask"][..., None], x["x"], np.nan)} for x in draw()]
    samples[1]["y"][0, 0, 2] += 0.01
    save(here / "data", samples)
    failed = only("exact", data="data", mask="mask")
    assert (failed.status, failed.worst_sample, failed.worst.index) == ("fail", "1.npz", (0, 0, 2))
    assert "1 of 4 samples" in failed.message
    assert only("exact", data="data", mask="mask", atol=0.02).status == "pass"
    assert only("exact", data="data", atol=0.02).status == "fail"


def test_nan_in_any_output_fails_every_rule(here):
    model(here / "nan", rest="r = Sqrt(x) " + TOTAL.replace("(x,", "(r,"))
    result = only("nan", data="data", against="exact", require="y:top5>=0", json="r.json")
    assert result.status == "fail"
    assert '"total": NaN' in result.message
    assert "NaN," not in (here / "r.json").read_text()


@pytest.mark.parametrize("form", ["savez", "savez_compressed", "fortran", "wide", "sets"])
def test_each_form_of_data_gives_the_same_result(here, form):
    samples = [x | {"y": x["x"]} for x in draw([4] * 3)]
    path, arrays = here / "all.npz", stacked(samples)
    if form == "sets":
        path = here / "sets"
        for index, sample in enumerate(samples):
            (folder := path / f"test_data_set_{index}").mkdir(parents=True)
            for name, x in zip(("input_0", "input_1", "output_0"), sample.values(), strict=True):
                onnx.save_tensor(onnx.numpy_helper.from_array(x), folder / f"{name}.pb")
    elif form == "fortran":
        np.savez(path, **{key: np.asfortranarray(x) for key, x in arrays.items()})
    elif form == "wide":
        np.savez(path, **arrays | {"x": arrays["x"].astype(">f8")})
    else:
        getattr(np, form)(path, **arrays)
    files = only("rough", data=save(here / "files", samples), require="snr>=1")
    result = only("rough", data=path, require="snr>=1")
    assert (result.metrics, result.worst_sample_index) == (files.metrics, files.worst_sample_index)


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-40])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[250] ^= 1
    path.write_bytes(content)


def changed(**arrays):
    return lambda path: np.savez(
        path, **{k: x for k, x in (draw()[3] | arrays).items() if x is not None}
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (changed(mask=None), 'no data for the input "mask"'),
        (changed(x=np.zeros((1, 4, 7), "f")), r'"x" is float32\[1, n, 8\], but'),
        (changed(mask=np.zeros((1, 9), int)), '"mask" is int64'),
        (changed(x=np.full((1, 4, 8), 1e300)), '"x" is float32'),
        (changed(totl=np.zeros(1)), '"totl" is no input or output'),
        (changed(y=np.zeros((1, 4, 8), "f")), 'has the key "y", but 0.npz does not'),
        (changed(x=np.array([None])), 'key "x"'),
        (cut_off, "cut short"),
        (flip_a_byte, 'key "x"'),
    ],
)
def test_bad_data_stops_the_run_and_names_its_file(here, damage, message):
    damage(here / "data/3.npz")
    with pytest.raises(InputError, match=rf"3\.npz: .*{message}"):
        validate("exact", data="data")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "empty"}, "empty: there are no samples"),
        ({"data": "nowhere"}, "nowhere: there is no such"),
        ({"data": "uneven.npz"}, '"mask" has 1 samples, but "x" has 2'),
        ({"data": "wrong.npz"}, r'wrong.npz\[0\]: the output "total" is float32\[1, 8\]'),
        ({"require": "a:b:snr>=1"}, 'for "a:b", which is no output'),
        ({"require": "snr>40"}, "cannot read the rule"),
        ({"require": "cosin>=1"}, 'did you mean "cosine"'),
        ({"require": "top1>=95"}, "at most 1"),
        ({"mask": "y"}, 'the mask "y" is no input'),
        ({"atol": -1}, "atol must be"),
        ({"against": "gone.onnx"}, "gone.onnx: there is no such"),
    ],
)
def test_bad_criteria(here, options, message):
    (here / "empty").mkdir()
    arrays = stacked(draw([3, 3]))
    np.savez("uneven.npz", **arrays | {"mask": arrays["mask"][:1]})
    np.savez("wrong.npz", **arrays, total=np.zeros((2, 1, 9), "f"))
    with pytest.raises(InputError, match=message):
        validate("exact", **options)


def test_against_a_model_with_other_names_or_fewer_outputs(here):
    model(here / "fewer", signature="(float[1,n,8] x) => (float[1,n,8] y)", rest="")
    result = only("exact", data="data", against="fewer")
    assert (result.status, [*result.metrics]) == ("pass", ["y"])
    assert 'output "total" was not compared' in result.message
    with pytest.raises(InputError, match='no output "total", for the rule'):
        validate("exact", data="data", against="fewer", require="total:snr>=1")

    (here / "renamed").mkdir()
    onnx_folder(here / "renamed", "(float16[1,n,8] a) => (float16[1,n,8] b)", "b = Identity(a)")
    assert 60 < only("fewer", against="renamed", require="snr>=60").metrics["y"]["snr"] < 90
    with pytest.raises(InputError, match='its outputs are "b", but'):
        validate("exact", data="data", against="renamed")


def test_a_static_device_gets_each_size_against_another_device(here):
    result = only("rough", data="data", devices="faulty:npu", against="cpu", settings=FAULTY)
    assert (result.status, result.samples, result.against) == ("pass-fp16", 4, "cpu")
    assert 60 < result.metrics["y"]["snr"] < 90


def test_the_timeout_is_for_each_sample(here, monkeypatch):
    monkeypatch.setenv("FAULTY_DELAY", "0.1")
    onnx_folder(here, "(float[1] slow) => (float[1] y)", "y = Neg(slow)")
    np.savez("all.npz", slow=np.ones((25, 1)), y=-np.ones((25, 1)))
    lines = []
    given = {"settings": FAULTY, "timeout": 2, "sample_progress": lambda _, x: lines.append(x)}
    assert only("model.onnx", data="all.npz", devices="faulty:cpu", **given).status == "pass"
    assert any("of 25 samples" in line for line in lines)


def test_saved_outputs_are_data_and_replace_only_their_like(here):
    assert only("rough", data="data", save_outputs="out").saved_outputs == "out"
    assert only("rough", data="out", atol=0).status == "pass"
    assert only("exact", data="out").status == "fail"
    for folder in ("out", "data"):
        before = (here / folder / "0.npz").read_bytes()
        with pytest.raises(InputError):
            validate("exact", data="out", save_outputs=folder)
        assert (here / folder / "0.npz").read_bytes() == before
    with pytest.raises(InputError, match=r"other samples, such as 2\.npz"):
        validate("exact", data=save(here / "two", draw()[:2]), save_outputs="out")
    assert only("rough", data="out", atol=0).samples == 4
    (here / "out/0.npz").chmod(0o600)
    mode = (here / "out/0.npz").stat().st_mode
    validate("exact", data="data", save_outputs="out")
    assert only("exact", data="out", atol=0).status == "pass"
    assert (here / "out/0.npz").stat().st_mode == mode
    validate(["exact", "rough"], data="data", save_outputs="both")
    assert only("rough", data="both/rough/ort_cpu", atol=0).status == "pass"


def gate(folder, name="model.gate.json", **keys):
    (folder / name).write_text(json.dumps({"format": "nnconv-gate", "version": 1, **keys}))


def test_gate_files_give_each_model_its_criteria(here):
    gate(here / "exact", "gate.json", data="../data", require=["snr>=100"])
    gate(here / "rough", data="../data", against="../exact", require=["snr>=10"], mask="mask")
    report = validate(".")
    assert [(x.status, x.samples) for x in report.results] == [("pass", 4)] * 2
    assert not report.ignored
    assert [x.status for x in validate(".", require="snr>=50").results] == ["pass", "fail"]

    gate(here / "rough", requires=["snr>=10"])
    seen = []
    with pytest.raises(InputError, match=r'model.gate.json: unknown key "requires"'):
        validate(".", progress=lambda *x: seen.append(x))
    assert not seen
    (here / "rough/model.gate.json").rename(here / "rough/old.gate.json")
    with pytest.raises(InputError, match='no model "old"'):
        validate(".")


@pytest.mark.parametrize("name", ["model.onnx.gate.json", "Model.Gate.JSON", "GATE.json"])
def test_a_gate_file_applies_under_each_natural_name(here, name):
    gate(here / "rough", name, data="../data", against="../exact", require="snr>=50")
    for paths in ("rough/model.onnx", "rough", [*(here / "rough").iterdir()]):
        assert only(paths).status == "fail"


def test_no_gate_file_is_passed_over(here):
    for content in ('{"requires": ["snr>=50"]}', '["snr>=50"]'):
        (here / "rough/model.gate.json").write_text(content)
        with pytest.raises(InputError, match="this is not a gate file"):
            validate("rough/model.onnx")
    start = '{"format": "nnconv-gate", "version": 1, "require": "snr>=1",'
    (here / "rough/model.gate.json").write_text(start + '"require": "cosine>=0"}')
    with pytest.raises(InputError, match='the key "require" twice'):
        validate("rough/model.onnx")
    (here / "rough/model.gate.json").write_text(start + '// "require": "cosine>=0"\n}')
    assert only("rough/model.onnx").requirements == ("snr>=1",)
    gate(here / "rough"), gate(here / "rough", "model.onnx.gate.json")
    with pytest.raises(InputError, match="there are both"):
        validate("rough/model.onnx")
    with pytest.raises(InputError, match="this is a gate file"):
        validate("rough/model.gate.json")
    gate(here, "exact.gate.json"), (here / "exact.md").write_text("notes")
    with pytest.raises(InputError, match='no model "exact"'):
        validate(".")


def test_outputs_that_are_only_nan_meet_no_rule(here):
    lost = [x | {"x": x["x"] * np.nan} for x in draw()]
    given = {"against": "exact", "require": "snr>=1"}
    result = only("rough", data=save(here / "lost", lost), **given)
    assert result.status == "fail" and "every expected value is NaN" in result.message
    assert only("rough", data=save(here / "part", lost + draw()), **given).status == "pass"


def test_large_integers_that_differ_have_an_error(here):
    given = {"x": [2**60, 5]}, {"y": [2**60 + 1, 5]}
    path = onnx_folder(here, "(int64[2] x) => (int64[2] y)", "y = Identity(x)", *given)
    result = only(path, require="max_abs<=0")
    assert (result.status, result.metrics["y"]["max_abs"]) == ("fail", 1)


def test_the_samples_give_the_outputs_that_the_other_model_lacks(here):
    fewer = model(here / "fewer", signature="(float[1,n,8] x) => (float[1,n,8] y)", rest="")
    for sign, status in ((1, "pass"), (-1, "fail")):
        samples = save(here / status, [x | {"total": sign * x["x"].sum(1)} for x in draw()])
        result = only("exact", data=samples, against=fewer)
        assert (result.status, "not-compared" in result.labels) == (status, False)


def test_explain_takes_its_rules_from_an_iterator(here):
    (found,) = nnconv.explain("rough", data="data", against="exact", require=iter(["snr>=10"]))
    assert found.status == "pass"


def test_data_json_gives_the_tolerance_of_a_folder_of_samples(here):
    save(here / "golden", [x | {"y": x["x"]} for x in draw()])
    assert only("rough", data="golden").status == "fail"
    (here / "golden/data.json").write_text('{"atol": 0.3}')
    assert only("rough", data="golden").status == "pass"


@pytest.mark.parametrize("command", [validate, nnconv.explain])
def test_a_missing_device_to_compare_against_is_missing(here, command):
    with pytest.raises(nnconv.MissingDeviceError, match="--against"):
        command("rough", against="ort:coreml" if sys.platform != "darwin" else "ort:directml")


def test_explain_says_that_its_fixture_needs_the_rules_and_spares_the_samples(here):
    given = {"device": "sim:fp16", "data": "data", "require": "snr>=90"}
    (found,) = nnconv.explain("rough", output="small", **given)
    assert found.needs_criteria
    assert only("small", devices="sim:fp16", require="snr>=90").status == "fail"
    with pytest.raises(InputError, match="holds the samples"):
        nnconv.explain("rough", output="data", **given)


def test_within_is_at_float16_for_a_model_that_is_narrowed_to_it(here):
    given = {"precision": "float16", "data": "data", "require": "y:within>=1"}
    (written,) = nnconv.convert("rough", "half.onnx", **given)
    assert not any("kept in float32" in note for note in written.notes)


@pytest.mark.parametrize("rule", ["snr>=1", "snr>=100"])
def test_a_known_model_that_gets_worse_fails_its_baseline(here, rule):
    given = {"data": "data", "against": "exact", "require": rule, "baseline": "known.json"}
    assert validate("rough", update_baseline=True, **given).ok
    for error, is_ok in ((0.25, True), (0.2, True), (0.3, False)):
        model(here / "rough", error)
        assert (report := validate("rough", **given)).ok == is_ok
    assert report.results[0].baseline == "worse"
    assert 'output "y": snr is' in report.results[0].message


def test_the_command_and_its_reports(here, cli):
    command = "validate", "rough", "--data", "data", "--against", "exact", "--runs", "0"
    done = cli(*command, "--require", "snr>=10", "--junit", "r.xml", "--markdown", "r.md")
    assert done.returncode == 0
    assert 'output "y": snr 1' in done.stdout
    assert "4 samples against exact; the worst is" in done.stdout
    assert "| Samples | snr | cosine |" in (here / "r.md").read_text()
    assert ElementTree.parse("r.xml").find(".//property[@name='metric.y.snr']") is not None
    refused = cli(*command, "--require", "z:snr>=10")
    assert (refused.returncode, refused.stdout) == (2, "")


def test_a_backend_without_fallback_still_refuses(here):
    onnx_folder(here, "(float[1] refuse) => (float[1] y)", "y = Neg(refuse)")
    result = only("model.onnx", devices="faulty:gpu", settings=FAULTY, allow_fallback=True)
    assert result.status == "unsupported"


def test_an_input_of_no_declared_shape_takes_that_of_the_data(here):
    path = onnx_folder(here, "(float[] a) => (float[] b)", "b = Neg(a)")
    np.savez("all.npz", a=np.ones((3, 2, 5)), b=-np.ones((3, 2, 5)))
    assert only(path, data="all.npz").samples == 3


def test_many_samples_of_a_graph_get_the_fast_oracle(here):
    source = ROOT / "examples/first/scale.json"
    validate(source, save_outputs="one")
    with np.load("one/sample.npz") as saved:
        inputs = {x.name: saved[x.name] for x in nnconv.to_onnx(source).graph.input}
    np.savez("many.npz", **stacked([inputs] * 201))
    result = only(source, data="many.npz")
    assert (result.status, result.labels) == ("pass", ("oracle-ort",))


def test_a_mask_is_not_taken_for_the_features_of_a_pooled_output(here):
    samples = [x | {"total": x["x"].sum(1) + 1 - x["mask"]} for x in draw([8])]
    assert only("exact", data=save(here / "eight", samples), mask="mask").status == "fail"


def test_pytest_takes_the_same_options(here):
    options = "data=data", "against=exact", "require=y:snr>=30", "save-outputs=out", "runs=0"
    command = [sys.executable, "-m", "pytest", "--nnconv", "exact", "rough"]
    command += [f"--nnconv-{option}" for option in options]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert "1 failed, 1 passed" in done.stdout
    assert "which fails snr>=30" in done.stdout
    assert (here / "out/rough/ort_cpu/3.npz").exists()


def test_a_graph_may_be_named_like_a_gate_file(here):
    (here / "graphs").mkdir()
    for name in ("gate.json", "and.gate.json"):
        (here / "graphs" / name).write_bytes((ROOT / "examples/first/scale.json").read_bytes())
    assert [x.status for x in validate("graphs").results] == ["pass", "pass"]
