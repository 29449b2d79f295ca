"""Small fixtures, and a way to run one in this process."""

from pathlib import Path

from nnconv import Settings
from nnconv.converter.source import Reading
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.cases.reader import read_cases
from nnconv.validators.options import RunOptions
from nnconv.validators.results import Result
from nnconv.validators.runner.case_runner import run_case
from nnconv.validators.runner.device_under_test import open_under_test
from tests.core.graphs import step, tensor

FAULTY = Path(__file__).with_name("faulty_backend.py")
WITH_FAULTY = Settings(plugins=[FAULTY])
PLUGINS = load_plugins([FAULTY])


def case(name, inputs, steps, expected=None, tolerance=None):
    outputs = {"outputs": ["y"]} if expected is None else {"expectedOutputs": {"y": expected}}
    rule = tolerance and {"metricType": tolerance[0], "value": tolerance[1]}
    graph = {"inputs": inputs, "operators": steps, **outputs}
    return {"name": name, "graph": graph, "tolerance": rule}


def relu(name, x="x", expected=(0, 2)):
    """With the faulty backend, the input's name `x` chooses what goes wrong."""
    wanted = tensor([len(expected)], list(expected))
    return case(name, {x: tensor([2], [-1, 2])}, [step("relu", "y", x)], wanted, ("ATOL", 0.001))


def run(subject, device="cpu", **options):
    options = RunOptions(threads=1, **options)
    if isinstance(subject, Path):
        (subject,) = read_cases(subject, Reading(PLUGINS.extensions, options.settings))
    labels = ("compile-only",) * options.compile_only
    result = Result(file="", case=subject.name, device=device, status="error", labels=labels)
    run_case(subject, open_under_test(device, PLUGINS, options), options, result)
    return result


def statuses(report):
    return [result.status for result in report.results]
