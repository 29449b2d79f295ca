"""Validates the regression fixtures on an emulated processor that has AVX2, but no AVX-512 or VNNI.

    python -m scripts.check_avx2 [FOLDER]

The runtimes choose other kernels there, with faults of their own. FOLDER adds the ONNX cases in it.
It needs qemu-x86_64, from Debian's qemu-user. The values are real, and the times mean nothing.
"""

import shlex
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path

import nnconv
from tests.differential.test_regressions import FILES, PAST_32_BITS

PROCESSOR = "Haswell"
DEVICES = ["ort:cpu", "openvino:cpu"]
# Under qemu 7.2 these crash or go wrong, though they are right on a real processor that is held
# to AVX2. For one thing, qemu faults on the unread part of a masked load.
MISEMULATED = {
    ("hardSigmoid gates", "openvino:cpu"),
    ("gru with one hidden unit, then sub", "openvino:cpu"),
}


def emulate_workers(folder: Path) -> None:
    """Workers are started from sys.executable, unless they are forks, which a thread rules out."""
    python = folder / "python"
    command = shlex.join(["qemu-x86_64", "-cpu", PROCESSOR, sys.executable])
    python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    python.chmod(0o755)
    sys.executable = str(python)
    threading.Thread(target=threading.Event().wait, daemon=True).start()


def main(folders: list[Path]) -> int:
    cases = [model.parent for folder in folders for model in sorted(folder.glob("*/model.onnx"))]
    with tempfile.TemporaryDirectory() as scratch:
        emulate_workers(Path(scratch))
        results = nnconv.validate([*FILES, *cases], devices=DEVICES, jobs=1, runs=0).results
    if not any(PROCESSOR in x.hardware for x in results):
        sys.exit(f"OpenVINO did not see a {PROCESSOR} processor, so nothing was emulated")
    judged = [x for x in results if (x.case, x.device) not in {*MISEMULATED, PAST_32_BITS}]
    wrong = [x for x in judged if x.status != "pass"]
    for x in wrong:
        print(f"{x.status}: {x.case} [{x.device}]: {x.message}")
    counts = Counter(x.status for x in judged)
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print(f"on an emulated {PROCESSOR}: {tally}, {len(results) - len(judged)} not judged")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
