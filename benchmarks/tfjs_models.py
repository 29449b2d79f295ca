"""TensorFlow.js models beside tf2onnx: what converting costs, and how fast the result runs.

python -m benchmarks.tfjs_models FOLDER [DEVICE...]

FOLDER holds one folder for each model, with its model.json and inputs.npz.
"""

import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import geometric_mean

from benchmarks import peers
from benchmarks.cpu_time import fastest
from benchmarks.processes import NNCONV, Cost, run


def convert_with_peer(model: Path, output: Path) -> Cost | None:
    command = [peers.tf2onnx(), "-m", "tf2onnx.convert", "--tfjs", model, "--output", output]
    cost = run(command, allowed=(0, 1))
    return cost if output.exists() else None


def compare_conversion(models: Mapping[str, Path], scratch: Path) -> None:
    print(f"{'conversion':24}{'nnconv':>18}{'tf2onnx':>18}{'speed':>8}{'memory':>8}")
    pairs = []
    for name, model in models.items():
        ours = run([*NNCONV, "convert", model, "-o", scratch / "alone.onnx"])
        theirs = convert_with_peer(model, scratch / f"{name}.peer.onnx")
        ratios = ""
        if theirs is not None:
            pairs.append((ours, theirs))
            ratios = (
                f"{theirs.seconds / ours.seconds:7.1f}x{ours.megabytes / theirs.megabytes:8.2f}"
            )
        print(f"{name:24}{ours!s:>18}{theirs or 'fails'!s:>18}{ratios}")
    speed = geometric_mean(theirs.seconds / ours.seconds for ours, theirs in pairs)
    memory = geometric_mean(ours.megabytes / theirs.megabytes for ours, theirs in pairs)
    print(f"{'geometric mean':60}{speed:7.1f}x{memory:8.2f}")

    together = run([*NNCONV, "convert", *models.values(), "-o", scratch / "together"])
    total = sum(theirs.seconds for _, theirs in pairs)
    print(
        f"all {len(models)} in one call: {together}; tf2onnx takes {total:.1f} s for the"
        f" {len(pairs)} that it converts: {total / together.seconds:.1f}x its speed"
    )


def compare_latency(models: Mapping[str, Path], scratch: Path, device_name: str) -> None:
    # Peak memory is inherited across a fork, so nothing large is imported while converting.
    import numpy as np
    import onnx

    import nnconv
    from nnconv.plugins.devices import open_device
    from nnconv.plugins.discovery import load_plugins

    device = open_device(device_name, load_plugins().backends, threads=1)

    def timed_call(converted: Path, model: Path) -> Callable[[], object]:
        """tf2onnx adds `:0` to names, and keeps the types that tfjs widens."""
        given, inputs = np.load(model.with_name("inputs.npz")), {}
        for x in onnx.load(converted).graph.input:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
            inputs[x.name] = given[x.name if x.name in given else x.name[:-2]].astype(dtype)
        call = device.load(converted).timed_call(inputs)
        call()
        return call

    print(f"\n{device.info.name + ', 1 thread, ms':28}{'nnconv':>8}{'tf2onnx':>10}{'speed':>8}")
    ratios = []
    for name, model in models.items():
        if not (peer := scratch / f"{name}.peer.onnx").exists():
            continue
        try:
            peer_call = timed_call(peer, model)
        except Exception:  # each runtime has exceptions of its own
            print(f"{name:28}tf2onnx's model does not run")
            continue
        (converted,) = nnconv.convert(model, scratch / f"{name}.onnx", device=device_name)
        ours, theirs = fastest([timed_call(converted.path, model), peer_call])
        ratios.append(theirs / ours)
        print(f"{name:28}{ours:8.2f}{theirs:10.2f}{ratios[-1]:7.2f}x")
    print(f"{'geometric mean':46}{geometric_mean(ratios):7.2f}x, at worst {min(ratios):.2f}x")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    found = {path.parent.name: path for path in sorted(Path(sys.argv[1]).glob("*/model.json"))}
    with tempfile.TemporaryDirectory() as folder:
        compare_conversion(found, Path(folder))
        for wanted in sys.argv[2:] or ["ort:cpu"]:
            compare_latency(found, Path(folder), wanted)
