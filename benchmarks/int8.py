"""`convert --precision int8` beside ONNX Runtime's recipes and NNCF's accuracy control.

python -m benchmarks.int8 FOLDER NAME... [--alone] [--mask INPUT]

FOLDER holds NAME/model.onnx, and .npz files in samples/NAME/calibration and samples/NAME/test.
Every time is processor time on one thread. The snr is on the test samples, by plain ONNX Runtime.
"""

import argparse
import math
import resource
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnxruntime as ort

from benchmarks import peers
from benchmarks.processes import NNCONV, run

RECIPES = ("quantize_dynamic", "quantize_dynamic, per channel", "quantize_static, per channel")
SEARCH = "NNCF, accuracy control"
CAP = 2.5
"""NNCF is stopped when it has had this many times nnconv's time."""
ROUNDS = 20


def processor_seconds(command: Sequence[object], allowed: Sequence[int] = (0,)) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run(command, allowed)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def load(path: Path) -> ort.InferenceSession:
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

    def seconds(session: ort.InferenceSession) -> float:
        start = time.process_time()
        session.run(None, inputs)
        return time.process_time() - start

    before, after = np.median([[*map(seconds, sessions)] for _ in range(ROUNDS)], axis=0)
    return 10 * math.log10(powers[0] / powers[1]), before / after


def attempts(
    source: Path, data: Path, scratch: Path, mask: str | None, alone: bool
) -> Iterator[tuple[str, Path, float, float]]:
    """Each tool, where its model is, its time, and the time that it was allowed."""
    output = scratch / "nnconv.onnx"
    command = [*NNCONV, "convert", source, "-o", output, "--precision", "int8", "--data", data]
    ours = processor_seconds([*command, *(["--mask", mask] if mask else [])], allowed=(0, 1))
    yield "nnconv", output, ours, math.inf
    for number, recipe in enumerate(() if alone else (*RECIPES, SEARCH)):
        python = peers.python_peer("nncf", "3.14", "nncf==3.5.0", "onnx", "onnxruntime")
        output, cap = scratch / f"{number}.onnx", math.ceil(CAP * ours) if recipe == SEARCH else 600
        command = [
            python,
            Path(__file__).with_name("int8_peers.py"),
            recipe,
            source,
            data,
            output,
            cap,
        ]
        yield recipe, output, processor_seconds(command, (0, 1, -signal.SIGKILL)), cap


def measure(folder: Path, name: str, mask: str | None, alone: bool) -> Iterator[float]:
    """Prints a row for each tool, and gives nnconv's speed."""
    samples = folder / "samples" / name
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source", "model.onnx")  # ONNX Runtime's tools write beside it
        (folder / name).copy(source.parent)
        for tool, model, seconds, cap in attempts(
            source, samples / "calibration", Path(scratch), mask, alone
        ):
            result = "stopped at the cap" if seconds > cap - 1 else "writes no model"
            if model.exists():
                try:
                    snr, speed = compare(source, model, samples / "test", mask)
                except Exception:  # the runtime's exceptions share no narrower base
                    result = "its model will not run"
                else:
                    result = f"{snr:5.1f} dB {speed:5.2f}x {model.stat().st_size / 1e6:5.0f} MB"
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
