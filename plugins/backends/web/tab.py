"""A page in a browser of its own, whose JavaScript functions can be called from here."""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from queue import Empty
from typing import Any

from websockets import ConnectionClosed
from websockets.sync.server import ServerConnection

from nnconv.plugins.backends.web.browser import Browser, Gpu
from nnconv.plugins.backends.web.server import Server

_PAGE = Path(__file__).with_name("page")
_START_SECONDS = 60


class PageError(RuntimeError):
    """What a function in the page threw."""


class BrowserError(RuntimeError):
    """The browser did not start, or it or its tab crashed."""


class Tab:
    """Arguments and results are JSON, in which `bytes` stand for a Uint8Array."""

    def __init__(self, program: Path, files: Mapping[str, Path], *, gpu: Gpu = None) -> None:
        with contextlib.ExitStack() as stack:
            self._server = Server({**{x.name: x for x in _PAGE.iterdir()}, **files})
            stack.callback(self._server.close)
            browser = Browser(program, self._server.single_use_url("index.html"), gpu=gpu)
            stack.callback(browser.close)
            self._socket = self._wait_for_page(browser, program)
            self._resources = stack.pop_all()
        self.is_open = True

    def close(self) -> None:
        self.is_open = False
        self._resources.close()

    def _wait_for_page(self, browser: Browser, program: Path) -> ServerConnection:
        deadline = time.monotonic() + _START_SECONDS
        while not browser.has_ended() and time.monotonic() < deadline:
            with contextlib.suppress(Empty):
                return self._server.connections.get(timeout=0.1)
        how = "ended" if browser.has_ended() else f"took {_START_SECONDS} s"
        said = browser.last_output()
        raise BrowserError(f"{program} {how} without opening the page{said and ': '}{said}")

    def call(self, module: str, function: str, /, **arguments: object) -> Any:
        """Call a function that one of the served modules exports."""
        try:
            self._socket.send(_encode([module, function, arguments]))
            reply = _decode(self._socket.recv(decode=False))
        except ConnectionClosed:
            self.close()
            raise BrowserError("the browser or its tab crashed") from None
        except BaseException:  # such as Ctrl-C: the next call would get this one's reply
            self.close()
            raise
        if "error" in reply:
            raise PageError(reply["error"])
        return reply.get("result")

    @contextlib.contextmanager
    def serving(self, files: Mapping[str, Path]) -> Iterator[None]:
        """Serve more files for a while."""
        self._server.files.update(files)
        try:
            yield
        finally:
            for name in files:
                del self._server.files[name]


def _encode(value: object) -> bytes:
    """The length of the JSON, the JSON, then the bytes that it points to."""
    buffers: list[bytes] = []
    end = 0

    def set_aside(data: bytes) -> object:
        nonlocal end
        buffers.append(data)
        end += len(data)
        return {"$bytes": [end - len(data), end]}

    text = json.dumps(value, default=set_aside).encode()
    return b"".join([len(text).to_bytes(4), text, *buffers])


def _decode(message: bytes) -> Any:
    start = 4 + int.from_bytes(message[:4])
    data = memoryview(message)[start:]
    return json.loads(
        message[4:start],
        object_hook=lambda x: bytes(data[slice(*x["$bytes"])]) if "$bytes" in x else x,
    )
