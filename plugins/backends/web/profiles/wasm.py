"""onnxruntime-web's WebAssembly provider. All the limits and faults of `ort:cpu` apply too."""

from dataclasses import replace
from typing import Any

from nnconv.plugins.api import Pass
from nnconv.plugins.backend import Int8Scheme, PermutationSite, Profile, fit, workarounds_in
from nnconv.plugins.backends.ort.profiles import cpu
from nnconv.plugins.backends.web import workarounds
from nnconv.plugins.backends.web.forms.activations import vectorise_activations
from nnconv.plugins.backends.web.forms.choosing import choose_convolutions
from nnconv.plugins.backends.web.forms.dead_channels import remove_dead_channels
from nnconv.plugins.backends.web.forms.gathered_pixels import GATHER_PIXELS_FIRST

PROFILE = Profile(workarounds=workarounds_in(workarounds), seen_in=workarounds.fault.seen_in)
_NARROW = 6


def _fastest_permutation(**facts: Any) -> str:
    """As on x86, except that a strided copy beats transposing there and back more often."""
    site, on_x86 = PermutationSite(**facts), cpu.TARGET.forms["permutation"](**facts)
    if on_x86 != "planes":
        return on_x86
    if site.channels <= _NARROW * site.sources:
        return "channels" if site.run_length > 1 else "runs"
    return "interleave" if site.is_dealt else "planes"


TARGET = replace(
    cpu.TARGET,
    name="web:wasm",
    fitting=[fit(PROFILE), *cpu.TARGET.fitting],
    forms={"permutation": _fastest_permutation},
    fast_forms=[
        Pass("remove dead channels", remove_dead_channels, fewest_nodes=2),
        GATHER_PIXELS_FIRST,
        Pass("choose convolutions", choose_convolutions),
        Pass("vectorise activations", vectorise_activations),
    ],
    int8=Int8Scheme(largest_weight=64, dynamic=True),
)
