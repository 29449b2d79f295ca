"""Gives the times of a runtime's kernels to the operators of the source."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from nnconv.plugins.backend import KernelTime
from nnconv.validators.measurements import Layer, LayerTime
from nnconv.validators.models.origins import absorbed
from nnconv.validators.models.tracing import Trace


def layer_times(
    kernels: Sequence[KernelTime], trace: Trace, origins: Mapping[str, int]
) -> list[LayerTime]:
    """In the source's order, then the kernels that the runtime added, by their kind."""
    named = [{origins[x] for x in kernel.names if x in origins} for kernel in kernels]
    vanished = absorbed(trace, set[int]().union(*named), fused=True)
    runs: dict[Layer | str, list[KernelTime]] = defaultdict(list)
    members: dict[Layer | str, set[Layer]] = defaultdict(set)
    for kernel, steps in zip(kernels, named, strict=True):
        own = [trace.steps[i].layer for i in sorted(steps)]
        layers = [*own, *(layer for i in sorted(steps) for layer in vanished[i])]
        lead = next((x for x in layers if x.is_product), layers[0] if layers else kernel.kind)
        runs[lead].append(kernel)
        members[lead].update(layers)
    times = [
        LayerTime(
            lead if isinstance(lead, Layer) else None,
            tuple(dict.fromkeys(x.kind for x in each)),
            round(1000 * sum(x.seconds for x in each), 6),
            tuple(sorted(members[lead] - runs.keys(), key=lambda x: x.index)),
        )
        for lead, each in runs.items()
    ]
    return sorted(times, key=lambda x: (x.layer is None, x.layer.index if x.layer else 0))
