"""Starts a child process that shares a pipe with this one, on Linux, macOS and Windows.

The child is a new interpreter that never imports the caller's `__main__`. Where it is safe, it
is a fork instead, which saves importing everything again.
"""

import ctypes
import faulthandler
import os
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, Protocol

type Pipe = Any
"""An end of `multiprocessing.Pipe`, whose class depends on the platform."""
type Main = Callable[[Pipe], None]

_PR_SET_PDEATHSIG = 1
_M_MXFAST = 1


class Process(Protocol):
    def kill(self) -> None: ...
    def wait(self) -> int: ...


def can_fork() -> bool:
    """Only a process with one thread can be copied, and only Linux's libraries put up with it."""
    if sys.platform == "linux" and threading.active_count() == 1:
        # NumPy's BLAS stops its threads for a fork. A test fork shows whether any others remain.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if not (pid := os.fork()):
                os._exit(0)
        os.waitpid(pid, 0)
        return len([*Path("/proc/self/task").glob("*")]) == 1
    return False


def spawn(main: Main, pipe: Pipe, output: int) -> Process:
    """Run a module-level function in a new interpreter that writes to the descriptor `output`."""
    handle, kind = pipe.fileno(), type(pipe).__name__
    inheritance: dict[str, Any]
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        handles = {"handle_list": [handle]}
        inheritance = {"startupinfo": subprocess.STARTUPINFO(lpAttributeList=handles)}
    else:
        inheritance = {"pass_fds": [handle]}
    program = (
        f"import sys; sys.path[:] = {[*map(str, sys.path)]!a}\n"
        "from nnconv.deferral import import_onnxscript; import_onnxscript()\n"
        f"from multiprocessing.connection import {kind}\n"
        f"from {__name__} import run_child\n"
        f"from {main.__module__} import {main.__name__}\n"
        f"run_child({main.__name__}, {kind}({handle}))"
    )
    command = [sys.executable, "-c", program]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **inheritance
    )


class Fork:
    """`spawn`, by copying this process."""

    def __init__(self, main: Main, pipe: Pipe, output: int, parents_end: Pipe) -> None:
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
            stream.flush()
        self._status: int | None = None
        self._pid = os.fork()
        if not self._pid:
            parents_end.close()
            os.dup2(output, 1)
            os.dup2(output, 2)
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
            run_child(main, pipe)

    def kill(self) -> None:
        if self._status is None:
            os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status


def run_child(main: Main, pipe: Pipe) -> NoReturn:
    """A child's main function. It never returns into the code that it was forked from."""
    try:
        # Ctrl-C reaches every process on the terminal. The parent decides what it means.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        faulthandler.disable()  # the parent reports a crash
        if sys.platform == "linux":
            _adjust_linux_child()
        main(pipe)
    except EOFError, ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _adjust_linux_child() -> None:
    libc = ctypes.CDLL(None)
    # A child that hangs would not notice its parent's death.
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if hasattr(libc, "mallopt"):
        # Graph compilers free small objects by the thousand. OpenVINO's spends a fifth of its
        # time in glibc merging those again, unless they are never set aside in "fast bins".
        libc.mallopt(_M_MXFAST, 0)


def peak_memory() -> int:
    """The most bytes that this process has held. Windows does not tell Python, and gives 0."""
    if sys.platform == "win32":
        return 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def describe_exit(status: int) -> str:
    """How a process ended, in words."""
    if status < 0:
        names = {known.value: known.name for known in signal.Signals}
        return f"was killed by {names.get(-status, 'a signal')} ({signal.strsignal(-status)})"
    # Windows reports a fault as a large status, which is documented in hexadecimal.
    return f"ended with status {status:#x}" if status > 255 else f"ended with status {status}"
