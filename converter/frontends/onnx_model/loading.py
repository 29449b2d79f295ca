"""Parses an ONNX file. Large weights stay on disk, and external data inside the model's folder."""

from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

from nnconv.converter.errors import InputError, NnconvError, quoted
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.onnx_model import checking, skimming
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.graph.weights import StoredTensor
from nnconv.converter.limits import MAX_OPERATORS
from nnconv.converter.settings import EXTERNAL_DATA_BYTES
from nnconv.converter.source import Reading

_LFS_POINTER = b"version https://git-lfs"


def load(document: Document, reading: Reading) -> ir.Model:
    model = _deserialize(_parse(document))
    for graph in model.graphs():
        for x in graph.initializers.values():
            if x.const_value is not None:
                x.const_value = _resolved(x.const_value, document.path, reading)
    for attributes in _attribute_sets(model):
        for name, attribute in list(attributes.items()):
            if attribute.is_ref() or attribute.value is None:
                continue
            if attribute.type is ir.AttributeType.TENSOR:
                tensor = _resolved(attribute.value, document.path, reading)
                attributes[name] = ir.AttrTensor(name, tensor)
            elif attribute.type is ir.AttributeType.TENSORS:
                tensors = [_resolved(t, document.path, reading) for t in attribute.value]
                attributes[name] = ir.AttrTensors(name, tensors)
    return model


def _parse(document: Document) -> onnx.ModelProto:
    with suppress(OSError, ValueError, DecodeError):  # reading all of it says what is wrong
        if document.path.stat().st_size > EXTERNAL_DATA_BYTES:
            proto = skimming.skim(document.path)
            if proto.HasField("graph"):
                return proto
    return parse_model(document.data)


def parse_model(data: bytes) -> onnx.ModelProto:
    if data.startswith(_LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the model", "run `git lfs pull`")
    try:
        proto = onnx.load_model_from_string(data)
    except DecodeError, UnicodeDecodeError:
        raise InputError("this is not an ONNX model, or it is cut short") from None
    if not proto.HasField("graph"):
        raise InputError("this is not an ONNX model: it has no graph")
    return proto


def load_tensor(path: Path, reading: Reading) -> ir.TensorProtocol:
    """The tensor in a .pb file."""
    try:
        tensor = ir.serde.deserialize_tensor(onnx.load_tensor_from_string(Document(path).data))
    except DecodeError, ir.serde.SerdeError:
        raise InputError("this is not an ONNX tensor") from None
    return _resolved(tensor, path, reading)


def _deserialize(proto: onnx.ModelProto) -> ir.Model:
    if len(proto.graph.node) > MAX_OPERATORS:
        raise InputError(f"the graph is past the limit of {MAX_OPERATORS:,} operators")
    if proto.graph.sparse_initializer:
        raise InputError("sparse initializers are not supported", "store them as dense tensors")
    for opset in proto.opset_import:
        if not isinstance(opset.domain, str):
            raise checking.invalid("the name of an opset is not UTF-8")
        if opset.domain == "ai.onnx":
            opset.domain = ""
    try:
        with checking.quietly():
            return ir.serde.deserialize_model(proto)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise checking.invalid(cause) from None


def _attribute_sets(model: ir.Model) -> Iterator[MutableMapping[str, ir.Attr]]:
    for node in model.graph.all_nodes():
        yield node.attributes
    for function in model.functions.values():
        yield function.attributes
        yield from (node.attributes for node in function.all_nodes())


def _resolved(tensor: ir.TensorProtocol, owner: Path, reading: Reading) -> ir.TensorProtocol:
    """A tensor of the file `owner`, once its data is known to be there and of the right size."""
    try:
        shape = tensor.shape.numpy()
        if min(shape, default=0) < 0:
            raise InputError(f"its shape {shape_text(shape)} has a negative size")
        if not isinstance(tensor, ir.ExternalTensor):
            tensor.numpy()
            return tensor
        location = str(tensor.location)
        path = owner if location == skimming.SAME_FILE else reading.file_beside(owner, location)
        stored = StoredTensor(path, tensor.offset or 0, tensor.dtype, shape)
        if tensor.length not in (None, stored.nbytes):
            raise InputError(f"its data has {tensor.length:,} bytes, not {stored.nbytes:,}")
        stored.name = tensor.name
        return stored
    except NnconvError as error:
        raise error.at(f"tensor {quoted(tensor.name or '')}") from None
    except ValueError, TypeError, AssertionError, MemoryError:
        cause = "its data does not match its type and shape"
        raise InputError(cause).at(f"tensor {quoted(tensor.name or '')}") from None
