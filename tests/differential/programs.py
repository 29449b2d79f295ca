"""A graph together with its data: what the generator makes, and the checker runs."""

from dataclasses import dataclass, field

import numpy as np

from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Symbol
from nnconv.converter.graph.graph import Graph


@dataclass(eq=False)
class Tensor:
    desc: Desc
    """It may have named dimensions. `shape` has their sizes."""
    data: np.ndarray
    error: np.ndarray
    """How far each element may be from `data`. Infinite where WebNN does not define it."""
    constant: bool = False
    computed: bool = False

    @property
    def dtype(self):
        return self.desc.dtype

    @property
    def shape(self):
        return self.data.shape

    @property
    def rank(self):
        return self.data.ndim

    @property
    def is_float(self):
        return self.dtype.is_floating_point()


@dataclass(eq=False)
class Step:
    operator: str
    operands: list[Tensor | None]
    options: dict
    results: list[Tensor]


@dataclass
class Program:
    """An operand that no step computes is an input or a constant."""

    steps: list[Step] = field(default_factory=list)
    observed: list[Tensor] = field(default_factory=list)
    """Outputs besides the results that no step reads."""

    def outputs(self):
        read = {x for step in self.steps for x in step.operands}
        results = [x for step in self.steps for x in step.results]
        present = {*read, *results}
        wanted = [x for x in results if x not in read] + [x for x in self.observed if x in present]
        return {f"y{i}": x for i, x in enumerate(wanted)}

    def build(self, operators):
        """The graph, and the data for its inputs."""
        graph, inputs, operands = Graph(operators), {}, {}

        def operand(x):
            if x not in operands and x.constant:
                operands[x] = graph.constant(x.data)
            elif x not in operands:
                dims = zip(x.desc.shape, x.shape, strict=True)
                shape = [dim if isinstance(dim, Symbol) and dim.name else n for dim, n in dims]
                inputs[name := f"x{len(inputs)}"] = x.data
                operands[x] = graph.input(name, x.desc.with_shape(shape))
            return operands[x]

        for step in self.steps:
            results = graph.add(
                step.operator, [x and operand(x) for x in step.operands], step.options
            )
            operands.update(zip(step.results, results, strict=True))
        for name, x in self.outputs().items():
            graph.output(name, operands[x])
        return graph, inputs

    def __repr__(self):
        names = {}

        def show(x):
            if x is None or x in names:
                return names.get(x, "None")
            names[x] = f"t{len(names)}"
            return f"{names[x]}: {'constant ' * x.constant}{x.desc}"

        lines = []
        for step in self.steps:
            call = f"{step.operator}({', '.join(map(show, step.operands))}) {step.options or ''}"
            lines.append(f"{call} -> {', '.join(map(show, step.results))}")
        return "\n".join(lines)
