import pytest

from nnconv.converter.settings import Settings
from nnconv.converter.source import Reading
from nnconv.validators.cases.reader import read_cases
from nnconv.validators.options import RunOptions
from nnconv.validators.results import Result
from nnconv.validators.runner.case_runner import run_case
from nnconv.validators.runner.device_under_test import open_under_test


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def cases(plugins):
    return lambda path, **settings: read_cases(
        path, Reading(plugins.extensions, Settings(**settings))
    )


@pytest.fixture
def results(plugins, cases):
    """Validates a file in this process, and gives each case's result by name."""

    def results(path, device="ort:cpu"):
        options = RunOptions(runs=0)
        engine = open_under_test(device, plugins, options)
        found = {}
        for case in cases(path):
            found[case.name] = Result(file=str(path), case=case.name, device=device, status="error")
            run_case(case, engine, options, found[case.name])
        return found

    return results


@pytest.fixture
def statuses(results):
    return lambda *given: {name: result.status for name, result in results(*given).items()}
