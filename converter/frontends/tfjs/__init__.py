"""TensorFlow.js models: a `model.json` and its weight shards.

graph_model.py, operators/    a TensorFlow graph, node by node
layers_model.py, layers/      a Keras model, layer by layer
frameworks.py, masks.py       whose numbers that model gives, and how its masks travel
blocks/                       what both are made of, in terms of WebNN operators
"""

from nnconv.converter.errors import located
from nnconv.converter.frontends.document import Document, checked
from nnconv.converter.frontends.tfjs.artifacts import Artifacts, Weights, with_whole_numbers
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Reading, Source


def read(document: Document, reading: Reading) -> list[Source]:
    manifest = with_whole_numbers(checked(document.json, dict).get("weightsManifest") or [])
    artifacts = checked({**document.json, "weightsManifest": manifest}, Artifacts)

    def build() -> Graph:
        if "node" in artifacts.model_topology:
            from nnconv.converter.frontends.tfjs.graph_model import convert
        else:
            from nnconv.converter.frontends.tfjs.layers_model import convert
        with located(document.path):
            weights = Weights(artifacts.weights_manifest, document.path, reading)
            graph = convert(artifacts, weights, reading)
        graph.nodes = graph.live_nodes()
        return graph

    return [Source(document.path, document.stem, build)]
