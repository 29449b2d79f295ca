"""Drives the sandbox: sends it code, answers its calls, and holds it to the limits."""

import base64
import json
import os
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, cast

from nnconv.converter.errors import InputError, NnconvError, quoted
from nnconv.converter.frontends.javascript import sandbox

MAX_SCRIPT_SECONDS = 15
"""Processor time for a script or one of its tests: in the engine, and again in its calls."""
MAX_SCRIPT_MEGABYTES = 1024
"""In the engine, and again for the tensors that the script has Python hold."""

_SECONDS, _MEGABYTES = "NNCONV_SCRIPT_SECONDS", "NNCONV_SCRIPT_MEGABYTES"
# What a call with arguments of the wrong kind raises. In a browser, each is a TypeError.
_BAD_ARGUMENTS = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class StoppedError(InputError):
    """The script broke a limit or left its folder. It cannot catch this, and does not go on."""


class InvalidStateError(InputError):
    """Becomes the DOMException of this name. Any other InputError becomes a TypeError."""


class Handle:
    """An object that stays in Python, while the script holds its number."""


class Engine:
    """A JavaScript realm whose `nnconv.call(name, ...)` runs `methods[name](...)`."""

    def __init__(self) -> None:
        self.methods: dict[str, Callable[..., object]] = {
            "upload": self._upload,
            "download": self._download,
        }
        self._seconds = _limit(_SECONDS, MAX_SCRIPT_SECONDS)
        self._megabytes = _limit(_MEGABYTES, MAX_SCRIPT_MEGABYTES)
        self._handles: list[Handle] = []
        self._uploads: dict[int, bytearray] = {}
        self._downloads: list[memoryview] = []
        self._deadline = 0.0
        self._bytes_held = 0
        self._decoder = json.JSONDecoder(object_hook=self._decode)
        self._encoder = json.JSONEncoder(default=self._encode)
        engine = find_spec("quickjs")
        if engine is None or engine.origin is None:
            hint = "pip install quickjs-ng; on Windows ARM64 it takes an x64 Python"
            raise NnconvError("reading JavaScript needs quickjs-ng", hint)
        site = Path(engine.origin).parents[1]
        limits = (str(self._seconds), str(self._megabytes << 20))
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", sandbox.__file__, str(site), *limits],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._requests = cast(IO[bytes], self._process.stdout)
        self._replies = cast(IO[bytes], self._process.stdin)
        self.close = weakref.finalize(self, _end, self._process)
        self._receive()

    def run(self, name: str, code: str) -> None:
        """Run code until nothing is pending. Each run has the whole of each limit."""
        self._deadline, self._bytes_held = time.thread_time() + self._seconds, 0
        try:
            self._send([name, code.replace("\0", "\\u0000")])
            while (line := self._receive()).startswith("["):
                self._send(self._answer(line))
                if time.thread_time() > self._deadline:
                    raise self._out_of_time()
        except BaseException:
            self.close()
            raise
        if thrown := json.loads(line)["thrown"]:
            raise self.failure(*thrown.rstrip().rsplit("\n", 1))

    def failure(self, message: str, place: str = "") -> InputError:
        """The error for an exception that the script did not catch."""
        # The engine throws null when it cannot even allocate the error.
        if message.strip() == "null" or message.strip().endswith("out of memory"):
            return self._out_of_memory()
        error = InputError(message.strip())
        return error.at(place) if place else error

    def hold(self, size: int) -> None:
        """Count bytes that Python is about to allocate for the script."""
        self._bytes_held += size
        self.check_fits(self._bytes_held)

    def check_fits(self, size: int) -> None:
        if size > self._megabytes << 20:
            raise self._out_of_memory()

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For a device's work, which is not the script's."""
        start = time.thread_time()
        try:
            yield
        finally:
            self._deadline += time.thread_time() - start

    def _answer(self, line: str) -> dict[str, object]:
        self._downloads = self._downloads if line.startswith('["download"') else []
        try:
            name, *arguments = self._decoder.decode(line)
            return {"value": self.methods[name](*arguments)}
        except StoppedError:
            raise
        except InvalidStateError as error:
            return {"error": "InvalidStateError", "message": str(error)}
        except InputError as error:
            return {"error": "TypeError", "message": str(error)}
        except _BAD_ARGUMENTS as error:
            return {"error": "TypeError", "message": f"an argument is of the wrong kind ({error})"}
        except MemoryError:
            raise self._out_of_memory() from None

    def _send(self, message: object) -> None:
        with suppress(OSError):  # If the process has ended, the next read says why.
            self._replies.write(self._encoder.encode(message).encode() + b"\n")
            self._replies.flush()

    def _receive(self) -> str:
        line = self._requests.readline()
        if line.endswith(b"\n"):
            return line.decode()
        if (status := self._process.wait()) == sandbox.OUT_OF_TIME:
            raise self._out_of_time()
        if status == sandbox.OUT_OF_MEMORY:
            raise self._out_of_memory()
        raise StoppedError(f"the JavaScript engine ended with status {status}")

    def _decode(self, item: dict[str, Any]) -> object:
        if "$handle" in item:
            return self._handles[item["$handle"]]
        return self._uploads.pop(item["$bytes"], bytearray()) if "$bytes" in item else item

    def _encode(self, item: object) -> object:
        if isinstance(item, Handle):
            self._handles.append(item)
            return len(self._handles) - 1
        self._downloads.append(data := memoryview(cast(bytes, item)))
        return {"$bytes": len(self._downloads) - 1, "length": len(data)}

    def _upload(self, number: int, text: str) -> None:
        data = self._uploads.setdefault(number, bytearray())
        data += base64.b64decode(text)
        self.check_fits(sum(map(len, self._uploads.values())))

    def _download(self, number: int, offset: int, size: int) -> str:
        return base64.b64encode(self._downloads[number][offset : offset + size]).decode()

    def _out_of_time(self) -> StoppedError:
        cause = f"the script was stopped at the time limit of {self._seconds} s"
        return StoppedError(cause, f"if it is not an endless loop, set {_SECONDS} higher")

    def _out_of_memory(self) -> StoppedError:
        cause = f"the script was stopped at the memory limit of {self._megabytes:,} MB"
        return StoppedError(cause, f"if it needs more, set {_MEGABYTES} higher")


def _limit(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text)):
        raise NnconvError(f"{variable} is {quoted(text)}, but must be a whole number from 1")
    return int(text)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:
        pass
