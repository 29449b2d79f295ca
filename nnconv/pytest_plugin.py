"""The pytest plugin: `pytest --nnconv` collects fixture files, one test for each case and device.

Without that option it only adds the options below, and imports nothing more.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("nnconv", "nnconv fixtures as tests").addoption
    add("--nnconv", action="store_true", help="collect nnconv fixtures as tests")
    add("--nnconv-device", action="append", metavar="D", help="run on D (default: cpu); repeatable")
    add("--nnconv-plugin", action="append", metavar="FILE.py", help="load an nnconv plugin file")
    add("--nnconv-baseline", metavar="FILE", help="expect the failures in this baseline")
    add("--nnconv-timeout", type=float, metavar="S", help="seconds allowed for one case")
    add("--nnconv-runs", type=int, metavar="N", help="warm runs to time")
    add("--nnconv-platform", metavar="P", help="the NPU to compile for")
    add("--nnconv-option", action="append", metavar="KEY=VALUE", help="an option of the runtime")
    add("--nnconv-data", metavar="PATH", help="the samples to run")
    add("--nnconv-against", metavar="MODEL|DEVICE", help="what gives the expected values")
    add("--nnconv-require", action="append", metavar="RULE", help="a rule such as 'snr>=40'")
    add("--nnconv-atol", type=float, metavar="X", help="the absolute tolerance")
    add("--nnconv-rtol", type=float, metavar="X", help="the relative tolerance")
    add("--nnconv-mask", metavar="INPUT", help="compare only where this input is not 0")
    add("--nnconv-save-outputs", metavar="DIR", help="save inputs and outputs in DIR/CASE/DEVICE")
    for flag, meaning in {
        "strict": "fail a case that passes only at float16",
        "allow-unsupported": "skip a case that the device does not support",
        "allow-fallback": "let the CPU run the nodes that the device lacks",
        "skip-missing": "skip the cases of a device that is not here",
        "compile-only": "ask the device's compiler, and run nothing",
        "no-optimize": "test the literal translation",
        "fast-math": "allow forms that may exceed WPT's budgets",
    }.items():
        add(f"--nnconv-{flag}", action="store_true", help=meaning)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.nnconv or config.option.nnconv_device:
        from nnconv.api.pytest_items import FixtureCollection

        config.pluginmanager.register(FixtureCollection(config), "nnconv-fixtures")
