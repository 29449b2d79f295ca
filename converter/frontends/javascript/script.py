"""One script, started in an engine of its own with a browser's globals around it."""

import json
import re
import warnings
from importlib.resources import files
from typing import Any

from nnconv.converter.errors import InputError
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.javascript import modules
from nnconv.converter.frontends.javascript.context import WebNN
from nnconv.converter.frontends.javascript.engine import Engine, StoppedError
from nnconv.converter.frontends.javascript.folder import ROOT, Folder
from nnconv.converter.frontends.javascript.page import Page
from nnconv.converter.source import Reading

_PLACE = re.compile(r"(?:(?P<file>.+), )?line (?P<line>\d{1,9})")
_PAGE_GLOBAL = re.compile(r"ReferenceError: (document|require|process|XMLHttpRequest|Buffer) ")


class Script:
    def __init__(self, document: Document, reading: Reading, query: str = "?cpu") -> None:
        self.document = document
        self.engine = Engine()
        self.folder = Folder(self.engine, document.path, reading)
        self.url = self.folder.url
        self.page = Page(self.engine, document.path, self.folder, reading)
        self.webnn = WebNN(self.engine, reading.extensions.operators)
        self._outcomes: list[tuple[Any, list[str] | None]] = []
        self.engine.methods.update(
            finished=lambda value, thrown: self._outcomes.append((value, thrown)),
            graphCount=lambda: len(self.webnn.built),
            decodeText=lambda data: data.decode("utf-8-sig", "replace"),
            encodeText=lambda text: text.encode(errors="replace"),
        )
        self.add_runtime("bridge", "platform", "modules", "webnn")
        url, location = json.dumps(self.url), json.dumps(self.url + query)
        self.engine.run("nnconv:call", f"nnconv.main = {url}; location = new URL({location});")

    def add_runtime(self, *names: str) -> None:
        for name in names:
            code = files(__package__).joinpath(f"runtime/{name}.js").read_text("utf-8")
            self.engine.run(f"nnconv:{name}", code)

    def finish(self, code: str, name: str = "nnconv:call") -> Any:
        """Run code that ends in `nnconv.report`, and return its result."""
        self._outcomes.clear()
        self.engine.run(name, code)
        if not self._outcomes:
            raise InputError("the script waits for a promise that never settles")
        value, thrown = self._outcomes[0]
        if thrown is not None:
            raise self.failure(thrown)
        return value

    def failure(self, thrown: object) -> InputError:
        parts = thrown if isinstance(thrown, list) and thrown else [thrown]
        error = self.engine.failure(*(str(part)[:2000] for part in parts[:2]))
        # The engine does not say what was called.
        if error.cause.endswith("not a function") and error.places:
            error.hint = self._line_at(error.places[0])
        return error

    def _line_at(self, place: str) -> str | None:
        if not (match := _PLACE.fullmatch(place)):
            return None
        path = self.folder.find(match["file"], ROOT) if match["file"] else self.document.path
        lines = Document(path).text.split("\n") if path else []
        line = "".join(lines[int(match["line"]) - 1 :][:1]).strip()
        return f"nnconv has today's WebNN and no page, so look for another call in: {line[:200]}"

    def run_as_module(self) -> None:
        """Run the script. If that builds nothing, call the function or class that it exports."""
        self.add_runtime("exports")
        body = modules.as_function(self.document.text)
        try:
            self.finish(f"nnconv.runModule({json.dumps(self.url)}, {body})", self.url)
            if not self.webnn.built:
                self.finish("nnconv.callExport()")
            if thrown := self.finish("nnconv.report(async () => nnconv.takeLastError())"):
                raise self.failure(thrown)
        except StoppedError:
            raise
        except InputError as error:
            is_unfinished = not self.webnn.built or self.webnn.is_building() or self.folder.missed
            if is_unfinished or not error.cause.startswith(("ReferenceError", "TypeError")):
                error.hint = self._hint(error)
                raise
            # Once its graphs are built, a page's script goes on to things that only a page has.
            text = f"{self.document.path}: the script ended early, after build(): {error}"
            warnings.warn(text, stacklevel=1)
        if given := [f"{name} = {x}" for name, x in self.page.arguments.items() if x]:
            text = f"{self.document.path}: the model was built with {', '.join(given)}"
            warnings.warn(text, stacklevel=1)

    def _hint(self, error: InputError) -> str | None:
        if _PAGE_GLOBAL.match(error.cause):
            return "there is no page and no Node.js here: load weights with fetch()"
        lacking = [name for name, value in self.page.arguments.items() if value is None]
        missed = self.folder.missed
        if missed and not (lacking and missed.name.startswith("undefined")):
            return self.folder.hint_for(missed)
        if lacking:
            return (
                f"no script beside it gives a value for {', '.join(lacking)}: give a number with "
                "--shape NAME=N, or convert a script that calls the class"
            )
        return error.hint
