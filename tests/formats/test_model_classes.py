"""Scripts that only export a class, in a package of pages that share code and weights."""

import numpy as np
import pytest

import nnconv
from nnconv import InputError, Settings
from tests.core.graphs import run
from tests.formats.samples import SCRIPT, floats

SHARED = """export const origin = () => (location.hostname ? "https://weights.invalid" : "..");
export const read = async (url) => (await fetch(url)).arrayBuffer();"""
MODEL = """import { origin, read } from "../common/shared.js";
export class Net {
  async load(contextOptions, url = origin() + "/data/w.bin", rows = 1) {
    this.builder = new MLGraphBuilder(await navigator.ml.createContext(contextOptions));
    const x = this.builder.input("x", { dataType: "float32", shape: [rows, 2] });
    const w = this.builder.constant({ dataType: "float32", shape: [2] }, await read(url));
    return this.builder.add(x, w);
  }
  async build(y) {
    await this.builder.build({ y });
  }
}"""
WITHOUT_DEFAULTS = MODEL.replace(' = origin() + "/data/w.bin", rows = 1', ", rows")


@pytest.fixture
def model(write):
    write("site/package.json", "{}")
    write("site/common/shared.js", SHARED)
    write("site/data/w.bin", floats(10, 20).tobytes())
    return write("site/page/net.js", MODEL)


@pytest.fixture
def convert(tmp_path, model):
    return lambda **shapes: (
        nnconv.convert(model, tmp_path / "out", settings=Settings(shapes=shapes))[0].path
    )


def assert_adds(path, rows):
    np.testing.assert_array_equal(run(path, x=floats(*[[1, 2]] * rows))["y"], [[11, 22]] * rows)


def test_a_class_is_loaded_and_built(convert):
    assert_adds(convert(), 1)


@pytest.mark.parametrize(("shapes", "rows"), [({}, 3), ({"rows": 5}, 5)])
def test_arguments_are_those_of_the_page(write, convert, shapes, rows):
    write("site/page/net.js", WITHOUT_DEFAULTS)
    write(
        "site/page/runner.js",
        """import { Net } from "./net.js";
        import * as shared from "../common/shared.js";
        import "https://cdn.invalid/widgets.js";
        export class Runner {
          start() {
            const weights = shared.origin() +
              "/data/w.bin";
            new Net().load({ deviceType: pick("a", "b") }, weights, this.rows);
          }
        }""",
    )
    write(
        "site/page/main.js",
        """import { Runner } from "./runner.js";
        const defaultRows = 3;
        let rows = document.forms[0].rows;""",
    )
    with pytest.warns(UserWarning, match=f'url = "../data/w.bin", rows = {rows}'):
        assert_adds(convert(**shapes), rows)


def test_an_argument_that_nothing_gives_is_named(write, convert):
    write("site/page/net.js", WITHOUT_DEFAULTS)
    with pytest.raises(InputError, match="a value for url, rows"):
        convert()


def test_missing_weights_have_a_place(tmp_path, convert):
    (tmp_path / "site/data/w.bin").unlink()
    with pytest.raises(InputError, match=r'w.bin" is missing\n.*put .* in .*site.data'):
        convert()


def test_a_script_is_a_fixture_through_its_package(write, model, statuses):
    write("site/common/net.js", SCRIPT)
    assert statuses(write("site/page/main.js", "import '../common/net.js';")) == {"main": "pass"}


SECRETS = [".env", ".git/a.json", "key.pem", "account.json", "common/key.json", "../other.bin"]


@pytest.mark.parametrize("name", [*SECRETS, "link.bin"])
def test_a_package_shares_only_code_and_data(tmp_path, write, convert, name):
    for secret in SECRETS:
        write(f"site/{secret}", "secret")
    (tmp_path / "site/link.bin").symlink_to(".env")
    write("site/page/net.js", f"try {{ await fetch('../{name}') }} catch {{}} {SCRIPT}")
    with pytest.raises(InputError, match=r"stopped: .*outside its folder"):
        convert()


@pytest.mark.parametrize("border", ["checkout", "installed", "home", "shared"])
def test_the_search_for_a_package_has_limits(tmp_path, write, model, monkeypatch, border):
    folder = "node_modules/net" if border == "installed" else "page"
    up = "../" * (folder.count("/") + 1)
    script = write(f"site/{folder}/net.js", f"await fetch('{up}data/w.bin'); {SCRIPT}")
    if border == "checkout":
        (script.parent / ".git").mkdir()
    if border == "home":
        monkeypatch.setenv("HOME", str(tmp_path / "site"))
    if border == "shared":
        (tmp_path / "site").chmod(0o1777)
    with pytest.raises(InputError, match="outside its folder"):
        nnconv.convert(script, tmp_path / "out")
