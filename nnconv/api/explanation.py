"""`nnconv explain`."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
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
from nnconv.validators.cases.case import DataCase
from nnconv.validators.cases.data_cases import data_cases
from nnconv.validators.cases.recording import as_fixture, write_onnx_fixture
from nnconv.validators.cases.search import find_fixtures
from nnconv.validators.explain.explainer import Reproducer
from nnconv.validators.explain.findings import Explanation
from nnconv.validators.explain.inquiry import Inquiry, Wanted
from nnconv.validators.options import DEFAULT_TIMEOUT, Criteria, CriteriaKeywords, RunOptions
from nnconv.validators.results import Report, Result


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
    fixtures = {fixture.path: fixture for fixture in find_fixtures([Path(path)])}

    @cache
    def validated() -> list[Result]:
        rules = [*map(str, run.criteria.require)]  # those that were given may be an iterator
        given = {**shared, **criteria, "require": rules, "options": options, "verbose": verbose}
        return validate(path, devices=device, jobs=1, runs=0, **given).results

    if settings.tune or run.criteria.save_outputs:  # the experiments use the choices that it saves
        validated()
    explanations, results, reproducers = [], [], []
    # The worker starts first: a process that has computed nothing yet can be forked.
    with closing(Inquiry(device, run, validated, verbose)) as inquiry:
        reading = inquiry.context.reading
        cases = data_cases(Path(path), reading, select, run.criteria)
        refuse_overwriting(files, reading.files)
        if output is not None:
            _check_output(Path(output), [*reading.files], [case for _, case in cases])
        wanted = Wanted(layers, reproducer=output is not None, is_only_case=len(cases) == 1)
        for index, (file, case) in enumerate(cases):
            found, result, reproducer = inquiry.explain(fixtures[file], index, case, wanted)
            explanations.append(found)
            results.append(result)
            if reproducer is not None and output is not None:
                reproducers.append((found, reproducer))
            if progress is not None:
                progress(found)
    reading.refuse_unused_shapes()
    refuse_overwriting(files, reading.files)
    if output is not None and reproducers:
        refuse_overwriting([Path(output)], reading.files)
        _write(Path(output), reproducers, force)
    report = Report(nnconv=__version__, devices=[inquiry.runner.used], results=results)
    report.exit_status, report.seconds = int(bool(report.failures)), time.monotonic() - start
    write_reports(report, files)
    return explanations


def _check_output(output: Path, read: Sequence[Path], cases: Sequence[DataCase]) -> None:
    is_onnx = any(file.suffix.lower() == ".onnx" for file in read)
    if is_onnx == (output.suffix.lower() == ".json"):
        wanted = "a folder, for an ONNX model" if is_onnx else "a .json file"
        raise InputError(f"-o has to be {wanted}").at(output)
    target = output / "model.onnx" if is_onnx else output
    refuse_overwriting([target], read)
    samples = {case.criteria.data.resolve() for case in cases if case.criteria.data}
    if is_onnx and output.resolve() in samples:
        raise InputError("it holds the samples of --data", "give -o another folder").at(output)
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
