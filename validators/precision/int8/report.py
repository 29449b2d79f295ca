"""What `convert` says about an int8 model, or about why there is none."""

import math
from collections.abc import Iterator

import onnx_ir as ir

from nnconv.converter.emit.saving import weight_bytes
from nnconv.converter.errors import CheckFailed, quoted
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.quantization.layers import Layer
from nnconv.converter.quantization.ranking import int8_share
from nnconv.validators.precision.int8.search import Found, Search
from nnconv.validators.precision.int8.sensitivity import RUINED

_MOST_BLAMED = 5
_NOTICEABLE_SPEEDUP = 1.05


def summary(search: Search, found: Found, floats: ir.Model, speedup: float | None) -> Iterator[str]:
    layers, plan, device = search.assembler.layers, found.plan, search.request.target.name
    smoothed = sum(form == "smoothed" for form in plan.values())
    dynamic = sum(search.assembler.is_dynamic(layer) for layer in plan)
    kinds = {"static": len(plan) - dynamic, "dynamic": dynamic, "smoothed": smoothed}
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
    sizes = f"{_size(found.conversion.model)} of weights, from {_size(floats)}"
    yield f"{len(plan)} of {len(layers)} layers are in int8 ({counts}): {sizes}"
    left = [f"  {_name(layer)}" for layer in layers if layer not in plan]
    yield from ["left in float:", *left] if left else ()
    yield f"checked {_where(search)}:"
    yield from (f"  {line}" for line in search.request.figures(found.meter))
    if speedup is None:
        yield f"it has not been run or timed on {device}"
    elif speedup < _NOTICEABLE_SPEEDUP:
        yield f"it is no faster than float32 here: {speedup:.2f}x the speed, on one thread"
    else:
        yield f"it is {speedup:.2f}x as fast as float32 here, on one thread"


def refusal(search: Search, found: Found) -> CheckFailed:
    lines = [f"no int8 model meets the rules, checked {_where(search)}"]
    if problems := search.without_int8().problems():
        lines += ["it fails even with every layer in float:", *problems]
        return CheckFailed("\n".join(lines), "nothing was written; `nnconv explain` finds why")
    share, total = int8_share(found.plan, search.work), len(search.assembler.layers)
    lines.append(
        f"the best has {len(found.plan)} of {total} layers in int8, {share:.0%} of the work"
    )
    lines += [*found.meter.problems(), "the layers to blame, with the snr that each gives alone:"]
    noise = {layer: min(powers.values()) for layer, powers in search.noise.items()}
    for layer in sorted(noise, key=noise.__getitem__, reverse=True)[:_MOST_BLAMED]:
        if power := noise[layer]:
            snr = "NaN, or only noise" if power >= RUINED else f"{-10 * math.log10(power):.1f} dB"
            lines.append(
                f"  {_name(layer)}: {snr}{'' if layer in found.plan else ', left in float'}"
            )
    ways = "use --mask if the data has padding, --precision float16, or a rule that asks for less"
    return CheckFailed("\n".join(lines), f"nothing was written; {ways}")


def _where(search: Search) -> str:
    target = search.request.target
    runs_here = target.int8 is not None and target.int8.runs_anywhere
    where = f"on {target.name}" if runs_here else f"in a simulation of {target.name}"
    return f"{where}, on {len(search.held_out):,} samples that calibration did not use"


def _name(layer: Layer) -> str:
    return ", ".join(
        place_of(x.node.name) if x.node.name else f"the node that gives {quoted(x.result.name)}"
        for x in layer.products
    )


def _size(model: ir.Model) -> str:
    size = weight_bytes(model)
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
