"""The built-in optimisation passes, in the order that they run. Each takes linear time."""

from functools import cache, partial
from pkgutil import resolve_name

from nnconv.converter.passes.framework import Pass, Stage


def _pass(stage: Stage, name: str, function: str, fewest_nodes: int = 2) -> Pass:
    """The function is imported when it first runs. Most need a node and its neighbour."""
    load = cache(partial(resolve_name, f"{__package__}.{function}"))
    return Pass(name, lambda context: load()(context), stage, fewest_nodes)


_DEAD_CODE = "remove dead code", "cleanup.dead_code:remove_dead_code"
_CSE = (
    "merge common subexpressions",
    "cleanup.common_subexpressions:merge_common_subexpressions",
)
_TRANSPOSES = "merge transposes", "layout.transposes:merge_transposes"

PASSES = (
    # Patterns count a value's users and look for constants, so the graph is cleaned first.
    _pass("cleanup", *_DEAD_CODE, 1),
    _pass("cleanup", *_CSE),
    _pass("cleanup", "fold constants", "cleanup.constant_folding:fold_constants", 1),
    _pass("cleanup", "shrink fills", "cleanup.fills:shrink_fills", 1),
    _pass("cleanup", "remove no-ops", "cleanup.no_ops:remove_no_ops"),
    _pass("cleanup", *_TRANSPOSES),
    # Patterns are read in the layout that they were written in.
    _pass("patterns", "recognise PReLU", "patterns.prelu:recognise_prelu"),
    _pass("patterns", "recognise clip", "patterns.clip:recognise_clip"),
    _pass("patterns", "recognise hard-swish", "patterns.hard_swish:recognise_hard_swish"),
    _pass("patterns", "recognise GELU", "patterns.gelu:recognise_gelu"),
    _pass("patterns", "recognise layer norm", "patterns.layer_norm:recognise_layer_norm"),
    _pass(
        "patterns", "recognise permutations", "permutations.recognition:recognise_permutations", 1
    ),
    _pass("layout", "choose layouts", "layout.regions:choose_layouts"),
    _pass("layout", *_TRANSPOSES),
    _pass("layout", "merge reshapes", "cleanup.reshapes:merge_reshapes"),
    _pass("layout", "select rows early", "layout.rows:select_rows_early"),
    _pass("layout", *_CSE),
    # With the transposes gone, convolutions meet their neighbours.
    _pass("fusion", "fold padding", "convolutions.padding:fold_padding"),
    _pass("fusion", "fold scale and bias", "convolutions.scale_and_bias:fold_scale_and_bias"),
    # These write what the target runs fastest, which the passes above would undo.
    _pass("forms", "route channels", "permutations.routing:route_channels", 1),
    _pass("forms", "simplify upsampling", "convolutions.upsampling:simplify_upsampling", 1),
    _pass("finish", *_DEAD_CODE, 1),
)

REPAIR = _pass("finish", "repair for float16", "precision.repairs:repair", 1)
"""Follows them for a device that computes in float16, even without optimisation."""

REFUSE_OVERFLOWS = _pass("finish", "find overflows", "precision.overflows:refuse_overflows", 1)
"""Follows that when a model is to be written. `validate` shows what an overflow does instead."""
