"""Finds the user's own onnxruntime-web and browser. Nothing is downloaded."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from nnconv.plugins.api import quoted
from nnconv.plugins.backend import MissingDeviceError

PACKAGE = "onnxruntime-web"
_INSTALL = f"npm install {PACKAGE}"

# In order of preference: the commands, then where macOS and Windows keep the program.
_BROWSERS = {
    "chrome": (
        ("google-chrome", "google-chrome-stable", "chrome-headless-shell"),
        "Google Chrome.app/Contents/MacOS/Google Chrome",
        "Google/Chrome/Application/chrome.exe",
    ),
    "chromium": (
        ("chromium", "chromium-browser", "chromium-headless-shell"),
        "Chromium.app/Contents/MacOS/Chromium",
        "Chromium/Application/chrome.exe",
    ),
    "edge": (
        ("microsoft-edge", "microsoft-edge-stable"),
        "Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
        "Microsoft/Edge/Application/msedge.exe",
    ),
    "firefox": (
        ("firefox", "firefox-esr"),
        "Firefox.app/Contents/MacOS/firefox",
        "Mozilla Firefox/firefox.exe",
    ),
}
_INSTALL_BROWSER = {
    "darwin": "brew install --cask google-chrome",
    "win32": "winget install Google.Chrome",
}.get(sys.platform, "sudo apt install chromium")


@dataclass(frozen=True)
class Library:
    version: str
    files: dict[str, Path]
    """Its scripts and WebAssembly modules, by name."""


def find_library(folder: str | None, script: str) -> Library:
    """The package in `folder`, or else the one that Node.js would find from the working folder."""
    if folder is None:
        here = Path.cwd()
        places = [parent / "node_modules" / PACKAGE for parent in (here, *here.parents)]
        absent = f"{PACKAGE} is in no node_modules of {here} or above it"
    else:
        given = Path(folder).expanduser().absolute()
        places = [given / "node_modules" / PACKAGE, given / PACKAGE, given]
        absent = f"{PACKAGE} is not in {given}"
    package = next((place for place in places if (place / "package.json").is_file()), None)
    if package is None:
        raise MissingDeviceError(absent, f"{_INSTALL}, or give --option library=FOLDER")
    dist = package / "dist"
    if not (dist / script).is_file():
        cause = f"{package} has no dist/{script}: it is not {PACKAGE} 1.19 or later"
        raise MissingDeviceError(cause, f"{_INSTALL}@latest")
    try:
        version = json.loads((package / "package.json").read_bytes())["version"]
    except ValueError, KeyError:
        raise MissingDeviceError(f"{package / 'package.json'} is damaged", _INSTALL) from None
    return Library(version, {x.name: x for x in (dist / script, *dist.glob("ort-wasm*"))})


def find_browser(wanted: str | None) -> Path:
    """`wanted` is one of the names above, a command or a path."""
    names = [wanted] if wanted else _BROWSERS
    for candidate in (place for name in names for place in _places(name)):
        if found := shutil.which(candidate):
            return Path(found).absolute()
    if wanted:
        cause = f"the browser {quoted(wanted)} was not found"
        raise MissingDeviceError(cause, f"give its path, or one of: {', '.join(_BROWSERS)}")
    raise MissingDeviceError(
        "no Chrome, Chromium, Edge or Firefox was found",
        f"{_INSTALL_BROWSER}, or give --option browser=PATH",
    )


def _places(name: str) -> list[str]:
    if name not in _BROWSERS:
        return [str(Path(name).expanduser()) if name.startswith("~") else name]
    commands, on_macos, on_windows = _BROWSERS[name]
    roots = map(os.environ.get, ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA"))
    return [*commands, f"/Applications/{on_macos}", *(f"{x}/{on_windows}" for x in roots if x)]
