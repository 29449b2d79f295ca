"""The optimisation passes, in the order that they run. Each runs in time linear in the graph."""

from collections.abc import Callable

from nnconv.converter.passes.cleanup.common_subexpressions import merge_common_subexpressions
from nnconv.converter.passes.cleanup.constant_folding import fold_constants
from nnconv.converter.passes.cleanup.dead_code import remove_dead_code
from nnconv.converter.passes.cleanup.fills import shrink_fills
from nnconv.converter.passes.cleanup.no_ops import remove_no_ops
from nnconv.converter.passes.cleanup.reshapes import merge_reshapes
from nnconv.converter.passes.convolutions.padding import fold_padding
from nnconv.converter.passes.convolutions.scale_and_bias import fold_scale_and_bias
from nnconv.converter.passes.forms.average_pool import convolve_average_pools
from nnconv.converter.passes.forms.interleaved_input import read_interleaved_input
from nnconv.converter.passes.forms.narrow_convolutions import cut_narrow_convolutions
from nnconv.converter.passes.forms.prelu import expand_prelu
from nnconv.converter.passes.forms.staying_blocked import stay_blocked
from nnconv.converter.passes.forms.upsampling import simplify_upsampling
from nnconv.converter.passes.forms.widening import widen_channels
from nnconv.converter.passes.framework import Context, Pass
from nnconv.converter.passes.layout.regions import choose_layouts
from nnconv.converter.passes.layout.transposes import merge_transposes
from nnconv.converter.passes.patterns.clip import recognise_clip
from nnconv.converter.passes.patterns.gelu import recognise_gelu
from nnconv.converter.passes.patterns.hard_swish import recognise_hard_swish
from nnconv.converter.passes.patterns.layer_norm import recognise_layer_norm
from nnconv.converter.passes.patterns.prelu import recognise_prelu
from nnconv.converter.passes.permutations.recognition import recognise_permutations
from nnconv.converter.passes.permutations.routing import route_channels

# Before this, operators broadcast by rules of their own.
OLDEST_OPSET = 7


def _pass(name: str, rewrite: Callable[[Context], int], *, fewest_nodes: int = 2) -> Pass:
    """Most passes need a node and its neighbour, and most test cases are one node."""

    def run(context: Context) -> int:
        if context.op.opset < OLDEST_OPSET or len(context.graph) < fewest_nodes:
            return 0
        changes = rewrite(context)
        context.op.anchor = None
        return changes

    return Pass(name, run)


_DEAD_CODE = _pass("remove dead code", remove_dead_code, fewest_nodes=1)
_COMMON_SUBEXPRESSIONS = _pass("merge common subexpressions", merge_common_subexpressions)
_TRANSPOSES = _pass("merge transposes", merge_transposes)

OPTIMIZATIONS: tuple[Pass, ...] = (
    # Patterns count a value's users and look for constants, so the graph is cleaned first.
    _DEAD_CODE,
    _COMMON_SUBEXPRESSIONS,
    _pass("fold constants", fold_constants, fewest_nodes=1),
    _pass("shrink fills", shrink_fills, fewest_nodes=1),
    _pass("remove no-ops", remove_no_ops),
    _TRANSPOSES,
    # Patterns are read in the layout that they were written in.
    _pass("recognise PReLU", recognise_prelu),
    _pass("recognise clip", recognise_clip),
    _pass("recognise hard-swish", recognise_hard_swish),
    _pass("recognise GELU", recognise_gelu),
    _pass("recognise layer norm", recognise_layer_norm),
    _pass("recognise permutations", recognise_permutations, fewest_nodes=1),
    _pass("choose layouts", choose_layouts),
    _TRANSPOSES,
    _pass("merge reshapes", merge_reshapes),
    _COMMON_SUBEXPRESSIONS,
    # With the transposes gone, convolutions meet their neighbours.
    _pass("fold padding", fold_padding),
    _pass("fold scale and bias", fold_scale_and_bias),
    # These write what the target runs fastest, which the passes above would undo.
    _pass("route channels", route_channels, fewest_nodes=1),
    _pass("simplify upsampling", simplify_upsampling, fewest_nodes=1),
    _pass("widen channels", widen_channels),
    _pass("convolve average pools", convolve_average_pools, fewest_nodes=1),
    _pass("stay in the blocked layout", stay_blocked, fewest_nodes=1),
    _pass("cut narrow convolutions", cut_narrow_convolutions, fewest_nodes=1),
    _pass("read interleaved input", read_interleaved_input),
    _pass("expand PReLU", expand_prelu, fewest_nodes=1),
    _DEAD_CODE,
)
