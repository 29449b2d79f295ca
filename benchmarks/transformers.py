"""Published ONNX models, converted for ONNX Runtime's CPU provider, beside their own files.

python -m benchmarks.transformers FOLDER...

Each FOLDER holds one model's model.onnx and inputs.npz.
"""

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import nnconv
from benchmarks.cpu_time import fastest
from nnconv.plugins.devices import open_device
from nnconv.plugins.discovery import load_plugins

LARGEST_ERROR = 1e-4
"""Of an output's largest magnitude."""


def speed(folder: Path, scratch: Path) -> float:
    device = open_device("cpu", load_plugins().backends, threads=1)
    source, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    (converted,) = nnconv.convert(source, scratch / "model.onnx", device="cpu")
    sessions = [device.load(source), device.load(converted.path)]
    expected, got = (session.run(inputs) for session in sessions)
    for name, wanted in expected.items():
        np.testing.assert_allclose(got[name], wanted, 0, LARGEST_ERROR * np.abs(wanted).max())
    before, after = fastest([session.timed_call(inputs) for session in sessions])
    print(f"{folder.name:24}{before:10.1f}{after:10.1f}{before / after:7.2f}x", flush=True)
    return before / after


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(f"{'1 thread, ms':24}{'source':>10}{'converted':>10}{'speed':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        ratios = [speed(Path(folder), Path(scratch)) for folder in sys.argv[1:]]
    print(f"{'geometric mean':44}{geometric_mean(ratios):7.2f}x, at worst {min(ratios):.2f}x")
