"""Writes each convolution in its cheapest form. `--tune` also tries those that come close."""

import onnx_ir as ir

from nnconv.plugins.api import Context, for_each
from nnconv.plugins.backends.web.forms.columns import by_columns
from nnconv.plugins.backends.web.forms.convolution import NODE, Convolution
from nnconv.plugins.backends.web.forms.products import by_product
from nnconv.plugins.backends.web.forms.rows import by_rows
from nnconv.plugins.backends.web.forms.winograd import by_winograd

_FORMS = {"product": by_product, "rows": by_rows, "columns": by_columns, "winograd": by_winograd}
_FIRST_OPSET = 11
_LEAST_COST = 20 * NODE
_LEAST_SAVING = 0.04
_CLOSE = 1.15


@for_each("Conv", first_opset=_FIRST_OPSET, changes="rounding")
def choose_convolutions(context: Context, node: ir.Node) -> ir.Value | None:
    conv = Convolution.of(node)
    if conv is None or conv.cost < _LEAST_COST:
        return None
    forms = {name: form for name, by in _FORMS.items() if (form := by(conv, context))}
    costs = {"native": conv.cost * (1 - _LEAST_SAVING)} | {x: forms[x].cost for x in forms}
    limit = max(min(costs.values()) * _CLOSE, costs["native"])
    offered = sorted((name for name in costs if costs[name] <= limit), key=costs.__getitem__)
    if len(offered) == 1:
        return None
    name = context.choose(
        "convolution",
        offered,
        filter=(conv.outputs, conv.inputs, *conv.window),
        groups=conv.groups,
        strides=conv.strides,
        size=conv.size if conv.is_sized else None,
    )
    return forms[name].emit(context.op) if name in forms else None
