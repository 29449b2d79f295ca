"""The converter of each TensorFlow operator: `convert(b, node, *inputs)` returns its outputs.

Where tfjs and TensorFlow give different numbers, these follow tfjs. Where tfjs ignores an
attribute so that the model cannot run, they follow TensorFlow.
"""

from importlib import import_module
from pkgutil import iter_modules

from nnconv.converter.frontends.tfjs.operators.spectral import with_complex_numbers

_MODULES = [import_module(module.name) for module in iter_modules(__path__, f"{__name__}.")]

OPERATORS = with_complex_numbers(
    {name: f for module in _MODULES for name, f in getattr(module, "OPERATORS", {}).items()}
)
