"""`nnconv inspect`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from nnconv.converter.errors import InputError, NnconvError, UnsupportedError, located
from nnconv.converter.files import AnyPath
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.graph.datatypes import Array, type_name
from nnconv.converter.graph.dims import Shape
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.precision.limits import LARGEST
from nnconv.converter.passes.precision.probes import measure_peaks
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example, Reading, only_source
from nnconv.converter.target import Target
from nnconv.plugins.devices import device_names, full_name
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.accuracy.sample_data import complete_inputs
from nnconv.validators.cases.data_set import DataSet, open_data
from nnconv.validators.cases.model_folder import cases
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.oracle import load_unoptimized
from nnconv.validators.models.source_model import SourceModel

_AROUND_A_REFUSAL = (
    "leave those nodes to the CPU (--allow-fallback), or cut them off (--outputs, --inputs)"
)


@dataclass(frozen=True)
class TensorInfo:
    name: str
    type: str | None
    shape: Sequence[int | str] | None
    """None if even the rank is unknown."""


@dataclass(frozen=True)
class Obstacle:
    """One reason why a model cannot be converted for a device."""

    cause: str
    places: Sequence[str]
    """The nodes, inputs and outputs that it concerns."""
    remedy: str


@dataclass(frozen=True)
class DeviceFit:
    name: str
    obstacles: Sequence[Obstacle]
    notes: Sequence[str]
    """What `convert` would say."""


@dataclass(frozen=True)
class LargeTensor:
    name: str
    place: str
    """The operator that gives it."""
    peak: float
    """Its largest finite magnitude in any sample."""


@dataclass(frozen=True)
class Inspection:
    """What a model holds, and what stands between it and each device."""

    source: str
    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]
    operators: Mapping[str, int]
    """Counts, the commonest first."""
    weights: int
    weight_bytes: int
    devices: Sequence[DeviceFit]
    past_float16: Sequence[LargeTensor] | None
    """In the order that they are computed. None without `data`."""


def inspect(
    source: AnyPath,
    *,
    devices: str | Sequence[str] = ("cpu", "gpu", "npu"),
    data: AnyPath | None = None,
    select: str | None = None,
    settings: Settings | None = None,
) -> Inspection:
    """Describe one graph, and convert it for each device without writing anything.

    The devices need not be present: the answers come from their profiles. With `data`, the
    source runs on the CPU, to find the tensors that float16 cannot hold.
    """
    settings = settings or Settings()
    plugins = load_plugins(settings.plugins)
    reading = Reading(plugins.extensions, settings)
    names = [
        full_name(name, plugins.backends)
        for given in ([devices] if isinstance(devices, str) else devices)
        for name in (device_names(plugins.backends) if given == "all" else [given])
    ]
    sources = read_sources(Path(source), reading)
    with located(path := sources[0].path if sources else source):
        chosen = only_source(sources, select)
        model = source_model(chosen.build())
        reading.refuse_unused_shapes()
    samples = None if data is None else open_data(Path(data), model, reading)
    with located(path):
        example = (lambda: samples[0]) if samples else cases(chosen, reading)[0].example
        past_float16 = _past_float16(model, samples) if samples else None
        fits = [
            _fit(model, plugins.target(name), settings, example) for name in dict.fromkeys(names)
        ]
    weights, shapes = model.weights(), model.output_shapes()
    return Inspection(
        source=str(chosen.path),
        inputs=[_tensor(name, *described) for name, described in model.signature().items()],
        outputs=[_tensor(name, dtype, shapes[name]) for name, dtype in model.output_types.items()],
        operators=dict(model.operator_counts.most_common()),
        weights=sum(x.size for x in weights),
        weight_bytes=sum(x.nbytes for x in weights),
        devices=fits,
        past_float16=past_float16,
    )


def _tensor(name: str, dtype: ir.DataType | None, shape: Shape | None) -> TensorInfo:
    dims = None if shape is None else [x if isinstance(x, int) else str(x) for x in shape]
    return TensorInfo(name, type_name(dtype) if dtype else None, dims)


def _past_float16(model: SourceModel, samples: DataSet) -> list[LargeTensor]:
    def evaluate(probed: ir.Model) -> Iterator[Mapping[str, Array]]:
        run = load_unoptimized(probed)
        return (run(sample.inputs) for sample in samples)

    literal = convert_graph(model.for_lowering(), Target("source"), Settings(), passes=()).model
    peaks = measure_peaks(literal, evaluate, masks=True)
    values = [*literal.graph.inputs, *(x for node in literal.graph for x in node.outputs)]
    return [
        LargeTensor(x.name or "", _producer(x), peaks[x])
        for x in values
        if peaks.get(x, 0) > LARGEST
    ]


def _producer(x: ir.Value) -> str:
    return "an input" if (node := x.producer()) is None else place_of(node.name or "")


def _fit(
    model: SourceModel, target: Target, settings: Settings, example: Callable[[], Example]
) -> DeviceFit:
    """Open sizes hide what else a static device refuses, so they are pinned for a second try."""
    errors, notes = _try_converting(model, target, settings)
    if errors and target.static_shapes:
        try:
            pinned = model.pinned(complete_inputs(model, example().inputs))
        except InputError:
            notes = ["more may stand in the way once --shape gives the sizes"]
        else:
            more, notes = _try_converting(pinned, target, settings)
            errors = [errors[0], *more]
    obstacles = {x.cause: x for error in errors for x in _obstacles(error, target.name)}
    return DeviceFit(target.name, [*obstacles.values()], notes)


def _try_converting(
    model: SourceModel, target: Target, settings: Settings
) -> tuple[list[NnconvError], Sequence[str]]:
    """Every fitting pass runs, even after one has refused. Returns the errors and the notes."""
    errors: list[NnconvError] = []
    lenient = target.past_refusals(lambda error, _: errors.append(error))
    try:
        conversion = convert_graph(model.for_lowering(), lenient, settings)
    except NnconvError as error:
        return [*errors, error], []
    return errors, conversion.notes


def _obstacles(error: NnconvError, device: str) -> Iterator[Obstacle]:
    """The places that share a reason make one obstacle."""
    if not (isinstance(error, UnsupportedError) and error.refusals):
        yield Obstacle(error.cause, error.places, error.hint or _AROUND_A_REFUSAL)
        return
    for reason in dict.fromkeys(error.refusals.values()):
        places = [place for place, own in error.refusals.items() if own == reason]
        remedy = error.remedies.get(places[0], _AROUND_A_REFUSAL)
        yield Obstacle(f"{device} {reason}", places, remedy)
