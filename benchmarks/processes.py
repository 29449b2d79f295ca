"""Times whole processes, taking turns so that a drift in the machine's speed hits all alike."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

NNCONV = (sys.executable, "-m", "nnconv")
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """Peak resident memory."""
    output: str
    cpu_seconds: float
    """With its workers'. On a busy machine it is steadier than `seconds`."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.megabytes:.0f} MB"


def run(command: Sequence[object], allowed: Sequence[int] = (0,)) -> Cost:
    """Run a command once. An exit status that is not `allowed` is a CalledProcessError."""
    arguments = [*map(str, command)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            arguments, stdout=log, stderr=log, env=os.environ | _NO_TELEMETRY
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode not in allowed:
        print(output[-2000:], file=sys.stderr)
        raise subprocess.CalledProcessError(process.returncode, arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, usage.ru_maxrss * unit / 1e6, output, usage.ru_utime + usage.ru_stime)


def race(*commands: Sequence[object], rounds: int = 3, allowed: Sequence[int] = (0,)) -> list[Cost]:
    """Each command's fastest run."""
    turns = [[run(command, allowed) for command in commands] for _ in range(rounds)]
    return [min(runs, key=lambda cost: cost.seconds) for runs in zip(*turns, strict=True)]
