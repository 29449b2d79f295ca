"""Loads plugins: the built-in ones, installed ones, then files named with --plugin.

A plugin is a module with any of `OPERATORS`, `BACKENDS`, `TFJS_OPERATORS` and `TFJS_LAYERS`.
"""

import importlib.util
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from nnconv.converter.errors import PluginError, PluginWarning, quoted
from nnconv.converter.graph.operator import Operator
from nnconv.converter.source import Extensions
from nnconv.plugins import backends, operators
from nnconv.plugins.backend import Backend

GROUPS = ("nnconv.operators", "nnconv.backends")
BUILT_IN = "built in"
_EXPORTS = ("OPERATORS", "BACKENDS", "TFJS_OPERATORS", "TFJS_LAYERS")


@dataclass
class Plugins:
    """All that the loaded plugins provide."""

    operators: dict[str, Operator] = field(default_factory=dict)
    backends: dict[str, Backend] = field(default_factory=dict)
    tfjs_operators: dict[str, Callable[..., Any]] = field(default_factory=dict)
    tfjs_layers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    providers: dict[str, str] = field(default_factory=dict)
    """The plugin that each operator comes from."""

    @property
    def extensions(self) -> Extensions:
        return Extensions(self.operators, self.tfjs_operators, self.tfjs_layers)

    def add(self, provider: str, module: ModuleType) -> None:
        """Take all that a module exports, or, if any of it is wrong, nothing."""
        new_operators = _listed(module, "OPERATORS", Operator)
        new_backends = _listed(module, "BACKENDS", Backend)
        for operator in new_operators:
            if operator.name in self.operators and not operator.replaces:
                owner = self.providers[operator.name]
                cause = f"the operator {quoted(operator.name)} already exists ({owner})"
                raise PluginError(cause, "to take its place, pass replaces=True to Operator")
        for backend in new_backends:
            if backend.name in self.backends:
                raise PluginError(f"the backend {quoted(backend.name)} already exists")
        self.tfjs_operators.update(getattr(module, "TFJS_OPERATORS", {}))
        self.tfjs_layers.update(getattr(module, "TFJS_LAYERS", {}))
        self.operators.update((operator.name, operator) for operator in new_operators)
        self.providers.update((operator.name, provider) for operator in new_operators)
        self.backends.update((backend.name, backend) for backend in new_backends)


def load_plugins(files: Sequence[Path] = ()) -> Plugins:
    """A broken installed plugin is a PluginWarning. A broken file raises PluginError."""
    plugins = Plugins()
    for module in _built_in_modules():
        plugins.add(BUILT_IN, module)
    installed = entry_points()
    modules = {
        point.module: point.name for group in GROUPS for point in installed.select(group=group)
    }
    for module_name, name in sorted(modules.items()):
        try:
            _load(plugins, name, partial(import_module, module_name))
        except PluginError as error:
            warnings.warn(str(error), PluginWarning, stacklevel=1)
    for file in dict.fromkeys(map(Path, files)):
        _load(plugins, str(file), partial(_import_file, file))
    return plugins


def _load(plugins: Plugins, name: str, importer: Callable[[], ModuleType]) -> None:
    try:
        module = importer()
        if not any(hasattr(module, export) for export in _EXPORTS):
            raise PluginError(f"it defines none of {', '.join(_EXPORTS)}")
        plugins.add(name, module)
    except PluginError as error:
        raise error.at(f"plugin {name}") from None
    except (Exception, SystemExit) as error:
        cause = f"it failed to import: {type(error).__name__}: {error}"
        raise PluginError(cause).at(f"plugin {name}") from error


def _built_in_modules() -> Iterator[ModuleType]:
    for package in (operators, backends):
        for module in pkgutil.iter_modules(package.__path__):
            yield import_module(f"{package.__name__}.{module.name}")


def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"nnconv_plugin_{file.stem}", file)
    if spec is None or spec.loader is None or not file.is_file():
        raise PluginError("there is no Python file of that name")
    # Type annotations are resolved through sys.modules.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _listed(module: ModuleType, export: str, kind: type) -> list[Any]:
    items = getattr(module, export, [])
    if not isinstance(items, list | tuple) or not all(isinstance(item, kind) for item in items):
        raise PluginError(f"{export} must be a list of {kind.__name__} objects")
    return list(items)
