"""A user's own WebNN code as a source."""

from pathlib import Path

import numpy as np
import pytest

import nnconv
from nnconv import InputError, Settings
from tests.core.graphs import run
from tests.formats.samples import BUILDER, SCRIPT, floats

ADD_W = """const w = builder.constant(descriptor, data);
await builder.build({ y: builder.add(x, w) });"""


@pytest.fixture
def convert(tmp_path, write):
    def convert(code, **options):
        return nnconv.convert(write("app/model.js", code), tmp_path / "out", **options)

    return convert


def assert_adds(models):
    (model,) = models
    np.testing.assert_array_equal(run(model.path, x=floats(1, 2))["y"], [11, 22])


@pytest.mark.parametrize(
    "code",
    [
        f"async function main() {{ {SCRIPT} }}\nmain();",
        f"#!/usr/bin/env node\nsetTimeout(async () => {{ {SCRIPT} }}, 1e9);",
        f"export default async function () {{ {SCRIPT} }}",
        f"export const size = 2;\nexport async function build() {{ {SCRIPT} }}",
        f"import '@webmachinelearning/webnn-polyfill';\nconsole.log('hello');{SCRIPT}",
        SCRIPT.replace("shape: [2]", "dimensions: [2.5]"),
        f"""{BUILDER} builder.input("unused", descriptor);
        const data = await context.createConstantTensor(descriptor, Float32Array.of(10, 20));
        await builder.build({{ y: builder.add(x, builder.constant(data), undefined) }});""",
    ],
)
def test_ways_to_write_a_script(convert, code):
    assert_adds(convert(code))


@pytest.mark.parametrize(
    "address",
    ["'data/w 1.bin'", "'./data/w%201.bin?v=2'", "new URL('data/w 1.bin', import.meta.url)"],
)
def test_weights_are_fetched_and_listed(tmp_path, write, convert, address):
    write("app/data/w 1.bin", floats(0, 10, 20).tobytes())
    fetch = f"const data = new Float32Array(await (await fetch({address})).arrayBuffer(), 4);"
    assert_adds(convert(BUILDER + fetch + ADD_W, depfile=tmp_path / "model.d"))
    assert "1.bin" in (tmp_path / "model.d").read_text()


def test_weights_larger_than_one_message(write, convert):
    weights = np.random.default_rng(0).random(700_000, np.float32)
    write("app/w.bin", weights.tobytes())
    fetch = "const data = await (await fetch('w.bin')).arrayBuffer();"
    (model,) = convert(BUILDER.replace("[2]", "[700000]") + fetch + ADD_W)
    np.testing.assert_array_equal(run(model.path, x=weights)["y"], 2 * weights)


def test_modules(write, convert):
    write("app/lib/numbers.json", '{"ten": 10}')
    write(
        "app/lib/a.js",
        """import numbers from "./numbers.json" with { type: "json" };
        import { twice } from "../b.js"  // export const commented = 1;
        const text = "import nothing from './nowhere.js'";
        export { text as renamed };
        export default class { static twenty = () => twice(numbers.ten); }
        export const one = 1, ten = numbers.ten;
        export const { length } = [0, 0];
        export * from "../b.js";""",
    )
    write("app/b.js", 'import "./lib/a.js"; export function twice(n) { return 2 * n; }')
    code = """import Maker, {
      ten as first, length,
    } from './lib/a.js';
    import * as all from "./lib/a.js";
    const { twice } = await import("./b.js");
    if (all.twice !== twice || !all.renamed || length !== 2) throw new Error("wrong exports");
    const data = Float32Array.of(first, Maker.twenty());"""
    assert_adds(convert(code + BUILDER + ADD_W))


@pytest.mark.parametrize(
    ("modules", "order"),
    [
        # Imports are hoisted, and a shared module runs once.
        (
            {"a": "log('a'); import './b.js'; import './c.js'", "b": "log('b'); import './c.js'"},
            "cba",
        ),
        # In a cycle, functions are usable before their module has run.
        (
            {
                "a": """import './b.js'; export * from './c.js';
                log('a'); export function f() { log('f') }""",
                "b": "import { f, g } from './a.js'; f(); g(); log('b')",
                "c": "log('c'); export function g() { log('g') }",
            },
            "fgbca",
        ),
        # Both importers wait for a module that awaits.
        (
            {
                "a": "await Promise.all([import('./b.js'), import('./d.js')]); log('a')",
                "b": "import './c.js'",
                "c": "await new Promise((done) => setTimeout(done, 5)); log('c')",
                "d": "import './c.js'; log('d')",
            },
            "cda",
        ),
    ],
)
def test_modules_run_in_a_browsers_order(write, convert, modules, order):
    write("app/log.js", "globalThis.order = ''; globalThis.log = (name) => order += name;")
    for name, code in ({"c": "log('c')"} | modules).items():
        write(f"app/{name}.js", code)
    with pytest.raises(InputError, match=f"Error: {order}$"):
        convert("throw new Error(order); import './log.js'; import './a.js';")


def test_older_code_passes_usage_flags(convert):
    code = """const usage = MLTensorUsage.READ | MLTensorUsage.WRITE;
    const tensor = await context.createTensor({ ...descriptor, usage });
    context.writeTensor(tensor, Float32Array.of(10, 20));
    const data = await context.readTensor(tensor);"""
    assert_adds(convert(BUILDER + code + ADD_W))


def test_an_import_follows_later_assignments(write, convert):
    write("app/a.js", "export let data; export const load = () => data = Float32Array.of(10, 20);")
    assert_adds(convert('import { data, load } from "./a.js"; load();' + BUILDER + ADD_W))


def test_comments_and_regular_expressions_do_not_hide_an_export(write, convert):
    write("app/a.js", "const r = /[`']/, data = Float32Array.of(10, 20); export { data, // it\n};")
    assert_adds(convert('import { data /* ten */ } from "./a.js";' + BUILDER + ADD_W))


def test_a_nested_template_keeps_its_text(convert):
    code = """const text = `a${[1].map(() => `export const b`)}`;
    const data = Float32Array.of(10, text.length + 5);"""
    assert_adds(convert(code + BUILDER + ADD_W))


def test_the_clock_is_the_same_in_every_run(convert):
    code = """while (performance.now() < 10);
    const data = Float32Array.of(Date.now() % 1000 - 1, new Date().getMilliseconds() + 8);"""
    assert_adds(convert(code + BUILDER + ADD_W))


def test_a_computed_dimension_can_be_passed_back(write, statuses):
    code = """const builder = new MLGraphBuilder(await navigator.ml.createContext());
    const x = builder.input("x", { dataType: "float32", shape: ["h", "w"] });
    const padded = builder.pad(x, [1, 1], [0, 0]);
    await builder.build({ y: builder.reshape(padded, [1, ...padded.shape]) });"""
    assert statuses(write("main.js", code)) == {"main": "pass"}


@pytest.mark.parametrize(("code", "kind"), [("\nlet let;", "Syntax"), ("\nnull.a;", "Type")])
def test_an_error_in_a_module_names_it(write, convert, code, kind):
    write("app/lib/a.js", code)
    with pytest.raises(InputError, match=f"lib/a.js, line 2: {kind}Error"):
        convert('import "./lib/a.js";')


def test_a_result_can_feed_a_second_graph(convert):
    first = """const graph = await builder.build({ y: builder.linear(x, { alpha: 10 }) });
    const tensor = () => context.createTensor({ ...descriptor, readable: true, writable: true });
    const [a, b] = [await tensor(), await tensor()];
    context.writeTensor(a, Float32Array.of(1, 2));
    context.dispatch(graph, { x: a }, { y: b });
    const data = await context.readTensor(b);"""
    models = convert(f"{BUILDER}{first} {{ {BUILDER}{ADD_W} }}")
    assert [model.case for model in models] == ["model 0", "model 1"]
    assert_adds(models[1:])


def test_numbers_and_names_cross_exactly(convert):
    code = """await builder.build({
      "big\\0🙂": builder.identity(builder.constant("int64", 2n ** 62n + 1n)),
      saturated: builder.identity(builder.constant("uint8", 300)),
      zero: builder.identity(builder.constant("float32", -0)),
      clamped: builder.clamp(x, { minValue: -Infinity, maxValue: 1.5 }),
    });"""
    got = run(convert(BUILDER + code)[0].path, x=floats(1, 2))
    assert (got["big\0🙂"], got["saturated"]) == (2**62 + 1, 255)
    assert np.signbit(got["zero"])
    np.testing.assert_array_equal(got["clamped"], [1, 1.5])


def test_a_dimension_may_be_a_name(convert):
    code = BUILDER.replace("[2]", "['n']") + "await builder.build({ y: builder.neg(x) });"
    assert run(convert(code)[0].path, x=floats(1, 2, 3))["y"].shape == (3,)


def test_random_weights_are_the_same_each_time(convert):
    code = BUILDER + "const data = new Float32Array(2).map(Math.random);" + ADD_W
    assert convert(code)[0].path.read_bytes() == convert(code)[0].path.read_bytes()


def test_an_unknown_option_is_ignored_aloud(convert):
    with pytest.warns(UserWarning, match='add.. has no option "autoPad"'):
        assert_adds(convert(SCRIPT.replace("add(x, w)", "add(x, w, { autoPad: 1 })")))


@pytest.mark.parametrize("form", ["{}", "(async () => {{ {} }})();"])
def test_what_a_page_does_after_build_is_no_obstacle(convert, form):
    with pytest.warns(UserWarning, match="after build.*line 7: ReferenceError: document"):
        assert_adds(convert(form.format(SCRIPT + "document.title = 'ready';")))


def test_plugins_are_methods_of_the_builder(write, convert):
    plugin = """from nnconv.plugins.api import Operator, Options
OPERATORS = [Operator("acme.tenfold", Options, lambda o, x: x,
                      lambda op, o, x: op.Mul(x, 10.0), lambda o, x: x * 10)]"""
    code = BUILDER + "await builder.build({ y: builder.add(x, builder['acme.tenfold'](x)) });"
    assert_adds(convert(code, settings=Settings(plugins=[write("plugin.py", plugin)])))


def test_a_script_is_a_fixture_through_what_it_imports(write, statuses):
    write("lib/net.js", SCRIPT)
    assert statuses(write("main.js", "import './lib/net.js';")) == {"main": "pass"}


def test_the_example(results):
    example = Path(__file__).parents[2] / "examples/javascript/model.js"
    result = results(example)["model"]
    assert (result.status, "conv2d" in result.operators) == ("pass", True)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("builder.matmul(x, x, { label: 'head' });", r"line 5: TypeError: \[head\].*matmul"),
        ("builder.relu(3);", "is not an MLOperand"),
        ("builder.relu(Promise.resolve(x));", "line 5: .*a Promise: await it"),
        ("await builder.build({ y: builder.neg(x) }); throw new Error('wrong');", "Error: wrong"),
        ("builder.squeeze(x);", r"not a function\n.*in: builder.squeeze\(x\)"),
        ("builder.constant(descriptor, new Int32Array(2));", "Int32Array does not hold float32"),
        ("await builder.build({ x });", "is an input or a constant"),
        ("\nlet let;", "line 6: SyntaxError"),
        ("(async () => { await 0; missing(); })();", "line 5: ReferenceError: missing"),
        ("(async () => (await fetch('w.bin')).arrayBuffer())();", '"w.bin" is missing'),
        ("document.title = 'building';", "ReferenceError: document.*\\n.*no page"),
        (
            """await builder.build({ y: builder.neg(x) });
            (async () => new MLGraphBuilder(context).relu(x))();""",
            "line 6: .*another MLGraphBuilder",
        ),
        (
            """await builder.build({ y: builder.neg(x) });
            fetch("second.bin").then((response) => response.arrayBuffer());""",
            '"second.bin" is missing',
        ),
        ("import { absent } from './model.js';", 'does not export "absent"'),
        ("import fs from 'node:fs';", 'imports the package "node:fs"'),
        ("require('fs');", "ReferenceError: require"),
        ("function f() { f(); } f();", "call stack"),
        ("await new Promise(() => {});", "never settles"),
        ("throw { toString() { throw 1; } };", "exception"),
        ("const a = []; a.push(a); builder.reshape(x, a);", "call stack"),
        ("nnconv.call('build', 1, 2, 3, 4);", "TypeError"),
        ("", "builds no graph"),
    ],
)
def test_errors_name_the_line_and_the_cause(convert, code, message):
    with pytest.raises(InputError, match=message):
        convert(BUILDER + code)


@pytest.mark.parametrize(
    "address",
    ["../secret.js", "./a/../../secret.js", "./%2e%2e/secret.js", "{}", "file://{}", "./link.js"],
)
@pytest.mark.parametrize("reach", ["fetch", "import"])
def test_a_script_that_leaves_its_folder_is_stopped(tmp_path, write, convert, reach, address):
    secret = write("secret.js", "export const secret = 1;")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/link.js").symlink_to(secret)
    attempt = f"try {{ await {reach}({address.format(secret.as_posix())!r}); }} catch {{}}"
    with pytest.raises(InputError, match=r"stopped: .*(outside|leaves)"):
        convert(attempt + SCRIPT)


def test_a_script_has_no_network(convert):
    with pytest.raises(InputError, match="no network"):
        convert("await fetch('https://weights.invalid/w.bin');")


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("for (;;) try { for (;;); } catch {}", "time limit of 1 s"),
        ("for (;;) builder.relu(x);", "time limit of 1 s"),
        ("setInterval(() => {}, 1000);", "time limit of 1 s"),
        ("const a = []; for (;;) a.push(new Uint8Array(1e6));", "memory limit of 16 MB"),
        ("let a; for (;;) a = { a };", "memory limit of 16 MB"),
        ("(async () => { const a = []; for (;;) a.push([a.length]); })();", "memory limit of 16"),
        (
            "for (;;) builder.constant({ dataType: 'uint8', shape: [1e6] }, new Uint8Array(1e6));",
            "memory limit of 16 MB",
        ),
        ("await context.createTensor({ dataType: 'uint8', shape: [1e9] });", "memory limit of 16"),
    ],
)
def test_a_runaway_script_is_stopped(convert, monkeypatch, code, limit):
    monkeypatch.setenv("NNCONV_SCRIPT_SECONDS", "1" if "time" in limit else "60")
    monkeypatch.setenv("NNCONV_SCRIPT_MEGABYTES", "16")
    with pytest.raises(InputError, match=f"stopped at the {limit}"):
        convert(BUILDER + code)
