"""The type and shape of each tensor, from ONNX's inference and, where that fails, from ORT."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import onnx
from onnx import ModelProto, TensorProto, TypeProto, ValueInfoProto, helper

from epforge.models.user.extract import extract, save_scratch, untyped
from epforge.models.user.graphs import Scope, needs, scopes, writes
from epforge.smoke.plugin import open_on_cpu

#: For one graph, with those of the graphs around it.
Types = ChainMap[str, TypeProto]


def infer(model: ModelProto, shapes: Mapping[str, Sequence[int]] = {}) -> list[Types]:
    """For each of `scopes(model)`, given the shapes of some inputs."""
    copy = ModelProto()
    copy.CopyFrom(model)
    for value in copy.graph.input:
        if value.name in shapes:
            element_type = value.type.tensor_type.elem_type
            value.type.CopyFrom(helper.make_tensor_type_proto(element_type, shapes[value.name]))
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        copy = onnx.shape_inference.infer_shapes(copy, data_prop=True)
    found: dict[Scope | None, Types] = {None: ChainMap()}
    for scope in scopes(copy):
        graph = scope.graph
        types = {
            value.name: value.type
            for value in (*graph.input, *graph.value_info, *graph.output)
            if value.type.tensor_type.elem_type
            or value.type.WhichOneof("value") not in (None, "tensor_type")
        }
        for tensor in graph.initializer:
            types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        found[scope] = found[scope.parent].new_child(types)
    return [types for scope, types in found.items() if scope]


def shape_of(type_: TypeProto | None) -> tuple[int, ...] | None:
    """None unless every size is known."""
    if type_ is None or not type_.tensor_type.HasField("shape"):
        return None
    sizes = [
        dim.dim_value if dim.HasField("dim_value") else -1 for dim in type_.tensor_type.shape.dim
    ]
    return None if sizes and min(sizes) < 0 else tuple(sizes)


def bytes_of(type_: TypeProto | None) -> int | None:
    shape = shape_of(type_)
    if type_ is None or shape is None:
        return None
    return math.prod(shape) * helper.tensor_dtype_to_np_dtype(type_.tensor_type.elem_type).itemsize


def type_name(type_: TypeProto | None) -> str | None:
    if type_ is None or not type_.tensor_type.elem_type:
        return None
    return str(TensorProto.DataType.Name(type_.tensor_type.elem_type)).lower()


def complete_types(model: ModelProto, scope: Scope, folder: Path, types: Types) -> None:
    """Add the types that only ORT knows, as behind its own operators. ORT may raise."""
    nodes = scope.graph.node
    unknown = [name for name in writes(nodes) if name not in types]
    given = [name for name in needs(nodes) if name not in scope.weights]
    if not unknown or not all(name in types for name in given):
        return
    # As a model of its own, since a session shows nothing of a subgraph.
    inputs = [ValueInfoProto(name=name, type=types[name]) for name in given]
    probe = extract(model, nodes, inputs, untyped(unknown), scope.weights)
    for output in open_on_cpu(save_scratch(probe, folder)).ort.get_outputs():
        name = output.type.removeprefix("tensor(").removesuffix(")").upper()
        if name in TensorProto.DataType.keys():  # noqa: SIM118
            # ORT shows an unknown rank as that of a scalar.
            shape = output.shape or None
            types[output.name] = helper.make_tensor_type_proto(
                TensorProto.DataType.Value(name), shape
            )
