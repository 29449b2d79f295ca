"""A model to run, and the way to tell whether what it gave would make the case fail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nnconv.converter.graph.tolerance import MODEL_TOLERANCE
from nnconv.validators.accuracy.comparison import compare
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.explain.experiment_runner import Failure, observed
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.models.tracing import Trace, Values


@dataclass(frozen=True)
class Experiment:
    sample: Sample
    model: SourceModel
    inputs: Values
    expected: Values
    finish: Callable[[Values], Values] = dict
    """From this model's outputs to those of the whole case."""
    in_float16: bool = False
    """Whether the device computes in float16, and is judged so."""
    compile_only: bool = False

    def on_part(self, trace: Trace, steps: Sequence[int], dynamic: bool) -> Experiment:
        model = source_model(trace.device_part(steps, dynamic=dynamic))
        sides = model.signature(), trace.boundary(steps)[1]
        inputs, expected = ({name: trace.truth[name] for name in side} for side in sides)
        finish = partial(trace.finish, steps)
        return replace(self, model=model, inputs=inputs, expected=expected, finish=finish)

    def verdict(self, outcome: Values | Failure) -> Failure | None:
        """None if the case passes."""
        if isinstance(outcome, Failure):
            return outcome
        if self.compile_only:
            return None
        final = observed(partial(self.finish, outcome))
        if isinstance(final, Failure):
            # A wrong shape or index can stop the reference. Right results prove nothing then.
            problem = compare(outcome, self.expected, MODEL_TOLERANCE).problem
            return Failure("fail", problem) if problem else final
        problem = self.sample.judge(final, self.in_float16).comparison.problem
        return Failure("fail", problem) if problem else None
