"""onnxruntime-web's WebGPU provider. All the limits and faults of `ort:webgpu` apply too."""

from dataclasses import replace

import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.backend import Profile, decompositions, fit
from nnconv.plugins.backends.ort.profiles import webgpu
from nnconv.plugins.backends.web.forms.gathered_pixels import GATHER_PIXELS_FIRST
from nnconv.plugins.backends.web.workarounds import fault, pool_apart_from_pad


@fault("Clip Upsample", api.FLOATS, "there is no kernel before opset 11")
def in_a_newer_opset(context: api.Context, node: ir.Node) -> list[ir.Value] | None:
    """To write any node in so old a model upgrades it."""
    return api.again(context.op, node, *node.inputs) if context.op.opset < 11 else None


@fault("BatchNormalization", api.FLOATS, "a vector raises an error")
def normalize_a_vector(context: api.Context, node: ir.Node) -> ir.Value | None:
    is_vector = api.rank(node.inputs[0]) == 1
    return decompositions.batch_normalization(context, node) if is_vector else None


PROFILE = Profile(
    workarounds=[in_a_newer_opset, normalize_a_vector, pool_apart_from_pad], seen_in=fault.seen_in
)

TARGET = replace(
    webgpu.TARGET,
    name="web:webgpu",
    fitting=[fit(PROFILE), *webgpu.TARGET.fitting],
    fast_forms=[GATHER_PIXELS_FIRST, *webgpu.TARGET.fast_forms],
)
