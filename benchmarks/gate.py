"""`nnconv validate --against --data`, beside a plain loop and Polygraphy, as whole processes.

python -m benchmarks.gate TESTED.onnx ORIGINAL.onnx SAMPLES [time] [memory]

The models take `attention_mask`, and SAMPLES is a folder of .npz files. For memory, the samples
are cut to 4 tokens, so that 10,000 of them take a minute. On a busy machine, set
ORT_INTRA_OP_NUM_THREADS=1 and go by CPU time.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.peers import python_peer
from benchmarks.processes import NNCONV, run

MASK, ROUNDS, SHORT, MANY = "attention_mask", 5, 4, 10_000
_LOADER = """from pathlib import Path
import numpy as np
def load_data():
    for path in sorted(Path({samples!r}).glob("*.npz")):
        yield dict(np.load(path))
"""


def gate(tested: str, original: str, samples: object, *more: object) -> list[object]:
    criteria = "--against", original, "--data", samples, "--mask", MASK
    return [*NNCONV, "validate", tested, *criteria, *more]


def compare_times(tested: str, original: str, samples: str, scratch: Path) -> None:
    plain = [sys.executable, Path(__file__).with_name("plain_loop.py")]
    python = python_peer("polygraphy", "3.13", "polygraphy==0.53.6", "onnx", "onnxruntime")
    (loader := scratch / "loader.py").write_text(_LOADER.format(samples=samples))
    peer = [python.with_name("polygraphy"), "run", "--onnxrt", "--data-loader-script", loader]
    golden, report = scratch / "golden.json", scratch / "report.json"
    tools = {
        "plain loop": [[*plain, tested, original, samples, MASK]],
        "nnconv": [gate(tested, original, samples, "--require", "cosine>=0.95", "--json", report)],
        # It compares one model on several runtimes, so two models take two commands.
        "Polygraphy": [
            [*peer, original, "--save-outputs", golden],
            [*peer, tested, "--load-outputs", golden, "--atol", "100"],
        ],
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in tools}
    printed = {}
    for _ in range(ROUNDS):
        for name, commands in tools.items():
            costs = [*map(run, commands)]
            times[name].append((sum(x.seconds for x in costs), sum(x.cpu_seconds for x in costs)))
            printed[name] = costs[-1].output
    for name, turns in times.items():
        wall, cpu = map(min, zip(*turns, strict=True))
        print(f"{name:12}{wall:.2f} s, {cpu:.2f} s of CPU time")
    (metrics,) = json.loads(report.read_text())["results"][0]["metrics"].values()
    for name, value in json.loads(printed["plain loop"].splitlines()[-1]).items():
        same = "equal" if math.isclose(value, metrics[name], rel_tol=1e-6) else "DIFFERENT"
        print(f"{name:12}nnconv {metrics[name]:.9g}, NumPy {value:.9g}: {same}")


def compare_memory(tested: str, original: str, samples: str, scratch: Path) -> None:
    short = [
        {key: x[:, :SHORT] for key, x in np.load(path).items()}
        for path in sorted(Path(samples).glob("*.npz"))
    ]
    for count in (len(short), MANY):
        (folder := scratch / str(count)).mkdir()
        for index in range(count):
            np.savez(folder / f"{index}.npz", **short[index % len(short)])
        cost = run(gate(tested, original, folder, "--require", "cosine>=0.5", "--threads", "1"))
        print(f"{count:6,} samples: {cost}")


def main(tested: str, original: str, samples: str, *parts: str) -> None:
    for name, compare in {"time": compare_times, "memory": compare_memory}.items():
        if name in parts or not parts:
            with tempfile.TemporaryDirectory() as scratch:
                compare(tested, original, samples, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
