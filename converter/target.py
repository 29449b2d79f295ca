"""What the converter knows about the device that a model is for."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, Self

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.passes.framework import Context, Pass
from nnconv.converter.passes.schedule import PASSES
from nnconv.converter.quantization.scheme import Int8Scheme


@dataclass(frozen=True)
class Target:
    """A device's profile. It needs neither the device nor its runtime."""

    name: str
    fitting: Sequence[Pass] = ()
    """Passes that make a model run correctly there. They run last, even without optimisation,
    and raise UnsupportedError for what cannot fit."""
    forms: Mapping[str, Callable[..., str]] = field(default_factory=dict)
    """For each construct that can be written in several ways, the rule that names the fastest."""
    static_shapes: bool = False
    """Whether every dimension has to be a number."""
    optional_inputs: bool = True
    """Whether an input that has a default can still be given. If not, it gets no default."""
    optimizations: Sequence[Pass] = PASSES
    """The passes for every device. `Plugins.target` gives those of all loaded plugins."""
    fast_forms: Sequence[Pass] = ()
    """Optimisations for this device alone. Each runs last in its stage."""
    precision: Literal["float32", "float16"] = "float32"
    """What it computes float32 operators in. For float16, a model is repaired before fitting."""
    newest_opset: Callable[[Set[str]], int] | None = None
    """The last opset in which it has all of these operators. Without `--opset`, a newer model is
    taken back to that, if it can be."""
    int8: Int8Scheme | None = None
    """What `--precision int8` writes for it. Without one, that option is refused."""

    def past_refusals(self, on_refusal: Callable[[UnsupportedError, Context], None]) -> Self:
        """The same, but the fitting goes on after a pass has refused the model."""

        def run(step: Pass, context: Context) -> int:
            try:
                return step.run(context)
            except UnsupportedError as error:
                on_refusal(error, context)
                return 0

        return replace(self, fitting=[replace(x, run=partial(run, x)) for x in self.fitting])
