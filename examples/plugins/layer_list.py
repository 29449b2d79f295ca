"""A format: a text file with a layer on each line, and its weights in CSV files beside it.

nnconv validate layer_list --plugin layer_list.py
"""

import numpy as np

from nnconv.plugins import api


def build(document: api.Document, reading: api.Reading) -> api.Graph:
    b = api.Builder(reading.extensions.operators)
    x = None
    for number, line in enumerate(document.text.splitlines(), 1):
        with api.located(f"line {number}"):
            match line.split():
                case []:
                    pass
                case ["input", size] if size.isdecimal() and x is None:
                    x = b.input("x", api.Desc(api.FLOAT32, (api.Symbol.named("batch"), int(size))))
                case ["dense", name] if x:
                    file = reading.file_beside(document.path, name)
                    x = b.matmul(x, np.loadtxt(file, delimiter=",", ndmin=2, encoding="utf-8-sig"))
                case [activation] if x:
                    x = b.call(activation, x)
                case _:
                    raise api.InputError("expected `input N`, then `dense FILE` or an activation")
    if x is None:
        raise api.InputError("it has no layers")
    b.graph.output("y", x)
    return reading.finish(b.graph)


def read(document: api.Document, reading: api.Reading) -> list[api.Source]:
    return [api.Source(document.path, document.stem, lambda: build(document, reading))]


FORMATS = [api.Format("layer list", read, suffixes=[".layers"])]
