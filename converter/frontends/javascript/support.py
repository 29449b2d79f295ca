"""`opSupportLimits()`: what nnconv converts, whichever device it is for."""

from collections.abc import Mapping

import msgspec

from nnconv.converter.frontends.javascript.values import MAX_BYTES, MAX_RANK
from nnconv.converter.graph.datatypes import NIBBLES, NUMBERS, Types, data_type, type_name
from nnconv.converter.graph.operator import Operator

_RESULT_KEYS = {False: ("output",), True: ("outputs", "output0", "output1", "output2")}


def support_limits(operators: Mapping[str, Operator]) -> dict[str, object]:
    def limits(types: Types = (*NUMBERS, *NIBBLES), ranks: range | None = None) -> object:
        ranks = ranks or range(MAX_RANK + 1)
        rank_range = {"min": ranks[0], "max": min(ranks[-1], MAX_RANK)}
        return {"dataTypes": list(map(type_name, types)), "rankRange": rank_range}

    return {
        "preferredInputLayout": "nchw",
        "maxTensorByteLength": MAX_BYTES,
        **dict.fromkeys(("input", "constant", "output"), limits()),
        **{
            name: {
                **{p.name: limits(p.types, p.ranks) for p in operator.operands},
                **dict.fromkeys(_RESULT_KEYS[operator.multiple], limits(_result_types(operator))),
            }
            for name, operator in operators.items()
        },
    }


def _result_types(operator: Operator) -> Types:
    """Operators do not declare these. An index result has its own choice of types."""
    for field in msgspec.inspect.type_info(operator.options).fields:  # type: ignore[attr-defined]
        if field.encode_name == "outputDataType" and hasattr(field.type, "values"):
            return tuple(map(data_type, field.type.values))
    return (*NUMBERS, *NIBBLES)
