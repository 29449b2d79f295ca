"""The loop that `nnconv validate --against` replaces: ONNX Runtime and NumPy, and nothing else.

python benchmarks/plain_loop.py TESTED.onnx ORIGINAL.onnx SAMPLES MASK
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort


def main(tested: str, original: str, samples: str, mask: str) -> None:
    sessions = [
        ort.InferenceSession(x, providers=["CPUExecutionProvider"]) for x in (tested, original)
    ]
    signal = noise = largest = 0.0
    cosine = 1.0
    for path in sorted(Path(samples).glob("*.npz")):
        inputs = dict(np.load(path))
        kept = inputs[mask] != 0
        got, true = (x.run(None, inputs)[0][kept].astype(np.float64) for x in sessions)
        signal, noise = signal + (true**2).sum(), noise + ((got - true) ** 2).sum()
        cosine = min(cosine, (got * true).sum() / np.sqrt((got**2).sum() * (true**2).sum()))
        largest = max(largest, np.abs(got - true).max())
    print(json.dumps({"snr": 10 * np.log10(signal / noise), "cosine": cosine, "max_abs": largest}))


if __name__ == "__main__":
    main(*sys.argv[1:])
