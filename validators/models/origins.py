"""Leads from the nodes of a converted model back to the operators of its source."""

from collections.abc import Callable, Collection, Sequence

import onnx_ir as ir

from nnconv.converter.emit.emitter import origin_of
from nnconv.converter.source import Model
from nnconv.validators.measurements import Layer
from nnconv.validators.models.tracing import Step, Trace


def convert_with_origins(
    source: Model, steps: Sequence[Step], convert: Callable[[Model], ir.Model]
) -> tuple[ir.Model, dict[str, int]]:
    """The converted model, and the step that each name of a node or a result comes from."""
    if isinstance(source, ir.Model):
        # A new node is named after the old one's name up to its last slash.
        for node in source.graph:
            node.name = f"{node.name}/"
        places = {step.layer.name: i for i, step in enumerate(steps)}
    else:
        places = {f"{step.layer.index}_{step.layer.operator}": i for i, step in enumerate(steps)}
    converted, origins = convert(source), {}
    for node in converted.graph:
        origin = origin_of(node)
        node.name = (node.name or "").removesuffix("/")
        if (step := places.get(origin, places.get(origin.partition(":")[0]))) is not None:
            origins[node.name] = step
            for x in node.outputs:
                origins.setdefault(x.name or "", step)
    return converted, origins


def absorbed(trace: Trace, kept: Collection[int], *, fused: bool) -> dict[int, tuple[Layer, ...]]:
    """For each kept step, the steps that vanished into it: those that lead only to it.

    If they were `fused`, a step that alone reads a kept one's result goes to that, as an
    activation goes to its convolution.
    """
    steps, hosts = trace.steps, {i: i for i in kept}
    makers = {name: i for i, step in enumerate(steps) for name in step.outputs}
    vanished = [i for i in trace.data_steps if i not in hosts]
    for i in vanished if fused else ():
        private = [makers[x] for x in steps[i].inputs if x in makers and trace.readers[x] == {i}]
        found = [hosts[maker] for maker in private if maker in hosts]
        if found and not ((layer := steps[i].layer).is_product or layer.operator.lower() == "pad"):
            hosts[i] = max(found)
    for i in reversed(vanished):
        found = [hosts[j] for x in steps[i].outputs for j in trace.readers[x] if j in hosts]
        if found:
            hosts.setdefault(i, min(found))
    groups: dict[int, tuple[Layer, ...]] = dict.fromkeys(kept, ())
    for i in vanished:
        if i in hosts:
            groups[hosts[i]] += (steps[i].layer,)
    return groups
