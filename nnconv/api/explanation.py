"""`nnconv explain`."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from nnconv.api.report_files import asked_reports, report_files, write_reports
from nnconv.api.validation import validate
from nnconv.converter import __version__
from nnconv.converter.errors import InputError, require
from nnconv.converter.files import (
    AnyPath,
    check_writable,
    refuse_overwriting,
    refuse_repeats,
)
from nnconv.converter.frontends.webnn_json_writer import write_fixtures
from nnconv.converter.settings import Settings
from nnconv.converter.source import Reading
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.cases.case import CriteriaError
from nnconv.validators.cases.data_cases import data_cases, placed
from nnconv.validators.cases.recording import as_fixture, write_onnx_fixture
from nnconv.validators.cases.sampling import Samples
from nnconv.validators.cases.search import find_fixtures
from nnconv.validators.explain.experiment_runner import ExperimentRunner
from nnconv.validators.explain.explainer import Explainer, Reproducer
from nnconv.validators.explain.findings import Explanation
from nnconv.validators.options import DEFAULT_TIMEOUT, Criteria, CriteriaKeywords, RunOptions
from nnconv.validators.results import PASSING, Report, Result
from nnconv.validators.runner.messages import Batch, blank_result


def explain(
    path: AnyPath,
    *,
    device: str = "cpu",
    platform: str | None = None,
    options: Mapping[str, str] | None = None,
    select: str | None = None,
    layers: bool = False,
    compile_only: bool = False,
    output: AnyPath | None = None,
    force: bool = False,
    settings: Settings | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    json: AnyPath | None = None,
    html: AnyPath | None = None,
    reports: Mapping[str, AnyPath] | None = None,
    progress: Callable[[Explanation], None] | None = None,
    verbose: bool = False,
    **criteria: Unpack[CriteriaKeywords],
) -> list[Explanation]:
    """Run each case at `path` on `device`, and find the operator and the cause of each failure.

    `layers` measures each layer's error instead, also where a case passes. `compile_only` finds
    what the device's compiler fails on. `criteria` are `validate`'s, and the worst sample of `data`
    is explained. `output` gets the smallest fixture that still fails: a `.json` file, or a folder
    for an ONNX model. Without `force`, no file that is there is changed. `timeout` is for each
    run. `progress` is given each explanation as it is found.
    """
    start, settings = time.monotonic(), settings or Settings()
    require(not (layers and compile_only), "--layers needs a run: leave out --compile-only")
    shared: dict[str, Any] = {"settings": settings, "timeout": timeout, "platform": platform}
    shared |= {"select": select, "compile_only": compile_only}
    run = RunOptions(**shared, runtime_options=options or {}, criteria=Criteria.of(**criteria))
    asked = asked_reports({"json": json, "html": html}, reports)
    refuse_repeats([file for _, file in asked] + ([Path(output)] if output else []))
    files = report_files(asked, settings.plugins)
    plugins = load_plugins(settings.plugins)
    reading = Reading(plugins.extensions, settings)
    fixtures = {fixture.path: fixture for fixture in find_fixtures([Path(path)])}

    @cache
    def validated() -> list[Result]:
        given = {**shared, **criteria, "options": options, "verbose": verbose}
        return validate(path, devices=device, jobs=1, runs=0, **given).results

    if settings.tune or run.criteria.save_outputs:  # the experiments use the choices that it saves
        validated()
    explanations, results, reproducers = [], [], []
    with ExitStack() as stack:

        @cache
        def runner_for(name: str, is_tested: bool = False) -> ExperimentRunner:
            own = run if is_tested else RunOptions(settings=settings, timeout=timeout)
            return stack.enter_context(closing(ExperimentRunner(name, plugins, own, verbose)))

        # The worker starts first: a process that has computed nothing yet can be forked.
        runner = runner_for(device, is_tested=True)
        cases = data_cases(Path(path), reading, select, run.criteria)
        refuse_overwriting(files, reading.files)
        if output is not None:
            _check_output(Path(output), [*reading.files])
        for index, (file, case) in enumerate(cases):
            key, whole, reproducer = (fixtures[file].name, case.name), None, None
            if case.criteria.data and not compile_only:
                whole = next(x for x in validated() if (x.file, x.case) == key)
            other = None if compile_only else case.criteria.against
            against = runner_for(other) if isinstance(other, str) else None
            try:
                with placed(file, case):
                    samples = Samples(
                        case, settings, runner.info.processor, reading=lambda: reading
                    )
                    position = (whole and whole.worst_sample_index) or 0
                    explainer = Explainer(case.name, samples, position, runner, against)
                    reproducer = explainer.run(layers=layers, needs_reproducer=output is not None)
                found = _of_all_samples(explainer.explanation, whole)
            except InputError as error:
                if len(cases) == 1 or isinstance(error, CriteriaError):
                    raise
                found = _invalid(runner.blank_explanation(case.name), error)
            explanations.append(found)
            batch = Batch(fixtures[file], runner.used)
            results.append(_result(found, whole or blank_result(batch, index, case.name)))
            if reproducer is not None and output is not None:
                reproducers.append((found, reproducer))
            if progress is not None:
                progress(found)
    reading.refuse_unused_shapes()
    refuse_overwriting(files, reading.files)
    if output is not None and reproducers:
        refuse_overwriting([Path(output)], reading.files)
        _write(Path(output), reproducers, force)
    report = Report(nnconv=__version__, devices=[runner.used], results=results)
    report.exit_status, report.seconds = int(bool(report.failures)), time.monotonic() - start
    write_reports(report, files)
    return explanations


def _of_all_samples(found: Explanation, whole: Result | None) -> Explanation:
    """The status is that of all samples. A rule can fail them all and not the worst, or the worst
    and not them all."""
    if whole is None:
        return found
    if whole.status in PASSING:
        found = replace(found, operator=None, involved=[], cause=None, culprit=None, summary=None)
    elif not found.failed:
        found.evidence.append("this sample passes by itself")
    return replace(found, status=whole.status, message=whole.message)


def _result(found: Explanation, result: Result) -> Result:
    """For the reports."""
    rows = found.rows()
    lines = [rows.pop("result", ""), *(f"{label}: {text}" for label, text in rows.items())]
    result.status, result.message = found.status, "\n".join(filter(None, lines)) or None
    result.fails, result.options, result.layer_errors = found.failed, found.options, found.layers
    return result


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
