"""Models converted for web:wasm beside tfjs's wasm backend, in the same tab, on one thread.

python -m benchmarks.browser [FOLDER]

FOLDER holds one folder for each model, with its model.json, inputs.npz and expected.npz. Without
it, the channel shuffles are timed. Each of our models is checked first.
"""

import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.shuffle_timing import PLUGINS, convert, shuffle
from benchmarks.shuffles import SUITE_SHAPE, VARIANTS, Size, sizes_of
from nnconv.converter.emit.saving import serialize
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example, Reading
from nnconv.plugins.backends.web.driver import Wasm
from nnconv.plugins.backends.web.session import to_page
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.models.kinds import source_model

PACKAGES = (
    "onnxruntime-web@1.31.1",
    "@tensorflow/tfjs@4.22.0",
    "@tensorflow/tfjs-backend-wasm@4.22.0",
)
PAGE = Path(__file__).with_name("browser_tfjs.mjs")
# A kernel can be several times slower for a while, in either library, so each gets several starts.
BROWSERS, TURNS, RUNS = 3, 6, 3
SHUFFLES_IN_TFJS = {
    "tfjs": "both copy typed arrays in and out",
    "resident": "tfjs's tensors stay in WebAssembly's memory, which onnxruntime-web's cannot",
}

type Timed = Callable[[int], list[float]]
"""The seconds that each of this many runs took."""
type Tfjs = Callable[..., Any]


@contextmanager
def browser(files: Mapping[str, Path]) -> Iterator[tuple[Wasm, Tfjs]]:
    modules = peers.node_peer("browser", *PACKAGES)
    scripts = [
        *modules.glob("@tensorflow/tfjs*/dist/tf*.min.js"),
        *modules.glob("@tensorflow/tfjs-backend-wasm/dist/*.wasm"),
        *PAGE.parent.glob("*.mjs"),
    ]
    with closing(Wasm(1, {"library": str(modules)})) as device:
        tab = device.runtime.tab
        with tab.serving({**{x.name: x for x in scripts}, **files}):
            version = tab.call(PAGE.name, "start")
            print(f"{device.info.runtime}, {version}, on {device.info.hardware}", file=sys.stderr)
            yield device, partial(tab.call, PAGE.name)


def ours(device: Wasm, model: bytes, trial: Sample) -> Timed:
    session = device.load(model)
    if problem := trial.judge(session.run(trial.inputs)).comparison.problem:
        raise SystemExit(f"a model is wrong in the browser: {problem}")
    timer = session.timer(trial.inputs)
    return lambda runs: timer(runs, math.inf)


def theirs(tfjs: Tfjs, name: str) -> Timed:
    return lambda runs: tfjs("time", name=name, runs=runs)


def race[K](timed: Mapping[K, Timed], best: dict[K, float]) -> None:
    """Lower each one's best time, in milliseconds. They take turns."""
    for _ in range(TURNS):
        for key, call in timed.items():
            best[key] = min(best.get(key, math.inf), 1000 * min(call(RUNS)))


def with_its_data(path: Path) -> Sample:
    (source,) = read_sources(path, Reading(PLUGINS.extensions))
    inputs, expected = (dict(np.load(path.with_name(f"{x}.npz"))) for x in ("inputs", "expected"))
    return complete(source_model(source.build()), Example(inputs, expected), Settings())


def compare_models(folder: Path) -> None:
    paths = {path.parent.name: path for path in sorted(folder.glob("*/model.json"))}
    trials = {name: with_its_data(path) for name, path in paths.items()}
    models = {name: serialize(convert(x, "web:wasm").model) for name, x in trials.items()}
    files = {f"{name}/{x.name}": x for name in paths for x in (folder / name).iterdir()}
    best: dict[tuple[str, str], float] = {}
    for _ in range(BROWSERS):
        with browser(files) as (device, tfjs):
            for name, trial in trials.items():
                layers = "node" not in json.loads(paths[name].read_bytes())["modelTopology"]
                inputs = [to_page(*x) for x in trial.inputs.items()]
                tfjs("loadModel", name=name, layers=layers, inputs=inputs)
                own = ours(device, models[name], trial)
                race({(name, "nnconv"): own, (name, "tfjs"): theirs(tfjs, name)}, best)
    report({name: (best[name, "nnconv"], best[name, "tfjs"]) for name in paths})


def compare_shuffles() -> None:
    """The slowest of our four variants against the fastest of tfjs's."""
    sizes = sizes_of(SUITE_SHAPE)
    trials = {size: {x: shuffle(x, size[:3], size.groups) for x in VARIANTS} for size in sizes}
    best: dict[Size, dict[str, float]] = {size: {} for size in sizes}
    for _ in range(BROWSERS):
        with browser({}) as (device, tfjs):
            for size in sizes:
                tfjs("loadShuffles", size=size)
                timed = {}
                for name, trial in trials[size].items():
                    model = serialize(convert(trial, "web:wasm").model)
                    timed[f"nnconv {name}"] = ours(device, model, trial)
                    timed |= {x: theirs(tfjs, x) for x in (f"tfjs {name}", f"resident {name}")}
                race(timed, best[size])
    for kind, title in SHUFFLES_IN_TFJS.items():
        print(f"\n{title}")
        own = {size: max(best[size][f"nnconv {x}"] for x in VARIANTS) for size in sizes}
        other = {size: min(best[size][f"{kind} {x}"] for x in VARIANTS) for size in sizes}
        report({str(size): (own[size], other[size]) for size in sizes})


def report(times: Mapping[str, tuple[float, float]]) -> None:
    print(f"{'fastest run, ms':24}{'nnconv':>9}{'tfjs':>9}{'speed':>8}")
    for name, (own, other) in times.items():
        print(f"{name:24}{own:9.2f}{other:9.2f}{other / own:7.2f}x")
    ratios = [other / own for own, other in times.values()]
    print(f"{'geometric mean':42}{geometric_mean(ratios):7.2f}x, at worst {min(ratios):.2f}x")


if __name__ == "__main__":
    if sys.argv[1:]:
        compare_models(Path(sys.argv[1]))
    else:
        compare_shuffles()
