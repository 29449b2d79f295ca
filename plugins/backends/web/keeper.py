"""Runs a browser until standard input closes, then ends it and removes its profile.

    python keeper.py PROFILE COMMAND...

A process that is killed can clean nothing up, but its pipes do close. This one outlives it.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def keep(profile: Path, command: list[str]) -> None:
    browser = subprocess.Popen(
        command,
        cwd=profile,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=_die_with_parent if sys.platform == "linux" else None,
    )

    def end_with_input() -> None:
        os.read(0, 1)
        _kill_tree(browser.pid)

    threading.Thread(target=end_with_input, daemon=True).start()
    browser.wait()
    _kill_tree(browser.pid)
    # A dying process may still write a file, or on Windows hold one.
    for _ in range(20):
        shutil.rmtree(profile, ignore_errors=True)
        if not profile.exists():
            break
        time.sleep(0.1)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    keep(Path(sys.argv[1]), sys.argv[2:])
