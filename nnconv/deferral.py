"""Imports onnxscript without the parts that nnconv never uses, which take most of the time.

Those are SymPy, for onnx_ir's arithmetic on dimensions, and onnxscript's own optimiser. If
anything does ask for one, the real module is imported at that moment. Only nnconv's own
processes do this: onnxscript is left holding stand-ins, which a user's program must never see.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

_DEFERRED = ("sympy", "onnx_ir._symbolic_shapes", "onnxscript.optimizer", "onnxscript.rewriter")


def import_onnxscript() -> None:
    stand_ins = {name: ModuleType(name) for name in _DEFERRED if name not in sys.modules}
    for stand_in in stand_ins.values():
        vars(stand_in)["__getattr__"] = partial(_real_attribute, stand_in)
    sys.modules.update(stand_ins)
    try:
        import_module("onnxscript")
    finally:
        for stand_in in stand_ins.values():
            _withdraw(stand_in)


def _real_attribute(stand_in: ModuleType, name: str) -> object:
    if name.startswith("__"):  # the import system is only looking
        raise AttributeError(name)
    _withdraw(stand_in)
    return getattr(import_module(stand_in.__name__), name)


def _withdraw(stand_in: ModuleType) -> None:
    if sys.modules.get(stand_in.__name__) is stand_in:
        del sys.modules[stand_in.__name__]
