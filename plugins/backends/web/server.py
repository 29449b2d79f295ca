"""A loopback server on a random port, which serves a list of files behind a random token."""

import logging
import mmap
import secrets
import threading
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from urllib.parse import urljoin

from websockets import Headers, Request, Response
from websockets.sync.server import ServerConnection, serve

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}
_HEADERS = {
    # An isolated page gets threads and a finer clock.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
    "Content-Security-Policy": "default-src 'self' blob: 'unsafe-eval'",
    "Cache-Control": "no-store",
    "Connection": "close",
}
_SILENT = logging.Logger(__name__, logging.CRITICAL)  # a log would show the token


class Server:
    def __init__(self, files: Mapping[str, Path]) -> None:
        self.files = dict(files)
        """All that is served, by name. A request never becomes a path."""
        self.connections: SimpleQueue[ServerConnection] = SimpleQueue()
        """Each WebSocket that a page has opened."""
        self._token = secrets.token_urlsafe()
        self._redirects: dict[str, str] = {}
        self._closed = threading.Event()
        self._server = serve(
            self._hand_over,
            "127.0.0.1",
            0,
            process_request=self._respond,
            compression=None,
            open_timeout=None,
            close_timeout=None,  # which would also limit the time to send a file
            ping_interval=None,
            max_size=None,
            logger=_SILENT,
        )
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}/{self._token}/"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def single_use_url(self, name: str) -> str:
        """Leads to a file once. Any user can read a command line, so the token stays out of it."""
        path = f"/{secrets.token_urlsafe()}"
        self._redirects[path] = self.url + name
        return urljoin(self.url, path)

    def close(self) -> None:
        self._closed.set()
        self._server.shutdown()

    def _hand_over(self, connection: ServerConnection) -> None:
        self.connections.put(connection)
        self._closed.wait()  # returning would close it

    def _respond(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets the request become a WebSocket."""
        if target := self._redirects.pop(request.path, None):
            redirect = connection.respond(HTTPStatus.SEE_OTHER, "")
            redirect.headers["Location"] = target
            return redirect
        token, _, name = request.path.removeprefix("/").partition("/")
        is_ours = secrets.compare_digest(ascii(token), ascii(self._token))
        if is_ours and name == "socket":
            return None
        if not (is_ours and (path := self.files.get(name))):
            return connection.respond(HTTPStatus.NOT_FOUND, "")
        body = _mapped(path)
        content = {
            "Content-Type": _TYPES.get(path.suffix, "application/octet-stream"),
            "Content-Length": str(len(body)),
        }
        return Response(HTTPStatus.OK, "OK", Headers(_HEADERS | content), body)


def _mapped(path: Path) -> Any:
    """The response copies its body, so weights that were read would be held twice."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
