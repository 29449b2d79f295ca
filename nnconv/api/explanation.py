"""`nnconv explain`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnconv.api.validation import validate
from nnconv.converter.errors import InputError
from nnconv.converter.files import AnyPath, check_writable, refuse_overwriting
from nnconv.converter.frontends.webnn_json_writer import write_fixtures
from nnconv.converter.settings import Settings
from nnconv.converter.source import Reading
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.cases.data_cases import data_cases, placed
from nnconv.validators.cases.recording import as_fixture, write_onnx_fixture
from nnconv.validators.explain.experiment_runner import ExperimentRunner
from nnconv.validators.explain.explainer import Reproducer, explain_case
from nnconv.validators.explain.findings import Explanation
from nnconv.validators.options import DEFAULT_TIMEOUT, RunOptions


def explain(
    path: AnyPath,
    *,
    device: str = "cpu",
    platform: str | None = None,
    options: Mapping[str, str] | None = None,
    select: str | None = None,
    output: AnyPath | None = None,
    force: bool = False,
    settings: Settings | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[Explanation], None] | None = None,
    verbose: bool = False,
) -> list[Explanation]:
    """Run each case at `path` on `device`, and find the operator and the cause of each failure.

    `output` gets the smallest fixture that still fails: a `.json` file, or a folder for an ONNX
    model. Without `force`, no file that is there is changed. `timeout` is for each run. `progress`
    is given each explanation as it is found.
    """
    settings = settings or Settings()
    run = RunOptions(
        settings=settings, timeout=timeout, platform=platform, runtime_options=options or {}
    )
    if settings.tune:  # this saves the choices that the experiments then use
        chosen: dict[str, Any] = {"select": select, "platform": platform, "options": options}
        validate(path, devices=device, settings=settings, jobs=1, runs=0, **chosen)
    plugins = load_plugins(settings.plugins)
    reading = Reading(plugins.extensions, settings)
    explanations, reproducers = [], []
    # The worker starts first: a process that has computed nothing yet can be forked.
    with closing(ExperimentRunner(device, plugins, run, verbose)) as runner:
        cases = data_cases(Path(path), reading, select)
        if output is not None:
            _check_output(Path(output), [*reading.files])
        for file, case in cases:
            try:
                with placed(file, case):
                    explanation, reproducer = explain_case(case, runner)
            except InputError as error:
                if len(cases) == 1:
                    raise
                explanation, reproducer = _invalid(runner.blank_explanation(case.name), error), None
            explanations.append(explanation)
            if reproducer is not None and output is not None:
                reproducers.append((explanation, reproducer))
            if progress is not None:
                progress(explanation)
    reading.refuse_unused_shapes()
    if output is not None and reproducers:
        refuse_overwriting([Path(output)], reading.files)
        _write(Path(output), reproducers, force)
    return explanations


def _invalid(blank: Explanation, error: InputError) -> Explanation:
    summary = "the case is not valid, so nothing ran"
    return replace(blank, status="error", message=str(error), cause="fixture", summary=summary)


def _check_output(output: Path, read: Sequence[Path]) -> None:
    is_onnx = any(file.suffix.lower() == ".onnx" for file in read)
    if is_onnx == (output.suffix.lower() == ".json"):
        wanted = "a folder, for an ONNX model" if is_onnx else "a .json file"
        raise InputError(f"-o has to be {wanted}").at(output)
    target = output / "model.onnx" if is_onnx else output
    refuse_overwriting([target], read)
    check_writable(target)


def _write(
    output: Path, reproducers: Sequence[tuple[Explanation, Reproducer]], force: bool
) -> None:
    fixtures = []
    for number, (found, (model, example)) in enumerate(reproducers, 1):
        if graph := model.graph:
            name = f"{found.case}: {found.operator}" if found.operator else found.case
            fixtures.append(as_fixture(name, graph, example))
            found.fixture, found.needs_fast_math = output, graph.contract != "webnn"
        else:
            found.fixture = output / str(number) if reproducers[1:] else output
            write_onnx_fixture(found.fixture, model, example, force=force)
    if fixtures:
        file = output if output.suffix.lower() == ".json" else output / "graphs.json"
        write_fixtures(file, fixtures, force=force)
