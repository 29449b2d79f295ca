"""An optimisation pass: `a + (-b)` becomes `a - b`, which is exact and one node fewer."""

from nnconv.plugins.api import Context, Node, Op, Pass, Value, rewrite

SUM_WITH_NEGATION = Op("Add", "a", Op("Neg", "b", used_once=True))


def subtract(context: Context, node: Node) -> Value | None:
    for found in SUM_WITH_NEGATION.matches(node.outputs[0]):
        return context.op.Sub(found["a"], found["b"])
    return None


def fold_negations(context: Context) -> int:
    return rewrite(context, {"Add": subtract})


PASSES = [Pass("fold negations", fold_negations, stage="patterns")]
