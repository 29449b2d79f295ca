"""Random Keras models, with weights and input data."""

from contextlib import suppress

import numpy as np
from draw_layers import Layers
from draw_operations import operation

BATCH, TOKENS = 2, 7


class Models(Layers):
    """Keras is the judge of what is valid: a step that it refuses is drawn again."""

    def draw(self):
        """A model, and data for its inputs by name."""
        self.numbers = np.random.default_rng(self.random.getrandbits(32))
        self.data, self.inputs, self.tensors = {}, [], []
        self.batch = BATCH if self.chance(0.1) else None
        self.kind = self.pick("vector", "sequence", "masked", "masked", "image", "image", "volume")
        self.length = self.size(4, 6)
        x, first = self.start()
        model = self.chain(x, first) if self.chance(0.25) else self.functional(first(x))
        for weight in model.weights:
            if "float" in str(weight.dtype):
                values = self.numbers.normal(0, 0.5, tuple(weight.shape))
                weight.assign(np.abs(values) + 0.3 if "variance" in weight.name else values)
        for layer in model._flatten_layers():
            if isinstance(layer, self.layers.Normalization):
                layer.finalize_state()
        return model, {x.name: self.data[x.name] for x in self.inputs}

    def start(self):
        """A new input, and the layer that it goes to."""
        channels, first = self.pick(3, 3, 4, 1), self.layers.Activation("linear")
        length = self.length if self.chance(0.7) else self.size(4, 6)
        shape = {
            "vector": (self.size(3, 6),),
            "image": (*self.sizes(2, 4, 7), channels),
            "volume": (*self.sizes(3, 3, 4), channels),
        }.get(self.kind, (length, channels))
        data = self.numbers.normal(size=(BATCH, *shape)).astype(np.float32)
        if self.kind == "masked":
            kept = self.numbers.random((BATCH, length)) < 0.65
            kept[:, 1] = True
            if self.chance(0.3):
                data[~kept] = value = self.pick(0.0, -1.0)
                first = self.layers.Masking(value)
            else:
                data = (self.numbers.integers(1, TOKENS, kept.shape) * kept).astype(np.int32)
                first = self.layers.Embedding(TOKENS, channels, mask_zero=self.chance(0.85))
        elif self.kind == "vector" and self.chance(0.15):
            data = self.numbers.integers(0, TOKENS, data.shape).astype(np.int32)
            first = self.layers.CategoryEncoding(TOKENS, self.pick("multi_hot", "count", "one_hot"))
        sizes = list(data.shape[1:])
        if len(shape) > 1 and self.chance(0.15):
            sizes[0] = None
        name = f"x{len(self.inputs)}"
        self.inputs.append(self.keras.Input(sizes, self.batch, name=name, dtype=data.dtype.name))
        self.data[name] = data
        return self.inputs[-1], first

    def retried(self, step):
        count = len(self.inputs)
        for _ in range(20):
            del self.inputs[count:]
            with suppress(Exception):
                y = step()
                if 2 <= len(y.shape) <= 5 and all(size is None or size > 0 for size in y.shape):
                    return y
        raise ValueError("no step fits")

    def chain(self, x, *layers, most=4):
        """A Sequential model that starts at the input `x`."""
        layers, y = list(layers), layers[0](x) if layers else x

        def step():
            layers[count:] = [self.layer_for(tuple(y.shape))]
            return layers[-1](y)

        for count in range(len(layers), len(layers) + self.size(1, most)):  # noqa: B007
            y = self.retried(step)
        return self.keras.Sequential([x, *layers])

    def functional(self, x):
        for _ in range(self.size(2, 4)):
            self.tensors.append(x)
            x = self.retried(lambda x=x: self.step(x))
        outputs = [x, self.tensors[-1]] if self.chance(0.15) else x
        return self.keras.Model(self.inputs, outputs)

    def step(self, x):
        steps = [self.single] * 5 + [self.merge] * 2 + [self.pick(self.shared, self.nested)]
        steps += [lambda x: operation(self, x, lambda: self.beside(x))] * 4 * (not self.plain)
        if len(x.shape) == 3:
            steps += [self.with_states] + [self.attention] * 2 * (not self.plain)
        if len(x.shape) == 4 and not self.plain:
            steps += [self.image_attention]
        if len(x.shape) == 3 and self.kind == "masked":
            steps += [self.merge, self.merge, self.read_mask, self.read_mask, self.read_mask]
        return self.pick(*steps)(x)

    def single(self, x):
        return self.layer_for(tuple(x.shape))(x)

    def read_mask(self, x):
        pooled = self.chance()
        layer = self.layers.GlobalAveragePooling1D() if pooled else self.recurrent(x.shape)
        if (
            self.rare(0.1)
            and len(self.inputs[0].shape) == 2
            and self.inputs[0].shape == x.shape[:2]
        ):
            return layer(x, mask=self.inputs[0] > 0)
        return layer(x)

    def beside(self, x):
        """Another tensor, mostly of the same shape: an earlier one, or one from a new input."""
        if self.kind == "masked" and len(x.shape) == 3 and self.chance(0.6):
            start, first = self.start()
            return self.layers.Dense(x.shape[-1])(first(start))
        alike = [y for y in self.tensors if y is not x and tuple(y.shape) == tuple(x.shape)]
        return self.pick(*alike) if alike and self.chance() else self.layers.Dense(x.shape[-1])(x)

    def merge(self, x):
        kind = self.pick("Add", "Average", "Maximum", "Minimum", "Multiply", "Concatenate", "Dot")
        kind = "Subtract" if self.rare(0.1) else self.pick(kind, kind, "Concatenate")
        parts = [x, *(self.beside(x) for _ in range(self.pick(1, 1, 1, 2)))]
        if len(x.shape) == 3 and self.chance(0.1):
            parts[1] = self.layers.GlobalMaxPooling1D()(parts[1])
        self.random.shuffle(parts)
        axis = self.pick(-1, self.size(1, len(x.shape) - 1))
        options = {"Concatenate": {"axis": axis}, "Dot": {"axes": axis, "normalize": self.chance()}}
        return getattr(self.layers, kind)(**options.get(kind, {}))(parts)

    def shared(self, x):
        layer = self.layer_for((None, *x.shape[1:]))
        return self.layers.Concatenate()([layer(x), layer(self.beside(x))])

    def nested(self, x):
        is_distributed = len(x.shape) > 2 and self.chance(0.2)
        start = self.keras.Input(x.shape[1 + is_distributed :])
        if self.chance():
            model = self.chain(start, most=2)
        else:
            model = self.keras.Model(start, self.single(self.single(start)))
        if is_distributed:
            return self.layers.TimeDistributed(model)(x)
        return (
            self.layers.Add()([model(x), model(self.beside(x))]) if self.chance(0.2) else model(x)
        )

    def with_states(self, x):
        """An encoder's last states, as a decoder's first."""
        encoder = self.recurrent(x.shape, return_state=True)
        _, *states = encoder(x)
        if self.chance(0.4):
            return self.pick(*states)
        config = encoder.get_config() | {"name": f"{encoder.name}_decoder"}
        return type(encoder).from_config(config)(self.beside(x), initial_state=states)[0]

    def image_attention(self, x):
        axes = self.pick(None, (1,), (2,))
        return self.layers.MultiHeadAttention(2, self.size(), attention_axes=axes)(x, x)

    def attention(self, x):
        kinds, value = self.layers, self.pick(lambda: x, lambda: self.beside(x))()
        call = {"use_causal_mask": self.chance(0.3), "return_attention_scores": self.chance(0.2)}
        if self.chance(0.35):
            layer = self.pick(
                lambda: kinds.Attention(self.chance(), score_mode=self.pick("dot", "concat")),
                lambda: kinds.AdditiveAttention(self.chance()),
            )()
            y = layer([x, value], **call)
        else:
            options = {"use_bias": self.chance(0.8), "dropout": self.pick(0.0, 0.1)}
            if self.is_keras3 and self.chance(0.2):
                layer = kinds.GroupQueryAttention(self.size(), 4, self.size(1, 2), **options)
            else:
                options |= self.pick({}, {"value_dim": self.size()}, {"output_shape": (3,)})
                layer = kinds.MultiHeadAttention(self.size(1, 3), self.size(), **options)
            y = layer(x, value, **call, **self.pick({}, {"key": value}))
        return self.pick(*y) if call["return_attention_scores"] else y
