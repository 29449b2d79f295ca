"""The interface that every operator implements, built in or not."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import msgspec

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.graph.datatypes import FLOATS, Types, type_name
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dims, substitute
from nnconv.converter.graph.tolerance import Tolerance

if TYPE_CHECKING:
    from onnx_ir import Value

type Unsigned = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]
"""WebIDL's `unsigned long`."""

type Budget = int | Tolerance | Callable[..., int | Tolerance]
"""A number of ULP, a tolerance, or a function from `(options, *descs)` to either."""


class Options(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """An operator's arguments other than its operands. Files spell the fields in camelCase."""

    def pinned(self, sizes: Mapping[str, int]) -> Self:
        """These options, with named dimensions replaced by their sizes."""
        changes = {
            name: Dims(substitute(dim, sizes) for dim in value)
            for name in self.__struct_fields__
            if isinstance(value := getattr(self, name), Dims)
        }
        return msgspec.structs.replace(self, **changes)


class Parameter(NamedTuple):
    """One operand of an operator's signature."""

    name: str
    optional: bool
    variadic: bool
    types: Types
    ranks: range | None


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator's signature, checks, shape rule, lowering and reference, in one place.

        infer(options, *descs)          checks the operands and describes the result
        lower(op, options, *values)     emits ONNX
        evaluate(options, *arrays)      computes the result with NumPy, floats as float64

    The parameters of `infer` name the operands. One that defaults to None is optional and is
    written among the options, like conv2d's bias; `*inputs` takes a list. An operator with
    several results returns a list or tuple from all three functions, and says `multiple=True`.
    """

    name: str
    options: type[Options]
    infer: Callable[..., Desc | Sequence[Desc]]
    lower: Callable[..., Value | Sequence[Value]]
    evaluate: Callable[..., Any]
    _: KW_ONLY
    types: Types | Mapping[str, Types] = FLOATS
    """The data types that every operand may have, or each operand by its camelCase name."""
    ranks: Mapping[str, int | range] = field(default_factory=dict)
    """The ranks that operands may have. One that is not named may have any."""
    budget: Budget | None = None
    """The error that one application may add. Without it, the whole-model rule applies."""
    multiple: bool = False
    positional: tuple[str, ...] | None = None
    """The options that follow the operands in a call. By default, those with no default."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other spellings of options, each with the one that it stands for."""
    replaces: bool = False
    """Must be set to take the place of another operator of the same name."""

    @cached_property
    def operands(self) -> tuple[Parameter, ...]:
        declared = list(inspect.signature(self.infer).parameters.values())[1:]
        return tuple(map(self._parameter, declared))

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """The names of the options that a call passes by position."""
        if self.positional is not None:
            return self.positional
        names = self.options.__struct_encode_fields__
        return names[: len(names) - len(self.options.__struct_defaults__)]

    def _parameter(self, declared: inspect.Parameter) -> Parameter:
        name = re.sub(r"_(.?)", lambda match: match[1].upper(), declared.name)
        ranks = self.ranks.get(name)
        return Parameter(
            name,
            optional=declared.default is None,
            variadic=declared.kind is declared.VAR_POSITIONAL,
            types=self.types[name] if isinstance(self.types, Mapping) else self.types,
            ranks=range(ranks, ranks + 1) if isinstance(ranks, int) else ranks,
        )

    def parse_options(self, given: Mapping[str, object]) -> Options:
        """Check options that are spelt as in a file."""
        if self.aliases:
            given = {self.aliases.get(name, name): value for name, value in given.items()}
        try:
            return msgspec.convert(given, self.options, strict=False, dec_hook=parse_dims)
        except msgspec.ValidationError as error:
            raise self._explain(given, error) from None

    def _explain(self, given: Mapping[str, object], error: Exception) -> InputError:
        known = [*self.options.__struct_encode_fields__]
        for name in given:
            if name not in known:
                known += [*(p.name for p in self.operands if p.optional), "label"]
                hint = did_you_mean(name, known) or f"{self.name} takes: {', '.join(known)}"
                return InputError(f"unknown option {quoted(name)}", hint)
        if missing := [name for name in self.arguments if name not in given]:
            return InputError(f"the argument {quoted(missing[0])} is missing")
        return validation_error(error)

    def describe(self, options: Options, descs: Sequence[Desc | None]) -> Sequence[Desc]:
        """Check a use of this operator, and describe its results."""
        parameters = self.operands
        if parameters and parameters[-1].variadic:
            parameters += parameters[-1:] * (len(descs) - len(parameters))
        if len(descs) != len(parameters):
            raise InputError(f"got {len(descs)} operands, expected {len(parameters)}")
        for parameter, desc in zip(parameters, descs, strict=True):
            _check_operand(parameter, desc)
        results = self.infer(options, *descs)
        return (results,) if isinstance(results, Desc) else results


def _check_operand(parameter: Parameter, desc: Desc | None) -> None:
    name, optional, _, types, ranks = parameter
    if desc is None:
        if not optional:
            raise InputError(f"the operand {quoted(name)} is missing")
    elif desc.dtype not in types:
        allowed = ", ".join(map(type_name, types))
        raise InputError(f"{name} is {type_name(desc.dtype)}, but must be one of: {allowed}")
    elif ranks is not None and desc.rank not in ranks:
        bound = ranks[0] if len(ranks) == 1 else f"{ranks[0]} to {ranks[-1]}"
        raise InputError(f"{name} is {desc}, but its rank must be {bound}")


def parse_dims(kind: type, value: object) -> Dims:
    """The msgspec hook for fields of type `Dims`."""
    if kind is not Dims:
        raise NotImplementedError(f"options of type {kind.__name__} are not supported")
    return Dims.parse(value)


def validation_error(error: Exception) -> InputError:
    """A msgspec complaint, in the order of our messages: the place, then the cause."""
    cause, _, path = str(error).partition(" - at `$")
    result = InputError(cause[0].lower() + cause[1:])
    return result.at(path.strip(".`")) if path else result
