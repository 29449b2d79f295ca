"""The only files that a script can reach: those in its folder, and its package's code and data."""

import json
import re
import stat
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.javascript import modules
from nnconv.converter.frontends.javascript.engine import Engine, StoppedError
from nnconv.converter.source import Reading

ROOT = "file:///folder/"
"""The address of the package, or else of the script's folder. It is the same on every machine."""

_POLYFILL = re.compile(r"webnn-polyfill(\.min)?(\.js)?$")
_PACKAGE_FILE = "package.json"
_CODE = (".js", ".mjs")
_WEIGHTS = (".bin", ".npy", ".npz", ".safetensors", ".weights")


class Folder:
    def __init__(self, engine: Engine, script: Path, reading: Reading) -> None:
        self._engine = engine
        self._script = script
        self._reading = reading
        self._home = script.parent.resolve()
        self._root = root_of(script)
        inside = (self._home / script.name).relative_to(self._root).as_posix()
        self.url = ROOT + quote(inside, errors="replace")
        """The script's address. It is also its page's, to which `fetch` is relative."""
        self.missed: Path | None = None
        """The last file that the script fetched and that is not there."""
        engine.methods.update(
            {"parseUrl": _parse_url, "fetch": self._fetch, "module": self._module}
        )

    def find(self, address: str, base: str | None = None) -> Path | None:
        """The file at an address, if there is one. An address elsewhere stops the script."""
        path = self._locate(address, base or self.url)
        is_own = path.is_relative_to(self._home)
        owner = self._script if is_own else self._root / _PACKAGE_FILE
        name = path.relative_to(self._home if is_own else self._root).as_posix()
        try:
            found = self._reading.file_beside(owner, name)
        except InputError as error:
            if "missing" in error.cause.rpartition('"')[2]:
                return None
            raise StoppedError(f"the script was stopped: {error.cause}", error.hint) from None
        if not (is_own or self._is_shared(found.resolve())):
            hint = "elsewhere in its package it reads only modules, weights and JSON beside weights"
            raise _stopped(address, "is outside its folder", hint)
        return found

    def hint_for(self, missing: Path) -> str:
        hint = f"nnconv downloads nothing: put what it fetches in {missing.parent}"
        if (self._root / ".gitmodules").is_file():
            return f"{hint}, which `git submodule update --init` may do"
        return hint

    def _locate(self, address: str, base: str) -> Path:
        url = urlsplit(urljoin(base, address.replace("\\", "/")))
        if url.scheme != "file":
            hint = "scripts have no network: copy the file to the script's folder"
            raise _stopped(address, "is not a file beside it", hint)
        name = unquote(url.path.removeprefix(urlsplit(ROOT).path))
        if not f"file://{url.netloc}{url.path}".startswith(ROOT) or Path(name).anchor:
            hint = f"copy the file there, or put a {_PACKAGE_FILE} in a folder that holds both"
            raise _stopped(address, "is outside its folder", hint)
        return self._root / name

    def _is_shared(self, real: Path) -> bool:
        """Whether a file of the package belongs to a model. Other JSON may hold credentials."""
        if any(part.startswith(".") for part in real.parts[len(self._root.parts) :]):
            return False
        if real.suffix.lower() == ".json" and real.parent != self._root:
            return any(other.suffix.lower() in _WEIGHTS for other in real.parent.iterdir())
        return real.suffix.lower() in (*_CODE, *_WEIGHTS)

    def _fetch(self, address: str) -> bytes | None:
        if (path := self.find(address)) is None:
            self.missed = self._locate(address, self.url)
            return None
        self._engine.check_fits(path.stat().st_size)
        return Document(path).data

    def _module(self, specifier: str, base: str) -> dict[str, str]:
        if _POLYFILL.search(specifier):
            return {"url": specifier, "name": specifier, "code": modules.as_function("")}
        if not re.match(r"\.{0,2}/|\w+://", specifier):
            hint = "only files can be imported; load weights with fetch()"
            raise StoppedError(f"the script imports the package {quoted(specifier)}", hint)
        if (path := self.find(specifier, base)) is None:
            raise StoppedError(f"the module {quoted(specifier)} is missing from the folder")
        text, is_json = Document(path).text, path.suffix.lower() == ".json"
        text = f"export default JSON.parse({json.dumps(text)})" if is_json else text
        url = urljoin(base, specifier)
        return {"url": url, "name": url.removeprefix(ROOT), "code": modules.as_function(text)}


def root_of(script: Path) -> Path:
    """The nearest folder above the script's with a package.json, or else the script's own.

    The search stays within a checkout or an installed package, and below a home folder or /tmp.
    """
    folder = script.parent.resolve()
    for below, above in pairwise((folder, *folder.parents)):
        is_top = (below / ".git").exists() or above.name == "node_modules"
        is_public = above.stat().st_mode & stat.S_ISVTX
        if is_top or is_public or Path.home().resolve().is_relative_to(above):
            break
        if (above / _PACKAGE_FILE).is_file():
            return above
    return folder


def _stopped(address: str, cause: str, hint: str) -> StoppedError:
    return StoppedError(f"the script was stopped: {quoted(address[:200])} {cause}", hint)


def _parse_url(address: str, base: str) -> dict[str, str]:
    url = urlsplit(urljoin(base, address))
    if not url.scheme:
        raise InputError(f"{quoted(address)} is not a URL")
    return {
        "href": url.geturl(),
        "protocol": f"{url.scheme}:",
        "hostname": url.hostname or "",
        "origin": f"{url.scheme}://{url.netloc}",
        "pathname": url.path,
        "search": url.query and f"?{url.query}",
    }
