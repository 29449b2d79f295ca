"""The converter of each Keras layer: `convert(b, layer, *inputs)` returns its outputs."""

from nnconv.converter.frontends.tfjs.layers import (
    activations,
    attention,
    convolution,
    core,
    merging,
    normalization,
    recurrent,
    reshaping,
)

LAYERS = {
    name: convert
    for family in (
        activations,
        attention,
        convolution,
        core,
        merging,
        normalization,
        recurrent,
        reshaping,
    )
    for name, convert in family.LAYERS.items()
}
