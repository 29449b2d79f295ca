"""The fastest form of each construct on the CPU provider, and the passes that write them."""

from collections.abc import Callable, Mapping

from nnconv.plugins.api import Pass
from nnconv.plugins.backends.ort.forms import permutations
from nnconv.plugins.backends.ort.forms.average_pool import convolve_average_pools
from nnconv.plugins.backends.ort.forms.dense_layers import convolve_dense_layers
from nnconv.plugins.backends.ort.forms.interleaved_input import read_interleaved_input
from nnconv.plugins.backends.ort.forms.nan_guards import guard_after_product
from nnconv.plugins.backends.ort.forms.narrow_convolutions import cut_narrow_convolutions
from nnconv.plugins.backends.ort.forms.nchwc_operators import keep_nchwc
from nnconv.plugins.backends.ort.forms.prelu import expand_prelu
from nnconv.plugins.backends.ort.forms.pruning import drop_dead_channels
from nnconv.plugins.backends.ort.forms.residual_norms import sum_before_norms
from nnconv.plugins.backends.ort.forms.widening import widen_channels


def _always(form: str) -> Callable[..., str]:
    return lambda **facts: form


_IN_NCHWC = (
    "channel_gate",
    "channel_prelu",
    "channel_scale",
    "channels",
    "global_mean",
    "lone_activation",
    "residual",
    "upsampling",
)

ORT_CPU: Mapping[str, Callable[..., str]] = {
    **dict.fromkeys(_IN_NCHWC, _always("blocked")),
    "average_pool": _always("convolution"),
    "dead_channels": _always("dropped"),
    "dense_layers": _always("convolution"),
    "image_input": _always("interleaved"),
    "nan_guard": _always("after"),
    "narrow_convolution": _always("cut"),
    "prelu": _always("pieces"),
    "residual_norm": _always("apart"),
    "permutation": permutations.fastest_permutation,
}
"""Measured on x86-64, where convolutions work in a blocked layout, NCHWc."""

ORT_FAST_FORMS = [
    Pass("drop dead channels", drop_dead_channels, fewest_nodes=2),
    Pass("widen channels", widen_channels, fewest_nodes=2),
    Pass("convolve average pools", convolve_average_pools),
    Pass("keep the NCHWc layout", keep_nchwc),
    Pass("cut narrow convolutions", cut_narrow_convolutions),
    Pass("read interleaved input", read_interleaved_input, fewest_nodes=2),
    Pass("expand PReLU", expand_prelu),
    Pass("convolve dense layers", convolve_dense_layers),
    Pass("guard after products", guard_after_product, fewest_nodes=2),
    Pass("keep sums apart from norms", sum_before_norms, fewest_nodes=2),
]
