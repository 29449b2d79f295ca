"""Rewrites an ES module as an async function, since the engine's binding cannot load modules.

    import {a as b} from "./x.js"   ->   a request for "./x.js", with the names [["a", "b"]]
    export const c = 1              ->   const c = 1    and a getter, {c: () => c}

The function first hands its getters and requests to runtime/modules.js, and waits for its turn.
Lines keep their numbers. Imported names are getters in a `with` scope around the module, so they
follow later assignments, as real imports do.
"""

import json
import re
from collections.abc import Iterator

_NAME = r"[\w$]++"
_COMMENT = r"(?>//[^\n]*+|/\*.*?(?:\*/|\Z))"
_STRING = r""" "(?:[^"\\\n]++|\\.)*+"? | '(?:[^'\\\n]++|\\.)*+'? """
# A slash after an operator starts a regular expression, whose quotes open no string.
_REGEXP = r"""(?: (?<=[=(,:!&|?\[]) | (?<=return) ) [ ]?
    / (?![/*]) (?: [^/\\\[\n] | \\. | \[ (?:[^\]\\\n]|\\.){0,200}+ \] ){1,400}+ /"""
_COMMENT_OR_STRING = f"{_COMMENT} | {_STRING} | {_REGEXP}"


def _template(depth: int) -> str:
    """A template literal, with others in its `${...}` down to this depth."""
    inner = f"| {_template(depth - 1)}" if depth else ""
    code = rf"\$\{{ (?: [^`{{}}]++ | \{{ [^`{{}}]*+ \}} {inner} )*+"
    return rf"` (?: [^`\\$]++ | \\. | {code} | \$ )*+ `?"


_TEMPLATE = _template(3)
_STRICT = rf"""(?s)(?:\s|{_COMMENT})*+["']use strict["']"""
_SPECIFIER = r""" "[^"\n]*+" | '[^'\n]*+' """
_ATTRIBUTES = r"(?: \s* (?:with|assert) \s* \{ [^{}]*+ \} )?"
_TOKEN = re.compile(
    rf"""{_COMMENT_OR_STRING} | (?P<template> {_TEMPLATE} )
    | (?<![\w$.]) import \b \s*+ (?:
        (?P<meta> \. \s* meta )
        | (?P<dynamic> \( )
        | (?: (?P<clause> [\w$*{{] (?: [\w$*{{}},\s] | {_COMMENT} ){{0,4000}}? ) \b from \s*+ )?
          (?P<source> {_SPECIFIER} ) {_ATTRIBUTES} )
    | (?<![\w$.]) export \b \s*+ (?:
        (?P<listed> \{{ (?: [\w$,\s] | {_COMMENT} )*+ \}} | \* (?: \s* as \s+ {_NAME} )? )
          (?: \s* from \s* (?P<origin> {_SPECIFIER} ) {_ATTRIBUTES} )?
        | (?= (?P<variables> const | let | var ) \b )
        | (?P<default> default \b \s*+ )?
          (?= (?: (?: async \s+ )? function \b [\s*]*+ | class \s++ (?! extends \b ) )
              (?P<declared> {_NAME} ) )
        | (?P<value> default \b ) )""",
    re.DOTALL | re.VERBOSE,
)
_DECLARATION_TOKEN = re.compile(
    rf"""{_COMMENT_OR_STRING} | {_TEMPLATE}
    | (?P<open> [(\[{{] ) | (?P<close> [)\]}}] ) | (?P<end> ; | (?<![\w$.]) export \b )
    | (?: , | \b (?: const | let | var ) \b ) \s*+
      (?= (?P<target> (?!\d) {_NAME} | [\[{{] [\w$,:.\s]*+ [\]}}] ) )""",
    re.DOTALL | re.VERBOSE,
)


def as_function(text: str) -> str:
    """An expression for `(__module) => promise`."""
    exports: dict[str, str] = {}
    requests: list[dict[str, object]] = []
    statements = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal statements
        if match["template"]:
            return match[0].replace("import.meta.", "__module.meta.")
        if match["meta"] or match["dynamic"]:
            return "__module.meta" if match["meta"] else "__module.importLater("
        if match.lastgroup is None:
            return match[0]
        statements += 1
        if specifier := match["source"] or match["origin"]:
            forwards = bool(match["origin"])
            names = _exported(match) if forwards else _imported(match)
            requests.append({"specifier": specifier[1:-1], "names": names, "forwards": forwards})
        code = ";" if specifier else _export(match, exports)
        return code + "\n" * match[0].count("\n")

    body = _TOKEN.sub(replace, re.sub(r"\A#!", "//", text))
    getters = ", ".join(f"{json.dumps(name)}: () => {local}" for name, local in exports.items())
    strict = '"use strict";' if statements or re.match(_STRICT, text) else ""
    opening = f"{strict} await __module.declare({{{getters}}}, {json.dumps(requests)});"
    function = f"async () => {{{opening} {body}\n}}"
    scope = "with (__module.imported)" if statements else ""
    return f"(__module) => {{ {scope} return ({function})(); }}"


def imports(text: str) -> list[str]:
    """The specifiers that a module imports from, other than dynamically."""
    found = (match["source"] or match["origin"] for match in _TOKEN.finditer(text))
    return [specifier[1:-1] for specifier in found if specifier]


def imports_for(expression: str, text: str) -> str:
    """The import statements of a module that give names to an expression in it."""
    used = set(re.findall(_NAME, expression))
    statements = (match for match in _TOKEN.finditer(text) if match["source"])
    return ";".join(x[0] for x in statements if any(local in used for _, local in _imported(x)))


def _pairs(listed: str) -> list[tuple[str, str]]:
    """`a, b as c` gives (a, a) and (b, c)."""
    items = (item.split() for item in listed.strip("{} \t\r\n").split(","))
    return [(words[0], words[-1]) for words in items if words]


def _imported(match: re.Match[str]) -> list[tuple[str, str]]:
    outer, _, listed = re.sub(f"(?s){_COMMENT}", " ", match["clause"] or "").partition("{")
    whole = _pairs(outer.replace("*", "* "))
    return [(name if name == "*" else "default", local) for name, local in whole] + _pairs(listed)


def _exported(match: re.Match[str]) -> list[tuple[str, str]]:
    return _pairs(re.sub(f"(?s){_COMMENT}", " ", match["listed"]).replace("*", "* "))


def _export(match: re.Match[str], exports: dict[str, str]) -> str:
    if match["value"]:
        exports["default"] = "__module.value"
        return "__module.value ="
    if match["variables"]:
        exports.update((name, name) for name in _variables(match.string, match.end()))
        return ""
    if match["declared"]:
        exports["default" if match["default"] else match["declared"]] = match["declared"]
        return ""
    exports.update((name, local) for local, name in _exported(match))
    return ""


def _variables(text: str, start: int) -> Iterator[str]:
    """The names in `const a = 1, {b, c: d} = e`. With no semicolon, later ones come too."""
    depth = 0
    for token in _DECLARATION_TOKEN.finditer(text, start):
        depth += bool(token["open"]) - bool(token["close"])
        if depth < 0 or (token["end"] and not depth) or token["end"] == "export":
            return
        if token["target"] and not depth:
            yield from re.findall(rf"({_NAME})(?!\s*:)", token["target"])
