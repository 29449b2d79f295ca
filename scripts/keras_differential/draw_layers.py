"""Random Keras layers that take one tensor."""

import numpy as np
import tensorflow as tf

PLAIN_ACTIVATIONS = """elu gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus softsign
swish tanh""".split()  # noqa: SIM905
KERAS_3_ACTIVATIONS = """celu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid log_softmax
relu6 silu soft_shrink sparse_plus sparse_sigmoid squareplus tanh_shrink""".split()  # noqa: SIM905
TF_ACTIVATIONS = """elu gelu leaky_relu log_softmax relu relu6 selu sigmoid silu softmax softplus
tanh""".split()  # noqa: SIM905


class Layers:
    """A `plain` model keeps to the layers that tfjs has, so that tfjs loads a fair share."""

    def __init__(self, keras, random, plain):
        self.keras, self.layers, self.random, self.plain = keras, keras.layers, random, plain
        self.is_keras3 = keras.__name__ == "keras"
        self.pick = lambda *options: random.choice(options)
        self.chance = lambda probability=0.5: random.random() < probability

    def rare(self, probability=0.2):
        return not self.plain and self.chance(probability)

    def sizes(self, count, low, high):
        return tuple(self.random.randint(low, high) for _ in range(count))

    def size(self, low=1, high=5):
        return self.random.randint(low, high)

    def array(self, *shape):
        values = [self.random.uniform(0.3, 2) for _ in range(int(np.prod(shape)))]
        return np.float32(values).reshape(shape)

    def layer_for(self, shape):
        rank = len(shape)
        families = [self.dense, self.nonlinear, self.normalization, self.reshaping, self.inert]
        families += [self.convolution, self.convolution, self.pooling] * (3 <= rank <= 5)
        families += [self.recurrent] * (4 * (rank == 3) + (rank == 5))
        families += [self.distributed, self.resizing] * (rank > 2)
        return self.pick(*families)(shape)

    def activation(self):
        if self.chance(0.4):
            return None
        if self.chance(0.15):
            return self.activation_layer()
        if self.rare():
            return self.pick("exponential", *(getattr(tf.nn, name) for name in TF_ACTIVATIONS))
        return self.pick(*PLAIN_ACTIVATIONS, *KERAS_3_ACTIVATIONS * self.is_keras3)

    def activation_layer(self):
        slope, kinds = self.random.uniform(0, 0.5), self.layers
        return self.pick(
            lambda: kinds.LeakyReLU(slope),
            lambda: kinds.ReLU(self.pick(None, 0.8, 6), self.pick(0, slope), self.pick(0, 0, 0.2)),
            lambda: kinds.ELU(self.pick(1.0, slope)),
            lambda: kinds.Softmax(self.pick(-1, -1, 1)),
            lambda: kinds.Activation(self.pick(*PLAIN_ACTIVATIONS)),
            lambda: kinds.ThresholdedReLU(slope),
        )()

    def weighted(self):
        options = {"activation": self.activation(), "use_bias": self.chance(0.8)}
        if self.chance(0.1):
            options["bias_regularizer"] = self.pick("l2", self.keras.regularizers.L1L2(0.1, 0.1))
        if self.chance(0.1):
            options["bias_initializer"] = self.pick("he_normal", "lecun_normal", "ones")
        if self.chance(0.05):
            options["bias_constraint"] = self.pick("non_neg", "max_norm", "unit_norm")
        if self.rare(0.02):
            options["dtype"] = "float64"
        return options

    def layout(self):
        return {"data_format": "channels_first"} if self.chance(0.12) else {}

    def dense(self, shape):
        if self.rare():
            units = (self.size(), self.size())
            bias = self.pick(None, "z", "yz", "y")
            return self.layers.EinsumDense("...x,xyz->...yz", units, self.activation(), bias)
        return self.layers.Dense(self.size(), **self.weighted())

    def nonlinear(self, shape):
        return self.pick(
            self.activation_layer,
            self.activation_layer,
            lambda: self.layers.Activation(self.activation()),
            lambda: self.layers.PReLU(
                shared_axes=self.pick(None, [1], [*range(1, len(shape) - 1)])
            ),
            lambda: self.layers.Dense(self.size(), activation=self.layers.PReLU()),
        )()

    def normalization(self, shape):
        kinds, channels = self.layers, shape[-1]
        axis = self.pick(-1, -1, -1, self.size(1, len(shape) - 1))
        axes = self.pick(axis, axis, [*range(1, len(shape))])
        affine = {"center": self.chance(0.8), "scale": self.chance(0.8)}
        affine["epsilon"] = self.pick(1e-3, 0.1)

        def moment():
            values = self.array(channels)
            return self.pick(float(values[0]), values.tolist(), values)

        def adapted():
            layer = kinds.Normalization(axis=self.pick(-1, None, axis), invert=self.chance(0.2))
            layer.build(shape)
            return layer

        plain = [
            lambda: kinds.BatchNormalization(axis, **affine),
            lambda: kinds.LayerNormalization(axes, **affine),
            lambda: kinds.Rescaling(moment(), self.pick(0, -1, moment())),
        ]
        others = [
            adapted,
            lambda: kinds.Normalization(mean=moment(), variance=moment(), invert=self.chance(0.2)),
            lambda: kinds.GroupNormalization(self.pick(1, 2, -1), axis, **affine),
            lambda: kinds.UnitNormalization(axes),
            lambda: kinds.RMSNormalization(),
            lambda: kinds.LayerNormalization(rms_scaling=True),
        ]
        return self.pick(*plain, *others * (not self.plain))()

    def reshaping(self, shape):
        order = self.random.sample(range(1, len(shape)), len(shape) - 1)
        return self.pick(
            lambda: self.layers.Flatten(**self.layout()),
            lambda: self.layers.Reshape(self.pick((-1,), (-1, shape[-1]), (1, -1), shape[:0:-1])),
            lambda: self.layers.Permute(order),
            lambda: self.layers.RepeatVector(self.size(3, 4)),
        )()

    def inert(self, shape):
        kinds = self.layers
        plain = [kinds.Dropout, kinds.GaussianNoise, kinds.GaussianDropout, kinds.SpatialDropout1D]
        if not self.rare(0.5):
            return self.pick(*plain)(0.3)
        return self.pick(
            kinds.Identity,
            kinds.ActivityRegularization,
            kinds.RandomFlip,
            lambda: getattr(kinds, f"SpatialDropout{len(shape) - 2}D")(0.3),
            lambda: self.pick(kinds.RandomRotation, kinds.RandomZoom, kinds.RandomContrast)(0.2),
        )()

    def convolution(self, shape):
        rank = len(shape) - 2
        kind = self.pick("Conv{}D", "Conv{}D", "Conv{}DTranspose", "DepthwiseConv{}D")
        kind = "SeparableConv{}D" if self.chance(0.15) else kind
        options = {"kernel_size": self.sizes(rank, 1, 3), "padding": self.pick("same", "valid")}
        # With a longer 3-D stride, TensorFlow's CPU kernel strays from its own SAME padding.
        strides = self.size(1, 2 if rank == 3 else 3)
        options |= self.pick({}, {"strides": strides}, {"dilation_rate": self.size(1, 2)})
        if kind.startswith(("Depthwise", "Separable")):
            options["depth_multiplier"] = self.size(1, 2)
        if not kind.startswith("Depthwise"):
            options["filters"] = self.size(1, 4)
        if kind == "Conv{}D" and self.rare():
            options |= self.pick({"padding": "causal"}, {"groups": 2, "filters": 4})
        if kind.endswith("Transpose") and self.chance(0.2):
            options |= {"strides": 2, "dilation_rate": 1, "output_padding": self.size(0, 1)}
        return getattr(self.layers, kind.format(rank))(
            **options, **self.weighted(), **self.layout()
        )

    def pooling(self, shape):
        rank = len(shape) - 2
        kind = f"{self.pick('Max', 'Average')}Pooling{rank}D"
        if self.chance(0.4):
            return getattr(self.layers, f"Global{kind}")(keepdims=self.chance(0.2), **self.layout())
        strides, padding = self.pick(None, self.sizes(rank, 1, 2)), self.pick("same", "valid")
        return getattr(self.layers, kind)(self.sizes(rank, 1, 3), strides, padding, **self.layout())

    def resizing(self, shape):
        rank, kinds = len(shape) - 2, self.layers
        sides = self.sizes(2, 0, 1) if rank == 1 else [self.sizes(2, 0, 1) for _ in range(rank)]
        method = {"interpolation": self.pick("nearest", "bilinear")} if rank == 2 else {}
        layout, factors = self.layout() if rank > 1 else {}, self.sizes(rank, 1, 3)
        options = [
            lambda: getattr(kinds, f"{self.pick('Cropping', 'ZeroPadding')}{rank}D")(
                sides, **layout
            ),
            lambda: getattr(kinds, f"UpSampling{rank}D")(
                factors if rank > 1 else factors[0], **method, **layout
            ),
        ]
        of_images = [
            lambda: kinds.CenterCrop(*self.sizes(2, 2, 6)),
            lambda: kinds.Resizing(
                *self.sizes(2, 2, 9), crop_to_aspect_ratio=self.rare(), **method
            ),
        ]
        return self.pick(*options, *options, *of_images * (rank == 2))()

    def distributed(self, shape):
        return self.layers.TimeDistributed(self.layer_for((shape[0], *shape[2:])))

    def recurrent(self, shape, **given):
        kinds, kind = self.layers, self.pick("LSTM", "GRU", "SimpleRNN")
        cell = {"use_bias": self.chance(0.8)}
        if self.chance(0.3):
            cell["activation"] = self.pick("relu", "softsign", "sigmoid", "elu")
        if kind != "SimpleRNN" and self.chance(0.3):
            cell["recurrent_activation"] = "hard_sigmoid"
        if kind == "GRU":
            cell["reset_after"] = self.rare(0.7)
        options = {"return_sequences": self.chance(0.6), "go_backwards": self.chance(0.2), **given}
        if shape[0] and not given:
            options["stateful"] = self.chance(0.7)
        if len(shape) == 5:
            window = {"kernel_size": self.size(1, 2), "padding": self.pick("same", "valid")}
            return kinds.ConvLSTM2D(self.size(1, 2), **window, **options)
        if self.chance(0.1):
            options["zero_output_for_mask"] = True
        if self.chance(0.15):
            cells = [getattr(kinds, f"{kind}Cell")(self.size(), **cell) for _ in range(2)]
            return kinds.RNN(self.pick(cells, cells[0]), **options)
        units = self.size(2, 4)
        layer = getattr(kinds, kind)(units, unroll=self.chance(0.1), **cell, **options)
        if self.chance(0.7):
            return layer
        options["go_backwards"] = not options["go_backwards"]
        backward = kinds.GRU(units, **options) if self.rare() else None
        mode = self.pick("concat", "concat", "sum", "mul", "ave", None if given else "concat")
        return kinds.Bidirectional(layer, mode, backward_layer=backward)
