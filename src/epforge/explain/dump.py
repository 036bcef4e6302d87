"""Writes each partition as a model, and the whole model with a function for each partition."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from onnx import FunctionProto, ModelProto, NodeProto, ValueInfoProto, helper

from epforge import __version__
from epforge.base.errors import CheckError
from epforge.explain.analysis import Analysis
from epforge.explain.flow import Tensor
from epforge.models.user import tensors
from epforge.models.user.extract import extract, save_standalone
from epforge.models.user.graphs import Scope, in_running_order, needs, replace_nodes, scopes
from epforge.models.user.offered import PlacedNode

DOMAIN = "epforge"
WHOLE = "partitioned.onnx"


def write_dump(analysis: Analysis, origin: str, folder: Path) -> None:
    """`origin` says what the graph is, and goes into each file."""
    offered = analysis.offered
    # Without the hints, so that a dimension that was free stays free.
    declared = dict(zip(offered.scopes, tensors.infer(offered.model), strict=True))

    def values(boundary: Iterable[Tensor]) -> list[ValueInfoProto]:
        return [_value(each, declared[each.scope], analysis.types[each.scope]) for each in boundary]

    def save(model: ModelProto, name: str) -> None:
        model.doc_string = origin
        model.producer_name, model.producer_version = "epforge", __version__
        save_standalone(model, offered.folder, folder / name)

    for number, nodes in enumerate(offered.partitions, 1):
        inputs, outputs = analysis.flow.entering(nodes), analysis.flow.leaving(nodes)
        protos = [node.proto for node in nodes]
        model = extract(
            offered.model, protos, values(inputs), values(outputs), nodes[0].scope.weights
        )
        model.graph.name = f"partition_{number}"
        save(model, f"partition_{number}.onnx")

    whole = _with_functions(analysis)
    main = offered.scopes[0]
    for value in (*whole.graph.input, *whole.graph.output):
        if value.type.HasField("tensor_type") or not value.type.WhichOneof("value"):
            value.type.CopyFrom(values([Tensor(value.name, main, None)])[0].type)
    save(whole, WHOLE)


def _value(tensor: Tensor, declared: tensors.Types, measured: tensors.Types) -> ValueInfoProto:
    """The ONNX checker wants at least the rank of a model's inputs and outputs."""
    name = tensor.name
    if name in declared and declared[name].tensor_type.HasField("shape"):
        return ValueInfoProto(name=name, type=declared[name])
    if name not in measured:
        raise CheckError(f"--dump needs the type of the tensor {name!r}, which is unknown.")
    known = measured[name].tensor_type
    shape = [None] * len(known.shape.dim) if known.HasField("shape") else None
    return helper.make_tensor_value_info(name, known.elem_type, shape)


def _with_functions(analysis: Analysis) -> ModelProto:
    offered = analysis.offered
    model = ModelProto()
    model.CopyFrom(offered.model)
    twins = dict(zip(offered.scopes, scopes(model), strict=True))
    placed: dict[Scope, list[PlacedNode]] = defaultdict(list)
    for node in offered.nodes:
        placed[node.scope].append(node)

    # Subgraphs first, because a graph's nodes are copied along with theirs.
    for scope in reversed(offered.scopes):
        graph, nodes, inner = twins[scope].graph, [], set()
        for node, twin in zip(placed[scope], graph.node, strict=True):
            if node.partition is None:
                nodes.append(twin)
            elif node is (partition := offered.partitions[node.partition - 1])[0]:
                function, call = _function(analysis, partition)
                model.functions.append(function)
                nodes.append(call)
                inner |= {name for each in function.node for name in each.output} - {*call.output}
        replace_nodes(graph, in_running_order(nodes))
        visible = [value for value in graph.value_info if value.name not in inner]
        del graph.value_info[:]
        graph.value_info.extend(visible)
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model


def _function(analysis: Analysis, nodes: list[PlacedNode]) -> tuple[FunctionProto, NodeProto]:
    """A function cannot hold initializers, so its weights are among its inputs."""
    name, protos = f"partition_{nodes[0].partition}", [node.proto for node in nodes]
    inputs = needs(protos)
    outputs = [tensor.name for tensor in analysis.flow.leaving(nodes)]
    opsets = list(analysis.offered.model.opset_import)
    return (
        helper.make_function(DOMAIN, name, inputs, outputs, protos, opsets),
        helper.make_node(name, inputs, outputs, f"{DOMAIN}.{name}", domain=DOMAIN),
    )
