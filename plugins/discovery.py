"""Loads plugins: the built-in ones, installed ones, then files named with --plugin.

A plugin is a module that defines any field of `Plugins` in capitals, such as `OPERATORS`.
"""

import importlib.util
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from nnconv.converter.errors import PluginError, PluginWarning, quoted
from nnconv.converter.frontends.formats import Format
from nnconv.converter.graph.operator import Operator
from nnconv.converter.passes.framework import Pass
from nnconv.converter.source import Extensions
from nnconv.converter.target import Target
from nnconv.plugins.backend import Backend
from nnconv.plugins.devices import target_for
from nnconv.plugins.report import ReportFormat

GROUPS = ("nnconv.plugins", "nnconv.operators", "nnconv.backends")
"""The entry-point groups. A module in any of them may define every kind of plugin."""
BUILT_IN = "built in"
_BUILT_IN_MODULES = (
    "nnconv.plugins.operators.*",
    "nnconv.plugins.backends.*",
    "nnconv.plugins.formats",
    "nnconv.converter.passes.schedule",
    "nnconv.validators.reports",
)
"""`.*` stands for each module of a package. They import nothing heavy until it is used."""


@dataclass
class Plugins:
    """All that the loaded plugins provide, in the order of loading.

    Each field is a kind of plugin. A module lists objects that have a `name`, or maps names to
    functions.
    """

    operators: dict[str, Operator] = field(default_factory=dict)
    backends: dict[str, Backend] = field(default_factory=dict)
    formats: dict[str, Format] = field(default_factory=dict)
    passes: list[Pass] = field(default_factory=list)
    reports: dict[str, ReportFormat] = field(default_factory=dict)
    tfjs_operators: dict[str, Callable[..., Any]] = field(default_factory=dict)
    tfjs_layers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    shape_inferrers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    providers: dict[tuple[str, str], str] = field(default_factory=dict)
    """The plugin that each thing comes from, by keys such as `("operators", "relu")`."""

    @property
    def extensions(self) -> Extensions:
        return Extensions(
            self.operators,
            self.formats,
            self.tfjs_operators,
            self.tfjs_layers,
            self.shape_inferrers,
        )

    def target(self, device: str) -> Target:
        return replace(target_for(device, self.backends), optimizations=self.passes)

    def add(self, provider: str, module: ModuleType) -> None:
        """Take all that a module defines, or, if any of it is wrong, nothing."""
        new = {kind: _defined(module, kind.upper(), item) for kind, item in _KINDS.items()}
        providers = dict(self.providers)
        for kind, items in new.items():
            for name, item in items:
                if (kind, name) in providers and kind not in _MAY_SHARE_NAMES:
                    _refuse_clash(kind, item, providers[kind, name])
                providers[kind, name] = provider
        self.providers = providers
        for kind, items in new.items():
            if isinstance(table := getattr(self, kind), list):
                table.extend(item for _, item in items)
            else:
                table.update(items)


_KINDS = {x.name: get_args(x.type)[-1] for x in fields(Plugins) if x.name != "providers"}
_EXPORTS = [kind.upper() for kind in _KINDS]
# A pass may run several times. Of two converters, the later is used.
_MAY_SHARE_NAMES = ("passes", "tfjs_operators", "tfjs_layers", "shape_inferrers")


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
    for name in _BUILT_IN_MODULES:
        module = import_module(name.removesuffix(".*"))
        if name.endswith(".*"):
            parts = pkgutil.iter_modules(module.__path__, f"{module.__name__}.")
            yield from (import_module(part.name) for part in parts)
        else:
            yield module


def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"nnconv_plugin_{file.stem}", file)
    if spec is None or spec.loader is None or not file.is_file():
        raise PluginError("there is no Python file of that name")
    # Type annotations are resolved through sys.modules.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _defined(module: ModuleType, export: str, item: object) -> Iterable[tuple[str, Any]]:
    if (given := getattr(module, export, None)) is None:
        return []
    if not isinstance(item, type):
        if isinstance(given, Mapping) and all(map(callable, given.values())):
            return given.items()
        raise PluginError(f"{export} must map names to functions")
    if isinstance(given, list | tuple) and all(isinstance(x, item) for x in given):
        return [(x.name, x) for x in given]
    raise PluginError(f"{export} must be a list of {item.__name__} objects")


def _refuse_clash(kind: str, item: Any, owner: str) -> None:
    replaces = getattr(item, "replaces", None)
    if not replaces:
        cause = f"the {kind.removesuffix('s')} {quoted(item.name)} already exists ({owner})"
        way_out = "rename it" + ("" if replaces is None else ", or pass replaces=True")
        raise PluginError(cause, way_out)
