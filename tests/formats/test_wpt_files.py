"""Files in the style of web-platform-tests."""

import pytest

import nnconv
from nnconv import InputError
from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.reference import evaluate
from tests.formats.samples import BUILDER

HEAD = "// META: variant=?cpu\n// META: variant=?npu\n// META: script=../resources/utils.js\n"
TABLE = f"""{HEAD}
const tensor = (data) => ({{ data, descriptor: {{ shape: [data.length], dataType: "float32" }} }});
const tests = [0, 2, 3].map((ulps) => ({{
  name: `off by ${{ulps}}`,
  graph: {{
    inputs: {{ x: tensor([-1, NaN, -Infinity]) }},
    operators: [
      {{ name: "neg", arguments: [{{ input: "x" }}, ,], outputs: "t" }},
      {{ name: "linear", arguments: [{{ input: "t" }}, {{ options: {{}} }}], outputs: "y" }},
    ],
    expectedOutputs: {{ y: tensor([1 + ulps * 2 ** -23, NaN, Infinity]) }},
  }},
}}));
"""
DISPATCH = f"""{BUILDER}
const graph = await builder.build({{ y: builder.neg(x) }});
const [a, b] = await Promise.all([{{ writable: true }}, {{ readable: true }}].map(
  (usage) => context.createTensor({{ ...descriptor, ...usage }})));
context.writeTensor(a, Float32Array.of(1, 2));
context.dispatch(graph, {{ x: a }}, {{ y: b }});
const y = new Float32Array(await context.readTensor(b));
"""


@pytest.fixture
def file(write):
    return lambda code: write("webnn/conformance_tests/a.https.any.js", code)


def promise_test(body, name="it"):
    return f"promise_test(async (t) => {{ {body} }}, '{name}');\n"


@pytest.mark.parametrize(
    "call",
    [
        "webnn_conformance_test(tests, BUILD, TOLERANCE);",
        "tests.forEach((test) => webnn_conformance_test(BUILD, TOLERANCE, test));",
    ],
)
@pytest.mark.parametrize("build", ["buildAndExecuteGraph", "(...a) => buildAndExecuteGraph(...a)"])
@pytest.mark.parametrize(
    ("tolerance", "passes"),
    [
        ("getPrecisionTolerance", 2),
        ("getZeroULPTolerance", 1),
        ("(graph, operands) => ({ metricType: 'ULP', value: operands.t.shape[0] })", 3),
        ("(graph) => ({ metricType: 'ULP', value: getPrecisionTolerance(graph).value + 1 })", 3),
        ("(graph) => getGemmPrecisionTolerance(graph.operators[1], graph)", 2),
        ("() => ({ metricType: 'ATOL', value: 3e-7 })", 2),
        ("() => ({ metricType: 'ULP', value: undefined })", 1),
    ],
)
def test_tables_use_their_own_tolerance(file, statuses, call, build, tolerance, passes):
    code = TABLE + call.replace("BUILD", build).replace("TOLERANCE", tolerance)
    assert [*statuses(file(code)).values()] == ["pass"] * passes + ["fail"] * (3 - passes)


def test_a_wrapper_s_own_checks_count(file, results):
    wrapper = """async (...given) => {
      const ran = await buildAndExecuteGraph(...given);
      assert_equals(ran.result.y[0], 7, "first");
    }"""
    code = f"{TABLE} webnn_conformance_test(tests, {wrapper}, getZeroULPTolerance);"
    assert "first: got 1, expected 7" in results(file(code))["off by 0"].message


def test_a_broken_tolerance_function_is_an_error(file, results):
    code = TABLE + "webnn_conformance_test(tests, buildAndExecuteGraph, (graph) => graph.a.b);"
    result = results(file(code))["off by 0"]
    assert (result.status, "the tolerance function" in result.message) == ("error", True)


def test_a_checkout_s_helpers_are_used(write, file, statuses):
    write(
        "webnn/resources/utils.js",
        """const getPrecisionTolerance = () => ({ metricType: "ULP", value: 3 });
        const buildAndExecuteGraph = () => assert_unreached();
        const webnn_conformance_test = () => assert_unreached();""",
    )
    code = TABLE + "webnn_conformance_test(tests, buildAndExecuteGraph, getPrecisionTolerance);"
    assert [*statuses(file(code)).values()] == ["pass"] * 3


def test_no_other_file_above_the_folder_is_included(write, file, cases):
    write("webnn/resources/other.js", "")
    with pytest.raises(InputError, match="outside its folder"):
        cases(file("// META: script=../resources/other.js\n"))


def test_tables_convert(tmp_path, file):
    code = TABLE + "webnn_conformance_test(tests, buildAndExecuteGraph, getPrecisionTolerance);"
    models = nnconv.convert(file(code + promise_test(DISPATCH)), tmp_path / "out")
    assert [model.case for model in models] == ["off by 0", "off by 2", "off by 3", "it"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (DISPATCH + "assert_array_equals(y, [-1, -2]);", "pass", ""),
        (DISPATCH + "assert_array_equals(y, [-1, 2]);", "fail", "element 1: got -2, expected 2"),
        (DISPATCH + "assert_array_approx_equals_ulp(y, [-1, -3], 5, 'float32');", "fail", "ULP"),
        (DISPATCH + "context.dispatch(graph, { x: a }, { y: a });", "fail", "TypeError"),
        (DISPATCH + "assert_throws_dom('InvalidStateError', () => builder.neg(x));", "pass", ""),
        (DISPATCH + "promise_rejects_js(t, TypeError, context.readTensor(b));", "fail", "nothing"),
        (BUILDER + "assert_throws_js(TypeError, () => builder.matmul(x, x));", "pass", ""),
        (BUILDER + "assert_throws_js(TypeError, () => builder.add(x, x));", "fail", "nothing"),
        (BUILDER + "promise_test(async () => assert_true(false), 'inner');", "fail", "got false"),
        (BUILDER + "assert_implements_optional(false, 'no GPU');", "skipped", "no GPU"),
        ("(await getContext()).destroy();", "skipped", "only the browser's API"),
    ],
)
def test_imperative_tests(file, results, body, status, message):
    result = results(file(HEAD + promise_test(body)))["it"]
    assert (result.status, message in (result.message or "")) == (status, True), result.message


def test_a_graph_from_the_setup_runs_on_each_device_in_turn(file, cases):
    setup = f"""let run; promise_setup(async () => {{ {DISPATCH}
      run = () => (context.dispatch(graph, {{ x: a }}, {{ y: b }}), graph.destroy()); }});"""
    first, _ = cases(file(setup + promise_test("run();") + promise_test("", "other")))
    used = []
    for device in ("one", "two"):
        first.run(lambda graph, name=device: lambda x: used.append(name) or evaluate(graph, x))
    assert used == ["one", "two"]


def test_a_device_s_refusal_is_not_a_type_error(file, cases):
    def refuse(graph):
        raise UnsupportedError("no Neg")

    (case,) = cases(file(promise_test(f"try {{ {DISPATCH} }} catch {{}}")))
    with pytest.raises(UnsupportedError):
        case.run(refuse)


def test_a_runaway_test_costs_only_itself(file, results, monkeypatch):
    monkeypatch.setenv("NNCONV_SCRIPT_SECONDS", "1")
    found = results(file(promise_test("for (;;);", "loop") + promise_test(DISPATCH)))
    assert "time limit" in found["loop"].message
    assert (found["loop"].status, found["it"].status) == ("error", "pass")


def test_each_variant_but_the_device_is_opened(file, statuses):
    queries = [f"?op={op}&device={device}" for op in ("add", "mul") for device in ("cpu", "gpu")]
    code = "".join(f"// META: variant={query}\n" for query in queries)
    code += """// META: script=../resources/utils_validation.js
    const op = new URLSearchParams(location.search).get("op");
    multi_builder_test(async (t, builder, other) => {
      const x = other.input("x", { dataType: "float32", shape: [] });
      assert_throws_with_label(() => builder[op](x, x, { label: "a" }), /\\[a\\]/);
    }, op);"""
    assert statuses(file(code)) == {"add": "pass", "mul": "pass"}


def test_a_missing_helper_file_is_named(file, cases):
    with pytest.raises(InputError, match=r"utils_validation\.js: run the file in its WPT checkout"):
        cases(file("// META: script=../resources/utils_validation.js\nvalidateSomething();"))


def test_support_limits_agree_with_the_checks(file, statuses):
    body = """const context = await getContext();
    for (const name of ["softmax", "argMax", "relu", "triangular", "maxPool2d"]) {
      const { dataTypes, rankRange } = context.opSupportLimits()[name].input;
      for (const dataType of ["float32", "int32"]) for (let rank = 0; rank <= 8; rank++) {
        const builder = new MLGraphBuilder(context);
        const x = builder.input("x", { dataType, shape: Array(rank).fill(2) });
        const call = () => builder[name](x, /softmax|argMax/.test(name) ? 0 : {});
        if (dataTypes.includes(dataType) && rankRange.min <= rank && rank <= rankRange.max) call();
        else assert_throws_js(TypeError, call, `${name} ${dataType} ${rank}`);
      }
    }"""
    assert statuses(file(promise_test(body))) == {"it": "pass"}


def test_an_assertion_that_nothing_awaits_fails_its_test(file, statuses):
    body = "(async () => assert_true(false))(); await 0;"
    assert statuses(file(promise_test(body))) == {"it": "fail"}
