"""Recurrent layers: one native operator where there is one, else a loop over the cell."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, control, indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.values import TensorList
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.layers._common import Table, is_channels_first
from nnconv.converter.frontends.tfjs.layers.cells import CELLS, Cell, cells_of
from nnconv.converter.frontends.tfjs.network import leaves
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, UINT8
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dim, Shape, names_in, substitute
from nnconv.converter.graph.graph import Operand

_LONG = 1 << 20
"""Stands for an open length, to tell which of two lengths that follow from it is the greater."""
_MERGES = {"sum": "add", "ave": "add", "mul": "mul"}


def _initial_states(layer: Layer, inputs: Sequence[Operand]) -> Sequence[Operand]:
    require(not layer.get("num_constants", 0), "constants are not supported")
    return inputs or [x for x in leaves(layer.argument("initial_state")) if x is not None]


def _mask_of(b: Builder, layer: Layer, steps: Dim) -> Operand | None:
    mask = layer.mask
    if layer.is_keras3 and layer.argument("initial_state") and not layer.argument("mask"):
        return None  # Keras 3 hands on the mask only to a call with a single tensor
    if not (mask and layer.is_tfjs) or mask.shape[1:] == (steps,):
        return mask
    # tfjs may hand on the mask of a longer sequence, and then reads as much as it needs.
    open_sizes = names_in([mask.shape[-1] if isinstance(steps, int) else steps])
    spare = substitute(mask.shape[-1] - steps, dict.fromkeys(open_sizes, _LONG))
    if mask.rank != 2 or not isinstance(spare, int) or spare < 0:
        layer.framework.tfjs_fails_if(True)
        return None
    return mask


def recurrent(b: Builder, layer: Layer, x: Operand, *inputs: Operand) -> list[Operand]:
    cells, given = cells_of(b, layer), _initial_states(layer, inputs)
    count = sum(cell.states for cell in cells)
    require(len(given) in (0, count), f"it has {count} states, but is given {len(given)}")
    sequences, moved = layer.get("return_sequences", False), is_channels_first(layer)
    time_major = layer.get("time_major", False)
    if moved:
        x, given = shaping.move_axis(b, x, 2, -1), [shaping.move_axis(b, s, 1, -1) for s in given]

    def in_time(y: Operand) -> Operand:
        y = y if time_major else shaping.move_axis(b, y, 1, 0)
        return b.reverse(y, axes=[0]) if layer.get("go_backwards", False) else y

    x = in_time(x)
    mask = _mask_of(b, layer, x.shape[0])
    mask = mask and indexing.window(b, in_time(arithmetic.cast(b, mask, UINT8)), 0, 0, x.shape[0])
    # tfjs lists the states of a stack from its last cell to its first, Keras the other way.
    order = cells[::-1] if layer.is_tfjs else cells
    shapes = [cell.state_shape(x) for cell in order for _ in range(cell.states)]
    is_kept = layer.get("stateful", False) and not (given and (layer.is_tfjs or layer.is_keras3))
    kept = _kept_states(b, layer, shapes) if is_kept else []
    starts = [layer.states[name] for name in kept]
    if kept and given:  # Keras 2 takes the given states only while its own are all zeros
        used = [arithmetic.reduce_truth(b, "reduceMax", s, range(s.rank)) for s in starts]
        starts = [
            b.where(reduce(b.logicalOr, used), *both) for both in zip(starts, given, strict=True)
        ]
    pending = iter(starts or given)
    states = {cell: list(islice(pending, cell.states)) for cell in order}
    for cell in cells:
        whole = sequences or cell is not cells[-1]
        results = None if mask else cell.native(x, states[cell], whole)
        results = results or _step_by_step(b, cell, x, states[cell], whole, mask)
        states[cell], x = results[: cell.states], results[-1 if whole else 0]
    zeroes = layer.get("zero_output_for_mask", False)
    if mask and not layer.is_tfjs and (zeroes or given or kept):
        # In Keras a masked step repeats the last output, which starts as zeros, or gives zeros.
        shown = b.greater(b.cumulativeSum(arithmetic.floats(b, mask), 0), 0)
        if zeroes and sequences and layer.get("unroll", False) and layer.get("go_backwards", False):
            shown = b.logicalAnd(shown, b.reverse(mask, axes=[0]))  # it forgets to turn the mask
        elif zeroes:
            shown = mask
        x = b.where(_spread(b, shown if sequences else indexing.take(b, shown, 0, -1), x), x, 0)
    if sequences and not time_major:
        x = shaping.move_axis(b, x, 0, 1)
    layer.mask = layer.mask if sequences else None
    finals = [state for cell in order for state in states[cell]]
    layer.states.update(zip(kept, finals, strict=False))
    if moved:
        x = shaping.move_axis(b, x, -1, 2 if sequences else 1)
        finals = [shaping.move_axis(b, state, -1, 1) for state in finals]
    return [x, *finals] if layer.get("return_state", False) else [x]


def _kept_states(b: Builder, layer: Layer, shapes: Sequence[Shape]) -> list[str]:
    """The names of a stateful layer's states. Each is an input that defaults to zeros."""
    names = ["_".join([*layer.path, "state", str(at)]) for at in range(len(shapes))]
    for name, shape in zip(names, shapes, strict=True):
        if name not in layer.states:
            sizes = tuple(b.number(dim, "the size of a state") for dim in shape)
            layer.states[name] = b.input(name, Desc(FLOAT32, sizes))
            b.graph.defaults[name] = np.zeros(sizes, np.float32)
    return names


def _spread(b: Builder, mask: Operand, x: Operand) -> Operand:
    return shaping.reshape(b, mask, (*mask.shape, *[1] * (x.rank - mask.rank)))


def _step_by_step(
    b: Builder,
    cell: Cell,
    x: Operand,
    given: Sequence[Operand],
    sequences: bool,
    mask: Operand | None,
) -> list[Operand]:
    projected, steps = cell.project(x), x.shape[0]
    starts = given or [shaping.fill(b, cell.state_shape(x), 0, FLOAT32)] * cell.states

    def step(variables: Sequence[Any]) -> list[Any]:
        turn, outputs, *before = variables
        after = cell.step(indexing.take(b, projected, 0, b.dim(turn)), before)
        if mask:
            counts = _spread(b, indexing.take(b, mask, 0, b.dim(turn)), after[0])
            after = [b.where(counts, new, old) for new, old in zip(after, before, strict=True)]
        written = outputs.written(b, b.dim(turn), after[0]) if sequences else outputs
        return [b.add(turn, 1), written, *after]

    def goes_on(variables: Sequence[Any]) -> Operand:
        return b.lesser(variables[0], b.scalar(steps))

    _, outputs, *finals = control.loop(
        b, goes_on, step, [b.scalar(0), TensorList(FLOAT32, steps), *starts]
    )
    return [*finals, outputs.stacked(b)] if sequences else finals


def bidirectional(b: Builder, layer: Layer, x: Operand, *inputs: Operand) -> list[Operand]:
    given = _initial_states(layer, inputs)
    halves = given[: len(given) // 2], given[len(given) // 2 :]
    forward = layer.inner(layer.get("layer"))
    backward = layer.inner(layer.get("backward_layer", layer.get("layer")))
    sequences, axis = forward.get("return_sequences", False), 1 - forward.get("time_major", False)
    backward.config = {**backward.config, "go_backwards": not forward.get("go_backwards", False)}
    runs = []
    for side, inner, states in zip(
        ("forward_", "backward_"), (forward, backward), halves, strict=True
    ):
        # Keras 3 records a backward layer under the name that its weights have.
        is_named = inner is backward and layer.is_keras3 and "backward_layer" in layer.config
        inner.path = [*layer.path, inner.name if is_named else side + inner.name.removeprefix(side)]
        inner.config = {**inner.config, "zero_output_for_mask": sequences}
        inner.mask = _mask_of(b, layer, x.shape[axis])
        runs.append(layer.apply(b, inner, [x, *states]))
    (ahead, *first), (behind, *second) = runs
    if sequences:
        behind = b.reverse(behind, axes=[axis])
    else:
        layer.mask = None
    layer.read.add("merge_mode")
    mode = layer.config.get("merge_mode", "concat")
    if mode is None:
        return [ahead, behind, *first, *second]
    y = (
        shaping.concat(b, [ahead, behind], -1)
        if mode == "concat"
        else b.call(_MERGES[mode], ahead, behind)
    )
    return [b.mul(y, 0.5) if mode == "ave" else y, *first, *second]


LAYERS: Table = {
    **dict.fromkeys((*CELLS, "RNN", "ConvRNN2D"), recurrent),
    "Bidirectional": bidirectional,
}
