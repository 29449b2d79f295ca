"""A file on its way to a frontend. Its text and JSON are decoded once, when first asked for."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyjson5

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.graph.operator import parse_dims, validation_error
from nnconv.converter.limits import MAX_NESTING

# "expected" is this like "expectedOutputs", and "dataType" less like "data".
_ALIKE = 0.68
_MOST_BYTES_PARSED_WHOLE, _CASES_PARSED_FIRST = 1 << 22, 1000


class Opening(NamedTuple):
    """Parsed JSON is ten times the size of its text, so a long list of cases is parsed in part."""

    json: Any
    """The content, without the later cases."""
    later_cases: Sequence[msgspec.Raw] = ()


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def stem(self) -> str:
        """The name of what is made from this file. A `model.json` goes by its folder's name."""
        if self.path.name == "model.json":
            return self.path.absolute().parent.resolve().name or self.path.stem
        return self.path.stem

    @cached_property
    def data(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}") from None

    @cached_property
    def text(self) -> str:
        try:
            return self.data.decode(json.detect_encoding(self.data))
        except UnicodeDecodeError as error:
            raise InputError(f"byte {error.start} is not text", "save it as UTF-8") from None

    @cached_property
    def json(self) -> Any:
        """The parsed content. Comments and trailing commas are allowed."""
        return self._decode(self.text)

    @cached_property
    def opening(self) -> Opening:
        """Its cases are the items of a list, which is the content or its "tests"."""
        if len(self.data) > _MOST_BYTES_PARSED_WHOLE:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, InputError):
                return self._first_cases()
        return Opening(self.json)

    def parse(self, part: msgspec.Raw) -> Any:
        return self._decode(str(part, "utf-8"))

    def _first_cases(self) -> Opening:
        if not self.data.isascii():
            self.data.decode()  # msgspec does not check the text that it passes over
        top: Any = msgspec.json.decode(self.data, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
        is_list = isinstance(top, list)
        cases = (
            top if is_list else msgspec.json.decode(top.pop("tests", b"[]"), type=list[msgspec.Raw])
        )
        if len(cases) <= _CASES_PARSED_FIRST:
            return Opening(self.json)
        first = [*map(self.parse, cases[:_CASES_PARSED_FIRST])]
        content = (
            first if is_list else {k: self.parse(x) for k, x in top.items()} | {"tests": first}
        )
        return Opening(content, cases[_CASES_PARSED_FIRST:])

    def _decode(self, text: str) -> Any:
        try:
            return pyjson5.decode(text, maxdepth=MAX_NESTING)
        except pyjson5.Json5NestingTooDeep:
            raise InputError(f"it is nested past the limit of {MAX_NESTING} levels") from None
        except pyjson5.Json5Exception as error:
            raise self._syntax_error(error.message or "unreadable") from None

    def _syntax_error(self, message: str) -> InputError:
        message = re.sub(r"U\+([0-9a-f]+)", lambda code: repr(chr(int(code[1], 16))), message)
        message = re.sub(r"\bb'([^']+)'", r"\1", message).replace("JSON5Value", "a value")
        cause, _, rest = message.partition(" near ")
        digits = rest.partition(",")[0]
        error = InputError(f"malformed JSON: {cause[0].lower()}{cause[1:]}{rest[len(digits) :]}")
        if cause.startswith("Unclosed"):
            error.cause, error.hint = error.cause.removesuffix(" starting"), "is it cut short?"
        if not digits.isdecimal():
            return error
        before = self.text[: max(int(digits) - 1, 0)]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        return error.at(f"line {line}, column {column}")


def checked[T](value: object, kind: type[T]) -> T:
    """Parsed JSON as `kind`, or an error that names the field that does not fit."""
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=parse_dims)
    except msgspec.ValidationError as error:
        raise validation_error(error) from None


def refuse_misspelt(given: Mapping[str, object], kind: type[msgspec.Struct]) -> None:
    """Other keys may be notes, but one that resembles an absent field would be lost unnoticed."""
    _refuse_misspelt(tuple(given), kind.__struct_encode_fields__)


@lru_cache
def _refuse_misspelt(keys: tuple[str, ...], fields: tuple[str, ...]) -> None:
    """Cached, because every case of a file has the same keys."""
    for key in keys:
        if key not in fields and (
            hint := did_you_mean(key, [name for name in fields if name not in keys], _ALIKE)
        ):
            raise InputError(f"unknown key {quoted(key)}", hint)


def require_version(found: object, *known: int) -> None:
    if found not in known:
        cause = f"it has version {found!r}, and this nnconv reads {' and '.join(map(str, known))}"
        raise InputError(cause, "upgrade nnconv")
