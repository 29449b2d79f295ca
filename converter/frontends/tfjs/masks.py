"""How masks travel from layer to layer. Each framework has its own rules."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from nnconv.converter.frontends.tfjs.blocks import shaping
from nnconv.converter.frontends.tfjs.frameworks import Framework
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.network import Call, Tensor
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import UINT8
from nnconv.converter.graph.graph import Operand

Given = dict[int | str, Operand]
"""The masks that a call is given: of its inputs by position, and of its arguments by name."""

_MERGES = {"Add", "Average", "Maximum", "Minimum", "Multiply", "Subtract"}
_RECURRENT = {"Bidirectional", "GRU", "LSTM", "RNN", "SimpleRNN"}
_RECURRENT |= {f"ConvLSTM{rank}D" for rank in (1, 2, 3)}
_PASS_IN_ALL = frozenset(
    """Activation AlphaDropout BatchNormalization Dense Dropout Embedding GaussianDropout
    GaussianNoise LayerNormalization Masking PReLU ReLU SpatialDropout1D""".split()  # noqa: SIM905
)
_PASS_IN_KERAS = frozenset(
    """ActivityRegularization AdditiveAttention Attention ELU GroupNormalization
    GroupedQueryAttention LeakyReLU MultiHeadAttention PositionEmbedding Softmax SpatialDropout2D
    SpatialDropout3D ThresholdedReLU UnitNormalization""".split()  # noqa: SIM905
)
_PASS_IN_KERAS_3 = {"Identity", "Normalization", "Rescaling"}


def passed_on(b: Builder, layer: Layer, inputs: Sequence[Operand]) -> Operand | None:
    """The mask of the result of a built-in layer that has been converted."""
    kind, masks = layer.kind, [layer.masks.get(at) for at in range(len(inputs))]
    if kind == "Concatenate" and any(masks):
        return _concatenated(b, layer, inputs, masks)
    if kind in _MERGES and any(masks):
        return _merged(b, layer, masks)
    # Keras 3 adds a batch to a single image, and the mask does not survive that.
    is_augmentation = kind.startswith("Random") and not (layer.is_keras3 and inputs[0].rank == 3)
    passes = (
        kind in _PASS_IN_ALL
        or (kind in (*_RECURRENT, "TimeDistributed") and layer.keras < (3, 16))
        or (not layer.is_tfjs and (kind in _PASS_IN_KERAS or is_augmentation))
        or (layer.is_keras3 and kind in _PASS_IN_KERAS_3)
    )
    return layer.mask if passes else None


def _merged(b: Builder, layer: Layer, masks: Sequence[Operand | None]) -> Operand | None:
    present = [mask for mask in masks if mask]
    if layer.is_tfjs:
        # tfjs leaves an axis in front of the mask, so that no layer can use it.
        layer.framework.tfjs_fails_if(len(masks) > 2 and not all(masks[:-1]))
        return masks[0] and shaping.unsqueeze(b, masks[0], 0)
    if layer.keras < (3, 4):
        return reduce(b.logicalAnd, present)
    return reduce(b.logicalOr, present) if all(masks) else None


def _concatenated(
    b: Builder, layer: Layer, inputs: Sequence[Operand], masks: Sequence[Operand | None]
) -> Operand | None:
    present = [mask for mask in masks if mask]
    if any(mask.rank >= inputs[0].rank for mask in present):
        layer.framework.tfjs_fails_if(not all(m and m.rank >= inputs[0].rank for m in masks))
        return present[0] if layer.is_tfjs else None
    rank, axis = present[0].rank, shaping.axis_of(layer.get("axis", -1), inputs[0].rank)
    pairs = zip(inputs, masks, strict=True)
    whole = [mask or shaping.fill(b, x.shape[:rank], 1, UINT8) for x, mask in pairs]
    if axis < rank:
        return shaping.concat(b, whole, axis)
    return reduce(b.logicalAnd, present) if layer.keras < (3, 4) else reduce(b.logicalOr, whole)


class KerasMasks:
    """A mask belongs to a tensor."""

    def __init__(self, framework: Framework) -> None:
        self.framework = framework
        self.of: dict[Tensor, Operand] = {}

    def start(self, x: Tensor, mask: Operand) -> None:
        self.of[x] = mask

    def needs(self, x: Tensor) -> list[Tensor]:
        """What has to be computed first, in the order that the framework does so."""
        return x.call.needs()

    def given(self, call: Call, arguments: Mapping[str, Any]) -> Given:
        tensors: list[tuple[int | str, Any]] = [*enumerate(call.inputs), *call.arguments.items()]
        own = {key: x for key, x in tensors if isinstance(x, Tensor) and x in self.of}
        masks = {key: self.of[x] for key, x in own.items()}
        if call.kind == "MultiHeadAttention" and self.framework.keras >= (3, 7):
            for x in own.values():  # it takes the masks off its inputs, for later layers too
                self.of.pop(x, None)
        stated = arguments.get("mask")
        listed = stated if isinstance(stated, list) else [stated]
        return masks | {at: mask for at, mask in enumerate(listed) if isinstance(mask, Operand)}

    def mask_for(self, given: Given) -> Operand | None:
        return given.get(0)

    def record(self, call: Call, results: Sequence[Operand], mask: Operand) -> None:
        for at, y in enumerate(results):
            if at == 0 or (call.kind == "Bidirectional" and y.rank == results[0].rank):
                self.of[Tensor(call, at)] = mask


class TfjsMasks(KerasMasks):
    """tfjs calls all layers with one object of arguments, and never clears it.

    A layer whose inputs have no mask therefore gets the last one that any layer was given. Until
    there is one, each nested model has an object of its own.
    """

    def __init__(self, framework: Framework) -> None:
        super().__init__(framework)
        self._owner: tuple[int, ...] | None = None
        self._last: Operand | None = None
        self._holds_states = False

    def start(self, x: Tensor, mask: Operand) -> None:
        self._owner, self._last = (), mask

    def needs(self, x: Tensor) -> list[Tensor]:
        return x.call.needs()[::-1]

    def given(self, call: Call, arguments: Mapping[str, Any]) -> Given:
        if self._owner not in ((), call.scope[:1]):
            self._owner, self._last, self._holds_states = call.scope[:1] or None, None, False
        masks = {
            at: (x.call.scope, self.of[x])
            for at, x in enumerate(call.inputs)
            if isinstance(x, Tensor) and x in self.of
            if call.scope[: len(x.call.scope)] == x.call.scope  # none leaves a nested model
        }
        if masks:
            self._last = masks[0][1] if 0 in masks else None
            self._owner = () if self._owner == () else min(s[:1] for s, _ in masks.values())
        if call.kind in _RECURRENT:
            self.framework.tfjs_fails_if(self._holds_states)
            self._holds_states = self._owner is not None and len(call.inputs) > 1
        return {at: mask for at, (scope, mask) in masks.items() if scope == call.scope}

    def mask_for(self, given: Given) -> Operand | None:
        return self._last

    def record(self, call: Call, results: Sequence[Operand], mask: Operand) -> None:
        if call.kind in ("Embedding", "Masking") or any(x in self.of for x in call.needs()):
            self.of.update({Tensor(call, at): mask for at in range(len(results))})
