"""Decides how far each output may be from its expected value."""

from collections.abc import Collection, Iterable, Sequence

from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, FLOATS
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Node
from nnconv.converter.graph.tolerance import EXACT, Tolerance
from nnconv.validators.models.precision import PRECISIONS
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.results import Rule

DEEPEST_SUMMED = 8
"""With more inexact operators than this, errors cancel and a sum of ULP budgets means nothing."""
MODEL_RULE = Tolerance("MODEL", 0)
"""As a fixture's tolerance, it asks for the rule for whole models, whatever the graph's size."""
FLOAT16_MODEL_TOLERANCE = PRECISIONS[FLOAT16].tolerance
_FLOAT16_EPSILON = 2.0**-10


def tolerances_for(
    model: SourceModel,
    outputs: Collection[str],
    given: Tolerance | None = None,
    *,
    seeded: bool = False,
    in_float16: bool = False,
) -> tuple[dict[str, Tolerance], Rule]:
    """The tolerance for each output, and the rule that they come from.

    `given` is the fixture's own. `seeded` says that the inputs are noise, whose sums cancel even
    in one operator. `in_float16` asks for the tolerances as they would be for a float16 model.
    """
    if given is not None and given.metric != "MODEL":
        return dict.fromkeys(outputs, _at_float16(given) if in_float16 else given), "fixture"
    least = [given or MODEL_RULE, *([FLOAT16_MODEL_TOLERANCE] if in_float16 else [])]
    precisions = model.output_precisions
    tolerances = {name: _widest([precisions[name].tolerance, *least]) for name in outputs}
    if (graph := model.graph) is None or graph.contract != "webnn":
        return tolerances, "magnitude"
    nodes = graph.live_nodes()
    total = _summed(nodes, in_float16)
    if total is not None and not given and (total == EXACT or not seeded):
        return dict.fromkeys(outputs, total), "operators"
    # An integer has no magnitude to go by. It gets the budget of the operator that makes it.
    makers = {x: node for node in nodes for x in node.outputs if x.dtype not in FLOATS}
    for name in tolerances:
        if maker := makers.get(graph.outputs[name]):
            tolerances[name] = _budget(maker, in_float16) or EXACT
    return tolerances, "magnitude"


def _widest(tolerances: Sequence[Tolerance]) -> Tolerance:
    return Tolerance("MODEL", max(x.value for x in tolerances), max(x.relative for x in tolerances))


def _at_float16(tolerance: Tolerance) -> Tolerance:
    """A number of ULP carries over. A relative part is no finer than float16 can resolve."""
    if tolerance.metric == "ULP":
        return tolerance
    scaled = tolerance.metric == "SCALED"
    floor = FLOAT16_MODEL_TOLERANCE.relative if scaled else _FLOAT16_EPSILON
    return Tolerance(tolerance.metric, tolerance.value, max(tolerance.relative, floor))


def _summed(nodes: Iterable[Node], in_float16: bool) -> Tolerance | None:
    """None if the budgets cannot be added: one is unknown, they are too many, or of two metrics."""
    inexact: list[Tolerance] = []
    for node in nodes:
        budget = _budget(node, in_float16)
        if budget is None:
            return None
        if budget.value or budget.relative:
            inexact.append(budget)
        if len(inexact) > DEEPEST_SUMMED:
            return None
    return _sum(inexact)


def _sum(budgets: Sequence[Tolerance]) -> Tolerance | None:
    if not budgets:
        return EXACT
    if any(budget.metric != budgets[0].metric for budget in budgets):
        return None
    value, relative = sum(x.value for x in budgets), sum(x.relative for x in budgets)
    return Tolerance(budgets[0].metric, value, relative)


def _budget(node: Node, in_float16: bool) -> Tolerance | None:
    budget = node.operator.budget
    if callable(budget):
        descs = [x and (_halved(x.desc) if in_float16 else x.desc) for x in node.inputs]
        try:
            budget = budget(node.options, *descs)
        except InputError:  # it depends on a size that is not known
            return None
    if isinstance(budget, int | float):
        return Tolerance("ULP", budget)
    return budget if isinstance(budget, Tolerance) else None


def _halved(desc: Desc) -> Desc:
    return desc.with_dtype(FLOAT16) if desc.dtype == FLOAT32 else desc
