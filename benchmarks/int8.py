"""`convert --precision int8` beside ONNX Runtime's recipes and NNCF's accuracy control.

python -m benchmarks.int8 FOLDER NAME... [--alone] [--mask INPUT]

FOLDER holds NAME/model.onnx, and .npz files in samples/NAME/calibration and samples/NAME/test.
Every time is processor time on one thread. The snr is on the test samples, by plain ONNX Runtime.
"""

import argparse
import math
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import nnconv  # noqa: F401  (switches the runtimes' telemetry off, also for the peers)
from benchmarks import peers
from benchmarks.processes import NNCONV

RECIPES = ("quantize_dynamic", "quantize_dynamic, per channel", "quantize_static, per channel")
SEARCH = "NNCF, accuracy control"
CAP = 2.5
"""NNCF is stopped when it has had this many times nnconv's time."""
ROUNDS = 20


class Attempt(NamedTuple):
    tool: str
    model: Path
    seconds: float
    was_stopped: bool


def attempt(tool: str, model: Path, command: Sequence[object]) -> Attempt:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    status = subprocess.run([*map(str, command)], capture_output=True, check=False).returncode
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Attempt(tool, model, seconds, status == -signal.SIGKILL)


def load(path: Path) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(path, options)


def compare(source: Path, model: Path, tests: Path, mask: str | None) -> tuple[float, float]:
    """The model's snr in dB, and its speed against the source's."""
    sessions, powers = [load(source), load(model)], np.zeros(2)
    for path in sorted(tests.glob("*.npz")):
        inputs = dict(np.load(path))
        true, got = (session.run(None, inputs)[0].astype(np.float64) for session in sessions)
        if mask and true.ndim > inputs[mask].ndim:
            true, got = true[inputs[mask] != 0], got[inputs[mask] != 0]
        powers += (true**2).sum(), ((true - got) ** 2).sum()

    def seconds(session: Any) -> float:
        start = time.process_time()
        session.run(None, inputs)
        return time.process_time() - start

    before, after = np.median([[*map(seconds, sessions)] for _ in range(ROUNDS)], axis=0)
    return 10 * math.log10(powers[0] / powers[1]), before / after


def attempts(source: Path, data: Path, mask: str | None, alone: bool) -> Iterator[Attempt]:
    output = source.with_name("nnconv.onnx")
    command = [*NNCONV, "convert", source, "-o", output, "--precision", "int8", "--data", data]
    yield (ours := attempt("nnconv", output, [*command, *(["--mask", mask] if mask else [])]))
    for number, recipe in enumerate(() if alone else (*RECIPES, SEARCH)):
        python = peers.python_peer("nncf", "3.14", "nncf==3.5.0", "onnx", "onnxruntime")
        script, output = (
            Path(__file__).with_name("int8_peers.py"),
            source.with_stem(f"peer{number}"),
        )
        cap = math.ceil(CAP * ours.seconds) if recipe == SEARCH else 600
        yield attempt(recipe, output, [python, script, recipe, source, data, output, cap])


def measure(folder: Path, name: str, mask: str | None, alone: bool) -> Iterator[float]:
    """Prints a row for each tool, and gives nnconv's speed."""
    samples = folder / "samples" / name
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source", "model.onnx")  # ONNX Runtime's tools write beside it
        (folder / name).copy(source.parent)
        for tool, model, seconds, was_stopped in attempts(
            source, samples / "calibration", mask, alone
        ):
            result = "stopped at the cap" if was_stopped else "writes no model"
            if model.exists():
                try:
                    snr, speed = compare(source, model, samples / "test", mask)
                except Exception:  # the runtime's exceptions share no narrower base
                    result = "its model will not run"
                else:
                    size = sum(x.stat().st_size for x in model.parent.glob(f"{model.name}*"))
                    result = f"{snr:5.1f} dB {speed:5.2f}x {size / 1e6:5.0f} MB"
                    yield from [speed] if tool == "nnconv" else []
            print(f"{name:16}{tool:32}{seconds:5.0f} s  {result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--mask")
    given = parser.parse_args()
    speeds = [
        x for name in given.names for x in measure(given.folder, name, given.mask, given.alone)
    ]
    print(f"nnconv: {geometric_mean(speeds):.2f}x in geometric mean, at worst {min(speeds):.2f}x")
