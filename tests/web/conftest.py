from contextlib import closing

import pytest

from nnconv.plugins.backend import MissingDeviceError
from nnconv.plugins.backends.web.driver import Wasm
from nnconv.plugins.backends.web.installed import find_browser, find_library
from nnconv.plugins.devices import open_device
from tests.conftest import ROOT


@pytest.fixture(scope="session")
def library():
    """The folder of the package that .ci/run installs, or else of one in a node_modules."""
    pinned = ROOT / ".cache" / "web"
    try:
        find_browser(None)
        found = find_library(str(pinned) if pinned.exists() else None, Wasm.script)
    except MissingDeviceError as error:
        pytest.skip(error.cause)
    return found.files[Wasm.script].parents[1]


@pytest.fixture(scope="session")
def open_web(plugins, library):
    def opened(name):
        options = {"library": str(library)}
        try:
            return closing(open_device(name, plugins.backends, threads=1, options=options))
        except MissingDeviceError as error:
            if name == "web:wasm":
                raise
            pytest.skip(error.cause)

    return opened


@pytest.fixture(scope="session")
def wasm(open_web):
    with open_web("web:wasm") as device:
        yield device
