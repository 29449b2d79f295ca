"""What a device can run, as data. `driver.fit` turns a profile into a pass."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType

from onnx_ir import DataType

from nnconv.converter.graph.datatypes import FLOATS, NIBBLES, NUMBERS, Types
from nnconv.converter.passes.framework import Rule

BOOL = DataType.BOOL
INTEGERS: Types = tuple(dtype for dtype in NUMBERS if dtype not in FLOATS)
PROFILED: Types = (*NUMBERS, *NIBBLES, BOOL)
"""The types that profiles speak of. Any other is left for the runtime to accept or refuse."""


def by_operator[T](table: Mapping[str, T]) -> dict[str, T]:
    """Spread a table whose keys are lists of operators: `{"Min Max": ...}`."""
    return {name: entry for names, entry in table.items() for name in names.split()}


@dataclass(frozen=True)
class Workaround:
    """A kernel that exists, but is wrong or crashes, and the rule that avoids the fault."""

    operators: str
    """ONNX operators, separated by spaces."""
    types: Collection[DataType]
    rule: Rule
    """Returns None for a node that does not meet the fault. It may raise UnsupportedError."""
    fault: str
    seen_in: str | None = None
    """The runtime's version that has the fault, if that is not the profile's."""
    upstream: str | None = None
    """The address of a report of it."""


@dataclass(frozen=True)
class Faults:
    """A decorator that turns a rule into a Workaround, so that it stands beside its reason."""

    seen_in: str

    def __call__(
        self, operators: str, types: Collection[DataType], fault: str, upstream: str | None = None
    ) -> Callable[[Rule], Workaround]:
        return lambda rule: Workaround(operators, types, rule, fault, self.seen_in, upstream)


def workarounds_in(*modules: ModuleType) -> list[Workaround]:
    """All that these modules hold, in the order that they are written and will be tried."""
    return [x for module in modules for x in vars(module).values() if isinstance(x, Workaround)]


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A device's limits and faults. Whatever it does not mention is left to the runtime."""

    kernels: Mapping[str, Collection[DataType]] = field(default_factory=dict)
    """For each ONNX operator, the types of data that it has a kernel for."""
    workarounds: Sequence[Workaround] = ()
    max_rank: int | None = None
    """The highest rank that the device computes on, and that inputs and outputs may have."""
    narrowed: Collection[DataType] = ()
    """Types that the device takes, but holds in 32 bits. Nothing is widened to them."""
    folds_constants: bool = False
    """Whether the runtime computes, on loading, the floats that depend only on constants and static
    shapes. They need no kernel then. float16 is widened, since few operators are folded in it."""
    certain: bool = True
    """Whether the limits on nodes were measured. If not, the runtime is left to refuse."""
    seen_in: str | None = None
    """The runtime's version that it was measured on."""

    def runs(self, op_type: str, dtype: DataType | None) -> bool:
        return dtype not in PROFILED or dtype in self.kernels.get(op_type, PROFILED)

    @cached_property
    def workarounds_for(self) -> Mapping[str, Sequence[Workaround]]:
        found: dict[str, list[Workaround]] = {}
        for workaround in self.workarounds:
            for name in workaround.operators.split():
                found.setdefault(name, []).append(workaround)
        return found
