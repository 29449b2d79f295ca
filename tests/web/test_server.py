from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from nnconv.plugins.backends.web.server import Server


@pytest.fixture
def server(tmp_path):
    for name in ("listed.wasm", "unlisted.wasm"):
        (tmp_path / name).write_text(name)
    with closing(Server({"listed.wasm": tmp_path / "listed.wasm"})) as started:
        yield started


def get(server, path):
    url = urlsplit(server.url)
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request("GET", path.format(token=url.path.strip("/")))
        response = connection.getresponse()
        return response.status, response.headers["Content-Type"], response.read()


def test_a_listed_file_is_served_on_loopback(server):
    assert urlsplit(server.url).hostname == "127.0.0.1"
    assert get(server, "/{token}/listed.wasm") == (200, "application/wasm", b"listed.wasm")


def test_the_url_for_a_command_line_works_once(server):
    path = urlsplit(server.single_use_url("listed.wasm")).path
    assert urlsplit(server.url).path.strip("/") not in path
    assert [get(server, path)[0] for _ in range(2)] == [303, 404]


@pytest.mark.parametrize(
    "path",
    [
        "/listed.wasm",
        "//listed.wasm",
        "/{token}x/listed.wasm",
        "/wrong/socket",
        "/{token}/",
        "/{token}/unlisted.wasm",
        "/{token}/listed.wasm/../unlisted.wasm",
    ],
)
def test_nothing_else_is(server, path):
    assert get(server, path)[::2] == (404, b"")
