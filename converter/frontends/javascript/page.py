"""Finds what a page passes to a model's class, in the page's scripts, which are not run.

const weightUrl = origin() + "/lenet.bin";      the first argument of LeNet is
new LeNet(weightUrl, layout)                    origin() + "/lenet.bin"
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urljoin

from nnconv.converter.errors import InputError
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.javascript import modules
from nnconv.converter.frontends.javascript.engine import Engine
from nnconv.converter.frontends.javascript.folder import Folder
from nnconv.converter.source import Reading

_VARIABLE = re.compile(r"(?:this\.)?([A-Za-z_$][\w$]*)")
# Up to the semicolon, over lines that end or start with a plus.
_EXPRESSION = r"(?:\+\s*+|\s*\n\s*\+|[^;\n]){1,400}+"


class Page:
    def __init__(self, engine: Engine, script: Path, folder: Folder, reading: Reading) -> None:
        self.arguments: dict[str, str | None] = {}
        """What each parameter was given, as JSON. None if nothing was found."""
        self._script = script
        self._folder = folder
        self._reading = reading
        engine.methods.update(
            pageExpressions=self._expressions, noteArgument=self.arguments.__setitem__
        )

    @cached_property
    def _scripts(self) -> dict[str, str]:
        """The scripts beside the model that import it, directly or not, by their address."""
        texts = {}
        for path in filter(Path.is_file, sorted(self._script.parent.glob("*.*js"))):
            with suppress(InputError):
                texts[path.name] = Document(path).text
        imported = {name: {Path(x).name for x in modules.imports(t)} for name, t in texts.items()}
        names = [self._script.name]
        for name in names:
            names += [other for other in texts if name in imported[other] and other not in names]
        urls = {urljoin(self._folder.url, quote(name)): texts[name] for name in names[1:]}
        return {url: text for url, text in urls.items() if self._folder.find(url)}

    def _expressions(self, callee: str, index: int, parameter: str) -> list[dict[str, str]]:
        """Modules whose default export may be the argument, the likeliest first."""
        self._reading.shape_names[parameter] = None
        if given := self._reading.settings.shapes.get(parameter):
            self._reading.used_shapes.add(parameter)
            found = [(self._folder.url, "", json.dumps(given if given[1:] else given[0]))]
        else:
            found = [x for text in self._passed(callee, index) for x in self._resolved(*text)]
        return [
            {"url": url, "code": modules.as_function(f"{imports}\nexport default {expression}")}
            for url, imports, expression in found
        ]

    def _passed(self, callee: str, index: int) -> Iterator[tuple[str, str]]:
        """The text of an argument in each call, with the address of the caller."""
        call = rf"(?:\bnew\s+|\.){re.escape(callee)}\s*\(((?:[^()]|\([^()]*+\)){{0,400}}+)\)"
        for url, text in self._scripts.items():
            for listed in re.findall(call, text):
                arguments = re.split(r",(?![^(\[{]*[)\]}])", listed)
                yield from ((url, argument.strip()) for argument in arguments[index : index + 1])

    def _resolved(self, caller: str, argument: str) -> Iterator[tuple[str, str, str]]:
        """A variable stands for what it is declared as. With each come the imports it needs."""
        found = [(caller, argument)]
        if variable := _VARIABLE.fullmatch(argument):
            # A value that the page's user may change starts as `defaultFrames`, or the like.
            name = f"(?:{re.escape(variable[1])}|(?i:default_?{re.escape(variable[1])}))"
            declared = rf"\b(?:const|let|var)\s+{name}\s*=\s*({_EXPRESSION})"
            urls = dict.fromkeys([caller, *self._scripts])
            found += [(url, x) for url in urls for x in re.findall(declared, self._scripts[url])]
        for url, expression in found:
            yield url, modules.imports_for(expression, self._scripts[url]), expression
