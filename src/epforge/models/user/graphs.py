"""Walks over an ONNX graph and its subgraphs."""

import heapq
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto


@dataclass(frozen=True, eq=False)
class Scope:
    graph: GraphProto
    parent: Self | None
    #: Empty for the model's own graph, and otherwise like "loop_1/body".
    label: str
    #: Its initializers, and those of the graphs around it.
    weights: ChainMap[str, TensorProto]
    #: The node that has it as an attribute.
    holder: NodeProto | None = None


def scopes(model: ModelProto) -> list[Scope]:
    """The model's graph first, and each subgraph after the graph that holds it."""
    found = [Scope(model.graph, None, "", ChainMap(_initializers(model.graph)))]
    for scope in found:
        for node in scope.graph.node:
            for name, graph in subgraphs(node):
                label = "/".join(filter(None, [scope.label, node_name(node), name]))
                weights = scope.weights.new_child(_initializers(graph))
                found.append(Scope(graph, scope, label, weights, node))
    return found


def _initializers(graph: GraphProto) -> dict[str, TensorProto]:
    return {tensor.name: tensor for tensor in graph.initializer}


def subgraphs(node: NodeProto) -> list[tuple[str, GraphProto]]:
    return [(each.name, each.g) for each in node.attribute if each.HasField("g")]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for _, graph in subgraphs(node):
            yield from all_nodes(graph.node)


def stored_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """From every place where a model can hold one."""
    graphs = [model.graph]
    for training in model.training_info:
        graphs += [training.initialization, training.algorithm]
    for graph in graphs:
        yield from _graph_tensors(graph)
    for function in model.functions:
        yield from _attribute_tensors(function.attribute_proto)
        for node in function.node:
            yield from _attribute_tensors(node.attribute)


def _graph_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    for node in graph.node:
        yield from _attribute_tensors(node.attribute)


def _attribute_tensors(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for each in attributes:
        yield from [each.t] if each.HasField("t") else each.tensors
        for sparse in (
            [each.sparse_tensor] if each.HasField("sparse_tensor") else each.sparse_tensors
        ):
            yield from (sparse.values, sparse.indices)
        for graph in [each.g] if each.HasField("g") else each.graphs:
            yield from _graph_tensors(graph)


def node_name(node: NodeProto) -> str:
    """A node without a name goes by its first output, as in the option exclude_nodes."""
    return str(node.name or next(filter(None, node.output), node.op_type))


def reads(node: NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for _, graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(writes(graph.node))
        wanted = [*needs(graph.node), *(value.name for value in graph.output)]
        names += [name for name in wanted if name not in own]
    return list(dict.fromkeys(names))


def writes(nodes: Iterable[NodeProto]) -> list[str]:
    return [name for node in nodes for name in node.output if name]


def needs(nodes: Sequence[NodeProto]) -> list[str]:
    """What `nodes` read and do not make themselves."""
    own = set(writes(nodes))
    return list(dict.fromkeys(name for node in nodes for name in reads(node) if name not in own))


def last_reads(nodes: Sequence[NodeProto]) -> dict[str, int]:
    """For each value that is read, the place of its last reader."""
    return {name: place for place, node in enumerate(nodes) for name in reads(node)}


def in_running_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The order that is nearest to the given one."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    waiting = [0] * len(nodes)
    readers: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        for name in reads(node):
            if name in makers:
                waiting[index] += 1
                readers[makers[name]].append(index)
    ready = [index for index, count in enumerate(waiting) if count == 0]
    ordered = []
    while ready:
        index = heapq.heappop(ready)
        ordered.append(nodes[index])
        for reader in readers[index]:
            waiting[reader] -= 1
            if waiting[reader] == 0:
                heapq.heappush(ready, reader)
    assert len(ordered) == len(nodes), "the graph has a cycle"
    return ordered


def replace_nodes(graph: GraphProto, nodes: Sequence[NodeProto]) -> None:
    holder = GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(holder.node)


def rename_shadows(graph: GraphProto, outer: frozenset[str] = frozenset()) -> None:
    """ORT can give a value in a subgraph the name of one outside, which ONNX forbids."""
    own = set(writes(graph.node))
    for name in sorted(own & outer):
        fresh = name
        while fresh in own or fresh in outer:
            fresh += "_inner"
        own.add(fresh)
        for node in all_nodes(graph.node):
            for names in (node.input, node.output):
                names[:] = [fresh if each == name else each for each in names]
        for value in (*graph.output, *graph.value_info):
            if value.name == name:
                value.name = fresh
    inner = [each for node in graph.node for _, each in subgraphs(node)]
    visible = outer | own if inner else outer
    for each in inner:
        rename_shadows(each, visible)
