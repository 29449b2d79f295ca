"""The ways to write a permutation. All are exact; which is fastest depends on the runtime.

No form makes a tensor of more than four axes, unless its sources have more.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import INT64, Array, type_name
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import dims
from nnconv.converter.passes.permutations.permutation import Permutation, split

CONSTRUCT = "permutation"

_TILE_ELEMENTS = 512
_MOST_TILE_INDICES = 65_536
_FEW_RUNS = 8
# Below this, only the number of nodes matters.
_FEWEST_ELEMENTS = 256


def emit(context: Context, p: Permutation) -> list[ir.Value]:
    """The results of `p`, in the form that the target or the tuning file asks for."""
    op, runs = context.op, len(p.run_starts)
    if runs <= max(len(p.sources), len(p.picks)):
        return _by_runs(op, p)
    if p.outer and p.inner and p.outer * len(p.order) * p.inner < _FEWEST_ELEMENTS:
        return _by_gather(op, p)
    possible = [name for name, form in _FORMS.items() if form.fits(p)]
    # With no rule to go by, a few long copies are best, and then what every device does well.
    possible.sort(key=lambda name: name != "runs" or runs > _FEW_RUNS)
    chosen = context.choose(
        CONSTRUCT,
        possible,
        dtype=type_name(op.dtype(p.sources[0])),
        outer=p.outer,
        channels=len(p.order),
        inner=p.inner,
        sources=len(p.sources),
        results=len(p.picks),
        even=p.is_even,
        groups=p.groups,
        runs=runs,
    )
    return _FORMS[chosen].emit(op, p)


def _by_transpose(op: Emitter, p: Permutation) -> list[ir.Value]:
    """Join, swap the groups with their channels, split."""
    assert p.groups
    joined, grouping = op.concat(p.sources, p.axis), [p.groups, len(p.order) // p.groups]
    if p.inner == 1:
        # A runtime may call its kernel for each index of the first axis, so that is kept short.
        rows = p.shape[p.axis - 1] if p.axis else 1
        shape, perm = [-1, rows if isinstance(rows, int) else 1, *grouping], [0, 1, 3, 2]
    else:
        # Only one size can be left to Reshape, but 0 keeps the first axis as it is.
        shape, perm = [-1 if p.inner else p.outer or 0, *grouping, p.inner or -1], [0, 2, 1, 3]
    return _cut(op, p, op.Transpose(op.Reshape(joined, shape), perm=perm))


def _by_stack(op: Emitter, p: Permutation) -> list[ir.Value]:
    """Lay the groups end to end, which is a plain copy, and transpose them as one matrix."""
    stacked = op.Reshape(op.concat(p.sources, 0), [len(p.sources), -1])
    return _cut(op, p, op.Transpose(stacked, perm=[1, 0]))


def _by_interleaving(op: Emitter, p: Permutation) -> list[ir.Value]:
    """Join the groups on a new axis behind their channels, which shuffles them in one copy."""
    shape = [-1, 1, p.inner] if p.inner else [(p.outer or 0) * p.widths[0], 1, -1]
    return _cut(op, p, op.concat([op.Reshape(x, shape) for x in p.sources], 1))


def _by_gather(op: Emitter, p: Permutation) -> list[ir.Value]:
    joined = op.concat(p.sources, p.axis)
    return [op.Gather(joined, op.const(picked, INT64), axis=p.axis) for picked in p.picks]


def _by_runs(op: Emitter, p: Permutation) -> list[ir.Value]:
    """Copy each run of neighbouring channels as a whole."""
    return _cut_and_join(op, p, p.run_starts)


def _by_channels(op: Emitter, p: Permutation) -> list[ir.Value]:
    """Copy each channel by itself: a strided loop beats a call to copy two or three numbers."""
    return _cut_and_join(op, p, np.arange(len(p.order)))


def _by_planes(op: Emitter, p: Permutation) -> list[ir.Value]:
    """Put the channels first, so that each is one block to copy, and then last again."""
    if p.is_even:
        # Sources laid end to end are a plain copy, unlike sources joined on their last axis.
        count, each = len(p.sources), p.widths[0]
        stacked = op.Reshape(op.concat(p.sources, 0), [-1, each])
        picks = [picked % each * count + picked // each for picked in p.picks]
    else:
        stacked = op.Reshape(op.concat(p.sources, p.axis), [-1, len(p.order)])
        picks = list(p.picks)
    # The planes get their axes back here, since a Reshape that gives an output is a copy.
    axes = [p.axis, *(axis for axis in range(len(p.shape)) if axis != p.axis)]
    planes = _shaped(op, p, op.Transpose(stacked, perm=[1, 0]), len(p.order), axes)
    gathered = (op.Gather(planes, op.const(picked, INT64), axis=0) for picked in picks)
    return [op.Transpose(x, perm=np.argsort(axes).tolist()) for x in gathered]


def _by_tiles(op: Emitter, p: Permutation) -> list[ir.Value]:
    """Gather from many rows at once, so that a vectorised kernel has long stretches to work on."""
    rows = _tile_rows(p)
    tiles = [
        op.Reshape(x, [-1, rows * width]) for x, width in zip(p.sources, p.widths, strict=True)
    ]
    cells = np.split(np.arange(rows * len(p.order), dtype=np.int32), np.cumsum(p.widths) * rows)
    places = np.hstack([part.reshape(rows, -1) for part in cells[:-1]])
    joined = op.concat(tiles, 1)
    gathered = (op.Gather(joined, places[:, picked].ravel(), axis=1) for picked in p.picks)
    return [_shaped(op, p, x, width) for x, width in zip(gathered, p.result_widths, strict=True)]


def _tile_rows(p: Permutation) -> int:
    """A number of rows that divides the tensor, whatever its named sizes are, and fills a tile."""
    rows = math.prod(size for size in p.shape[: p.axis] if isinstance(size, int))
    most = min(rows, _MOST_TILE_INDICES // len(p.order))
    counts = [count for count in range(1, most + 1) if rows % count == 0] or [1]
    return next((n for n in counts if n * max(p.result_widths) >= _TILE_ELEMENTS), counts[-1])


def _cut_and_join(op: Emitter, p: Permutation, starts: Array) -> list[ir.Value]:
    bounds = np.cumsum([0, *p.widths])
    pieces: dict[int, ir.Value] = {}
    for x, low, high in zip(p.sources, bounds, bounds[1:], strict=False):
        own = starts[np.searchsorted(starts, low) : np.searchsorted(starts, high)]
        widths = np.diff(own, append=high).tolist()
        pieces.update(zip(own.tolist(), split(op, x, widths, p.axis), strict=True))
    return [
        op.concat([pieces[channel] for channel in picked.tolist() if channel in pieces], p.axis)
        for picked in p.picks
    ]


def _cut(op: Emitter, p: Permutation, shuffled: ir.Value) -> list[ir.Value]:
    return split(op, _shaped(op, p, shuffled, len(p.order)), p.result_widths, p.axis)


def _shaped(
    op: Emitter, p: Permutation, x: ir.Value, channels: int, axes: Sequence[int] = ()
) -> ir.Value:
    """`x` in the shape of the sources, with this many channels. `axes` gives another order."""
    order = axes or range(len(p.shape))
    shape = tuple(channels if axis == p.axis else p.shape[axis] for axis in order)
    if dims(x) == shape and None not in shape:
        return x
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    if sizes.count(-1) <= 1:
        result = op.Reshape(x, sizes)
    else:
        measured = op.Shape(p.sources[0])
        if axes:
            measured = op.Gather(measured, op.const(axes, INT64))
        if growth := channels - p.widths[0]:
            measured = op.Add(measured, [growth * (axis == p.axis) for axis in order])
        result = op.Reshape(x, measured, allowzero=1 if op.opset >= 14 else None)
    result.shape = ir.Shape(shape)
    return result


def _is_dealt(p: Permutation) -> bool:
    """Whether each source is one group of a shuffle."""
    return p.is_even and p.groups == len(p.sources)


class _Form(NamedTuple):
    emit: Callable[[Emitter, Permutation], list[ir.Value]]
    fits: Callable[[Permutation], object] = lambda p: True


_FORMS = {
    "transpose": _Form(_by_transpose, lambda p: p.groups and (p.outer or p.inner or p.axis == 1)),
    "gather": _Form(_by_gather),
    "runs": _Form(_by_runs),
    "interleave": _Form(_by_interleaving, lambda p: _is_dealt(p) and (p.outer or p.inner)),
    "stack": _Form(_by_stack, lambda p: _is_dealt(p) and p.inner == 1),
    "channels": _Form(_by_channels, lambda p: p.inner == 1 and len(p.run_starts) < len(p.order)),
    "planes": _Form(_by_planes, lambda p: p.inner == 1),
    "tiles": _Form(_by_tiles, lambda p: p.inner == 1 and _tile_rows(p) > 1),
}
FORMS: Sequence[str] = tuple(_FORMS)
