"""Parses `.webnn` text into the JSON form."""

import re
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import lark

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.webnn_graph import model
from nnconv.converter.limits import MAX_NESTING
from nnconv.converter.source import Reading, Source

_KINDS = {"f": "float", "i": "int", "u": "uint"}
_WORDS = {"true": True, "false": False, "null": None}


def read(document: Document, reading: Reading) -> list[Source]:
    return [model.source_of(parse(document.text), document, reading)]


def parse(text: str) -> dict[str, Any]:
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[\[\]{}]", text))
    if max(accumulate(steps), default=0) > MAX_NESTING:
        raise InputError(f"it is nested past the limit of {MAX_NESTING} levels")
    try:
        content: Any = _parser().parse(text)
    except lark.UnexpectedInput as error:
        raise _syntax_error(error, text) from None
    return dict(content)


class _Option(NamedTuple):
    name: str
    value: object


@lark.v_args(inline=True)
class _ToJson(lark.Transformer[lark.Token, Any]):
    """One method for each rule and token of the grammar. The four blocks stay trees."""

    def start(self, name: str, version: str, *blocks: lark.Tree[Any]) -> dict[str, Any]:
        items: dict[str, list[Any]] = {"inputs": [], "consts": [], "nodes": [], "outputs": []}
        for block in blocks:
            items[block.data] += block.children
        return {
            "version": int(version[1:]),
            "inputs": _unique(items["inputs"]),
            "consts": _unique(items["consts"]),
            "nodes": items["nodes"],
            "outputs": {output: output for output in items["outputs"]},
        }

    def declaration(self, name: str, short_type: str, *rest: Any) -> object:
        has_init = bool(rest) and isinstance(rest[-1], dict)
        kind, bits = short_type[0], short_type[1:]
        return name, {
            "dataType": _KINDS[kind] + bits if kind in _KINDS and bits.isdecimal() else short_type,
            "shape": list(rest[:-1] if has_init else rest),
            "init": rest[-1] if has_init else {"kind": "weights", "ref": name},
        }

    def dynamic(self, name: str, max_size: int) -> str:
        return name

    def weights(self, key: str) -> object:
        return {"kind": "weights", "ref": key}

    def scalar(self, value: float) -> object:
        return {"kind": "scalar", "value": value}

    def bytes(self, listed: str) -> object:
        return {"kind": "inlineBytes", "bytes": list(map(int, re.findall(r"\d{1,9}", listed)))}

    def call(self, results: list[str], operator: str, *arguments: object) -> object:
        return {
            "id": results[0],
            "op": operator,
            "inputs": [x for x in arguments if not isinstance(x, _Option)],
            "options": dict(x for x in arguments if isinstance(x, _Option)),
            "outputs": results,
        }

    def alias(self, results: list[str], operand: str) -> object:
        return self.call(results, "identity", operand)

    def array(self, *items: object) -> object:
        return list(items)

    def word(self, name: str) -> object:
        return _WORDS.get(name, name)

    def option(self, name: str, value: object) -> object:
        return _Option(name, value)

    def mapping(self, *members: _Option) -> object:
        return dict(members)

    results = array
    member = option

    def NAME(self, token: str) -> str:
        return str(token)

    def STRING(self, token: str) -> str:
        return re.sub(r'\\(["\\])', r"\1", token[1:-1])

    def NUMBER(self, token: str) -> float:
        return int(token) if token.lstrip("-").isdecimal() else float(token)


def _unique(declarations: list[tuple[str, object]]) -> dict[str, object]:
    declared: dict[str, object] = {}
    for name, declaration in declarations:
        if declared.setdefault(name, declaration) is not declaration:
            raise InputError(f"{quoted(name)} is declared twice")
    return declared


@cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", rel_to=__file__, parser="lalr", transformer=_ToJson())


def _syntax_error(error: lark.UnexpectedInput, text: str) -> InputError:
    if isinstance(error, lark.UnexpectedToken):
        ended = error.token.type == "$END"
        found, wanted = "the end of the file" if ended else quoted(error.token[:40]), error.expected
    else:
        found, wanted = quoted(text[error.pos_in_stream or 0]), getattr(error, "allowed", set())
    words = {
        terminal.name: quoted(terminal.pattern.value)
        if terminal.pattern.type == "str"
        else f"a {terminal.name.lower()}"
        for terminal in _parser().terminals
    }
    expected = sorted(words.get(name, "the end of the file") for name in wanted)
    cause = f"malformed .webnn text: found {found}, expected {' or '.join(expected)}"
    return InputError(cause).at(f"line {error.line}, column {error.column}")
