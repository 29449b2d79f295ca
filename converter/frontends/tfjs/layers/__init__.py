"""The converter of each Keras layer: `convert(b, layer, *inputs)` returns its outputs."""

from importlib import import_module

_FAMILIES = (
    "activations",
    "attention",
    "convolution",
    "core",
    "merging",
    "normalization",
    "recurrent",
    "reshaping",
)

LAYERS = {
    name: convert
    for family in _FAMILIES
    for name, convert in import_module(f"{__name__}.{family}").LAYERS.items()
}
