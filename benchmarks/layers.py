"""`nnconv explain --layers` beside Polygraphy, on a model with one layer's weights off by 2%.

python -m benchmarks.layers FOLDER... [--rounds N]

Each folder has model.onnx and inputs.npz. On a busy machine, go by CPU time.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from benchmarks.peers import python_peer
from benchmarks.processes import NNCONV, run

_LOADER = "import numpy\ndef load_data():\n    yield dict(numpy.load({inputs!r}))\n"
_POLYGRAPHY_TOLERANCE = "--atol", "1e-5", "--rtol", "1e-5"


def plant_fault(original: Path, faulty: Path) -> str:
    """In the middle one of the products that have weights. Returns its name."""
    model = onnx.load(original)
    weights = {x.name: x for x in model.graph.initializer}
    products = [x for x in model.graph.node if x.op_type in ("Conv", "Gemm", "MatMul")]
    weighted = [x for x in products if x.input[1] in weights]
    node = weighted[len(weighted) // 2]
    weight = weights[node.input[1]]
    scaled = onnx.numpy_helper.to_array(weight) * np.float32(1.02)
    weight.CopyFrom(onnx.numpy_helper.from_array(scaled, weight.name))
    onnx.save(model, faulty)
    return str(node.name)


def compare(folder: Path, rounds: int, scratch: Path) -> None:
    original, inputs, faulty = folder / "model.onnx", folder / "inputs.npz", scratch / "model.onnx"
    planted = plant_fault(original, faulty)
    (scratch / inputs.name).write_bytes(inputs.read_bytes())
    (loader := scratch / "loader.py").write_text(_LOADER.format(inputs=str(inputs)))
    report, golden = scratch / "report.json", scratch / "golden.json"
    ours = [*NNCONV, "explain", faulty, "--against", original, "--layers", "--json", report]
    python = python_peer("polygraphy", "3.13", "polygraphy==0.53.6", "onnx", "onnxruntime")
    peer = [python.with_name("polygraphy"), "run", "--onnxrt", "--data-loader-script", loader]
    marked = "--onnx-outputs", "mark", "all"
    script = Path(__file__).with_name("polygraphy_layers.py")
    tools = {
        "nnconv, at Polygraphy's tolerance": [[*ours, *_POLYGRAPHY_TOLERANCE]],
        "nnconv, by its rule for whole models": [ours],
        "Polygraphy's two commands": [
            [*peer, original, *marked, "--save-outputs", golden],
            [*peer, faulty, *marked, "--load-outputs", golden],
        ],
        "Polygraphy's API, in one process": [[python, script, faulty, original, inputs]],
    }
    costs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in tools}
    for _ in range(rounds):
        for name, commands in tools.items():
            runs = [run(command, allowed=(0, 1)) for command in commands]
            wall, memory = sum(x.seconds for x in runs), max(x.megabytes for x in runs)
            costs[name].append((sum(x.cpu_seconds for x in runs), wall, memory))
            if "Polygraphy's" in name.split()[0] and "Pass Rate: 0" not in runs[-1].output:
                sys.exit(f"{name} did not compare the models:\n{runs[-1].output[-2000:]}")
            print(f"{folder.name}: {name}: {_text(*costs[name][-1])}", file=sys.stderr)
    layers = json.loads(report.read_text())["results"][0]["layer_errors"]
    if (top := min(layers, key=lambda x: x["own"]["snr"])["layer"]["name"]) != planted:
        sys.exit(f"the fault is in {planted}, but {top} is at the top")
    print(f"{folder.name}: {planted} is at the top of {len(layers)} layers")
    for name, each in costs.items():
        print(f"  {name:38}{_text(*min(each))}")


def _text(cpu: float, wall: float, megabytes: float) -> str:
    return f"{cpu:5.1f} s of CPU, {wall:5.1f} s, {megabytes:5.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            compare(folder.resolve(), arguments.rounds, Path(scratch))


if __name__ == "__main__":
    main()
