"""Whole models in simulated float16, beside onnxconverter-common and ONNX Runtime's converter.

python -m benchmarks.float16 FOLDER [NAME...]

FOLDER holds NAME/model.onnx, and .npz files in samples/NAME/calibration and samples/NAME/test.
Figures are decibels on the test samples, without padding, against the source in float32.
"""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime

import nnconv
from benchmarks import peers
from benchmarks.processes import NNCONV, run
from nnconv.converter.graph.datatypes import Array
from nnconv.validators.accuracy.simulation import load_literally, load_rounded
from nnconv.validators.models.oracle import Run

MASK = "attention_mask"
ENOUGH_DB = 45
PEERS = {
    "onnxconverter-common": "onnxconverter_common.float16",
    "ONNX Runtime's converter": "onnxruntime.transformers.float16",
}
SCRIPT = """
import importlib, sys, onnx
convert = importlib.import_module(sys.argv[1]).convert_float_to_float16
onnx.save(convert(onnx.load(sys.argv[2]), keep_io_types=True), sys.argv[3])
"""


class Reference:
    """The source's outputs. It shares no code with nnconv's own metrics."""

    def __init__(self, source: Path, samples: Sequence[Mapping[str, Array]]) -> None:
        session = onnxruntime.InferenceSession(source)
        self._output, self._samples = session.get_outputs()[0].name, samples
        self._expected = [np.asarray(session.run([self._output], x)[0]) for x in samples]

    def snr(self, model: Run) -> float:
        signal = noise = np.float64(0)
        for inputs, expected in zip(self._samples, self._expected, strict=True):
            kept = inputs[MASK] != 0 if MASK in inputs else ...
            true = expected[kept].astype(np.float64)
            signal += (true**2).sum()
            noise += ((model(inputs)[self._output][kept] - true) ** 2).sum()
        with np.errstate(all="ignore"):
            return float(10 * np.log10(signal / noise))


def as_written(path: Path) -> ir.Model:
    """With the type of every value, which a simulation needs."""
    return ir.from_proto(nnconv.to_onnx(path, settings=nnconv.Settings(optimize=False)))


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))


def convert(source: Path, output: Path, *options: object) -> str:
    before = os.times()
    cost = run([*NNCONV, "convert", source, "-o", output, *options])
    after = os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    return f"{cost}, {cpu:.1f} s of CPU time\n{cost.output}"


def compare(folder: Path, name: str, scratch: Path) -> None:
    source, data = folder / name / "model.onnx", folder / "samples" / name
    samples = [dict(np.load(file)) for file in sorted((data / "test").glob("*.npz"))]
    shapes = [f"--shape={key}={','.join(map(str, x.shape))}" for key, x in samples[0].items()]
    with_data = ["--data", data / "calibration", *(["--mask", MASK] if MASK in samples[0] else [])]
    npu, half = scratch / "npu.onnx", scratch / "half.onnx"
    reference = Reference(source, samples)

    def report(what: str, model: ir.Model, *, everything: bool, more: str = "") -> float:
        snr = reference.snr(load_rounded(model, everything).run)
        print(f"{name}: {what}: {snr:.1f} dB{more}", flush=True)
        return snr

    report("as exported, every value rounded", as_written(source), everything=True)
    for what, options in (("--device npu", []), ("--device npu --data", with_data)):
        cost = convert(source, npu, "--device", "openvino:npu", *shapes, *options)
        more = f"; {reference.snr(load_literally(ir.load(npu)).run):.1f} dB in float32; {cost}"
        if report(what, ir.load(npu), everything=True, more=more) >= ENOUGH_DB:
            break

    cost = convert(source, half, "--precision", "float16", *with_data)
    more = f"; {size(half) / size(source):.3f} of the size; {cost}"
    report("--precision float16", ir.load(half), everything=False, more=more)

    compare_peers(source, reference, scratch / "peer.onnx")


def compare_peers(source: Path, reference: Reference, output: Path) -> None:
    for peer, module in PEERS.items():
        python = peers.onnxconverter_common() if "common" in peer else sys.executable
        run([python, "-c", SCRIPT, module, source, output])
        try:
            onnxruntime.InferenceSession(output)
            snr = reference.snr(load_rounded(as_written(output), everything=False).run)
            result = f"{snr:.1f} dB; {size(output) / size(source):.3f} of the size"
        except Exception as error:  # the runtime's exceptions share no narrower base
            result = f"it does not load: {str(error)[:300]}"
        print(f"{source.parent.name}: {peer}: {result}", flush=True)


def main(folder: Path, names: Sequence[str]) -> None:
    for name in names or sorted(x.name for x in (folder / "samples").iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            compare(folder, name, Path(scratch))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
