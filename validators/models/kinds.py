"""The one place that tells the kinds of model apart."""

from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Model
from nnconv.validators.models.graph_model import GraphModel
from nnconv.validators.models.onnx_model import OnnxModel
from nnconv.validators.models.source_model import SourceModel


def source_model(model: Model) -> SourceModel:
    return GraphModel(model) if isinstance(model, Graph) else OnnxModel(model)
