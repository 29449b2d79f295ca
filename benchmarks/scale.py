"""A great many small cases, or one large model, as whole processes.

    python -m benchmarks.scale cases [COUNT] [distinct]
    python -m benchmarks.scale model MODEL.onnx
    python -m benchmarks.scale commands MODEL.onnx SAMPLES

Memory is the peak of the largest process. The cases have three graphs between them, unless they
are `distinct`. For `model`, the inputs must have fixed sizes.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.conversion import tensor
from benchmarks.processes import NNCONV, run

PLAIN_RUN = """
import sys, numpy as np, onnxruntime as ort
session = ort.InferenceSession(f"{sys.argv[1]}/model.onnx", providers=["CPUExecutionProvider"])
types = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}
inputs = {x.name: np.ones(x.shape, types[x.type]) for x in session.get_inputs()}
names = [x.name for x in session.get_outputs()]
np.savez(f"{sys.argv[1]}/inputs.npz", **inputs)
np.savez(f"{sys.argv[1]}/expected.npz", **dict(zip(names, session.run(names, inputs))))
"""


def small_case(number: int, distinct: bool) -> dict[str, Any]:
    output = f"y{number}" if distinct else "y"
    x = [number % 97 - 40, 1.5, -2, number / 4]
    name, arguments, y = [
        ("relu", [{"input": "x"}], [max(a, 0) for a in x]),
        ("neg", [{"input": "x"}], [-a for a in x]),
        ("add", [{"a": "x"}, {"b": "x"}], [a + a for a in x]),
    ][number % 3]
    graph = {
        "inputs": {"x": tensor([4], data=x)},
        "operators": [{"name": name, "arguments": arguments, "outputs": output}],
        "expectedOutputs": {output: tensor([4], data=y)},
    }
    return {"name": f"{name} {number}", "graph": graph}


def cases(folder: Path, count: str = "200000", distinct: str = "") -> None:
    # Peak memory is inherited across a fork, so this process never holds them all.
    with (path := folder / "cases.json").open("w") as file:
        file.writelines(
            f"{',' if i else '['}{json.dumps(small_case(i, bool(distinct)))}"
            for i in range(int(count))
        )
        file.write("]")
    print(f"{int(count):,} cases: {run([*NNCONV, 'validate', path])}")


def model(folder: Path, source: str) -> None:
    (folder / "model.onnx").symlink_to(os.path.realpath(source))
    seeded = run([*NNCONV, "validate", folder / "model.onnx"])
    plain = run([sys.executable, "-c", PLAIN_RUN, folder])
    with_data = run([*NNCONV, "validate", folder])
    print(f"plain ONNX Runtime: {plain}")
    for name, cost in (("with expected outputs", with_data), ("without", seeded)):
        print(f"{name}: {cost}: {cost.megabytes / plain.megabytes:.2f}x its memory")


def commands(folder: Path, source: str, data: str) -> None:
    """Each through the command line, and then through the API."""
    output = str(folder / "out.onnx")
    uses: list[tuple[str, dict[str, Any]]] = [
        ("inspect", {}),
        ("validate", {"data": data}),
        ("validate", {"devices": "sim:fp16"}),
        ("explain", {"layers": True, "data": data}),
        ("bench", {"layers": True}),
        ("convert", {"precision": "float16", "data": data, "output": output}),
        ("convert", {"device": "npu", "output": output}),
    ]
    for name, given in uses:
        options = [
            f"--{key.replace('devices', 'device')}{'' if value is True else f'={value}'}"
            for key, value in given.items()
        ]
        call = f"import nnconv; nnconv.{name}({source!r}, **{given!r})"
        cli, api = run([*NNCONV, name, source, *options], (0, 1)), run([sys.executable, "-c", call])
        print(f"{name} {' '.join(options[:1])}: {cli}; API: {api}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        part: Any = {x.__name__: x for x in (cases, model, commands)}[sys.argv[1]]
        part(Path(scratch), *sys.argv[2:])
