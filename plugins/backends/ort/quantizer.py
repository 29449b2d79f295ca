"""ONNX Runtime's quantization tools, which write the int8 models for every device."""

from collections.abc import Collection

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass
from onnxruntime import quantization
from onnxruntime.quantization import CalibrationMethod, QuantType, TensorsData
from onnxruntime.quantization.onnx_quantizer import ONNXQuantizer
from onnxruntime.quantization.quant_utils import QuantizationMode, add_infer_metadata

from nnconv.plugins.backend import Int8Scheme, Ranges

# The tools name their constants by adding these to a tensor's name, whether that is taken or not.
_TOOLS_SUFFIXES = ("_scale", "_zero_point")


class OrtQuantizer:
    """Uses the classes behind `quantize_static` and `quantize_dynamic`, which work on files."""

    def dynamic(self, model: ir.Model, scheme: Int8Scheme) -> ir.Model:
        # A lookup in one column holds the scales of a table's rows.
        scales = [n.name for n in model.graph if n.op_type == "Gather" and _is_column(n.inputs[0])]
        quantizer = ONNXQuantizer(
            _annotated(model),
            per_channel=True,
            reduce_range=scheme.largest_weight == 64,
            mode=QuantizationMode.IntegerOps,
            static=False,
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QUInt8,
            tensors_range=None,
            nodes_to_quantize=[],
            nodes_to_exclude=scales,
            op_types_to_quantize=["Gather", "MatMul"],
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        model = _like(model, quantizer.quantize_model())
        for node in model.graph:  # `static` would give the same name to a node of its own
            node.name = node.outputs[0].name
        return model

    def static(
        self, model: ir.Model, scheme: Int8Scheme, nodes: Collection[str], ranges: Ranges
    ) -> ir.Model:
        model, bounds = model.clone(), {}
        for name, x in ir.convenience.create_value_mapping(model.graph).items():
            if name.endswith(_TOOLS_SUFFIXES) and not (x.is_graph_input() or x.is_graph_output()):
                x.name = f"{name}_"
            if name in ranges:
                bounds[x.name] = tuple(map(np.float32, ranges[name]))
        unrounded = ["Gemm", "MatMul"] if scheme.float_products else []
        quantizer = quantization.QDQQuantizer(
            _annotated(model),
            per_channel=True,
            reduce_range=scheme.largest_weight == 64,
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QUInt8,
            tensors_range=TensorsData(CalibrationMethod.MinMax, bounds),
            nodes_to_quantize=nodes,
            nodes_to_exclude=[],
            op_types_to_quantize={node.op_type for node in model.graph},
            extra_options={"OpTypesToExcludeOutputQuantization": unrounded},
        )
        return _like(model, quantizer.quantize_model())


def _is_column(x: ir.Value | None) -> bool:
    return x is not None and x.shape is not None and x.shape[-1] == 1


def _annotated(model: ir.Model) -> onnx.ModelProto:
    """Its values have their types, which saves the tools a trip through a file to infer them."""
    proto = ir.serde.serialize_model(model)
    add_infer_metadata(proto)
    return proto


def _like(source: ir.Model, proto: onnx.ModelProto) -> ir.Model:
    """The tools' result, in order, with types, and without their signature."""
    model = ir.serde.deserialize_model(proto)
    model.graph.sort()
    # The tensors would keep the whole message alive, float weights included.
    for x in model.graph.initializers.values():
        if x.const_value is not None and x.dtype != ir.DataType.STRING:
            x.const_value = ir.Tensor(x.const_value.numpy(), x.const_value.dtype, name=x.name)
    ShapeInferencePass(strict_mode=False)(model)
    model.producer_name, model.producer_version = source.producer_name, source.producer_version
    model.metadata_props.clear()
    model.metadata_props.update(source.metadata_props)
    return model
