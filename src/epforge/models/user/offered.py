"""The graph as ORT offers it to a provider, and the provider's answer for each node."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from epforge.base.errors import CheckError
from epforge.models.user.file import opening_error, ort_message
from epforge.models.user.graphs import Scope, all_nodes, rename_shadows, scopes
from epforge.models.user.subject import Subject
from epforge.smoke.plugin import Plugin, open_on_cpu, write_optimized

#: From this IR version on a model may have functions, and need not list its weights as inputs.
_IR_VERSION = 8
_IR_VERSION_OF_DEFAULT_INPUTS = 4

_Key = tuple[str, str, str]


@dataclass(eq=False)
class PlacedNode:
    proto: NodeProto
    scope: Scope
    #: From 1, or None on the CPU.
    partition: int | None = None
    #: Why it is on the CPU, for programs and for people.
    code: str = "other"
    reason: str = ""


@dataclass(frozen=True)
class Offered:
    #: Its weights are external data in `folder`.
    model: onnx.ModelProto
    folder: Path
    scopes: list[Scope]
    #: A graph at a time, each in running order.
    nodes: list[PlacedNode]
    partitions: list[list[PlacedNode]]
    #: The operators of the refused nodes that ORT then replaced by their parts.
    spelled_out: list[str]


def optimized_model(subject: Subject, folder: Path, plugin: Plugin | None) -> onnx.ModelProto:
    """With a plugin, this also leaves the provider's report in `folder`."""
    path = folder / "optimized.onnx"
    options = {**subject.options, "report_file": str(folder / "report.json")}
    try:
        write_optimized(subject.path, path, plugin, options, optimize=subject.optimize)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        if "This is an invalid model" in str(error) and _opens_on_cpu(subject.path):
            raise CheckError(
                f"ONNX Runtime runs the model {subject.path}, but this version fails to write out "
                f"its graph: {ort_message(error)}",
                "Upgrade onnxruntime. 1.24 fails on some models with subgraphs.",
            ) from None
        raise opening_error(subject.path, error) from None
    model = onnx.load(path, load_external_data=False)

    for scope in scopes(model):
        scope.graph.initializer.extend(map(_dense, scope.graph.sparse_initializer))
        del scope.graph.sparse_initializer[:]
        for node in scope.graph.node:
            if isinstance(node.name, bytes):  # It is not UTF-8. The report is read likewise.
                node.name = node.name.decode(errors="replace")
        if model.ir_version < _IR_VERSION_OF_DEFAULT_INPUTS:
            inputs = [value for value in scope.graph.input if value.name not in scope.weights]
            del scope.graph.input[:]
            scope.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, _IR_VERSION)
    # ORT imports every domain that it knows.
    domains = {"", *(node.domain for node in all_nodes(model.graph.node))}
    versions = {
        "" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import
    }
    del model.opset_import[:]
    model.opset_import.extend(
        helper.make_opsetid(domain, versions[domain]) for domain in versions if domain in domains
    )
    return model


def _opens_on_cpu(path: Path) -> bool:
    try:
        open_on_cpu(path)
    except Exception:  # ORT's exceptions have no base class of their own.
        return False
    return True


def _dense(sparse: SparseTensorProto) -> TensorProto:
    """A provider sees it so. ORT writes a sparse one's indices flat."""
    values = numpy_helper.to_array(sparse.values)
    array = np.zeros(sparse.dims, values.dtype)
    array.flat[numpy_helper.to_array(sparse.indices)] = values
    return numpy_helper.from_array(array, sparse.values.name)


def offer(plugin: Plugin, subject: Subject, folder: Path) -> Offered:
    model = optimized_model(subject, folder, plugin)
    report_file = folder / "report.json"
    offered = _match(model, folder, report_file)
    if offered.spelled_out and offered.partitions:
        # ORT offers the parts once it has fused the first partitions, and that can split them
        # further. Only a real session shows it, and ORT is slow to open one with many partitions.
        options = {**subject.options, "report_file": str(folder / "real.json")}
        try:
            plugin.open(subject.path, options=options, optimize=subject.optimize, allow_cpu=True)
        except Exception as error:  # ORT's exceptions have no base class of their own.
            raise opening_error(subject.path, error) from None
        offered = _match(model, folder, folder / "real.json")
    rename_shadows(model.graph)
    return offered


def _match(model: onnx.ModelProto, folder: Path, report_file: Path) -> Offered:
    report = json.loads(report_file.read_text(encoding="utf-8", errors="replace"))
    graphs = scopes(model)
    nodes = [PlacedNode(proto, scope) for scope in graphs for proto in scope.graph.node]
    # Names are unique only within a graph.
    free: dict[_Key, dict[Scope, PlacedNode]] = defaultdict(dict)
    for node in nodes:
        free[_key_of_node(node.proto)][node.scope] = node

    # The report may also have partitions of the graph as it was before ORT optimised it.
    refused = {_key(entry) for entry in report["refusals"]}
    certainly_refused = {key for key in refused if len(free[key]) == 1}
    partitions = []
    for entry in reversed(report["partitions"]):
        keys = [_key(each) for each in entry["nodes"]]
        homes = [scope for scope in free[keys[0]] if all(scope in free[key] for key in keys)]
        if homes and certainly_refused.isdisjoint(keys):
            partitions.append([free[key].pop(homes[0]) for key in keys])

    spelled_out = []
    for entry in report["refusals"]:
        if candidates := free[_key(entry)]:
            node = candidates.popitem()[1]
            node.code, node.reason = entry.get("code", node.code), entry["reason"]
        elif not entry["domain"] and _is_function(entry["op_type"]):
            spelled_out.append(entry["op_type"])

    place = {node: index for index, node in enumerate(nodes)}
    for partition in partitions:
        partition.sort(key=place.__getitem__)
    partitions.sort(key=lambda partition: place[partition[0]])
    for number, partition in enumerate(partitions, 1):
        for node in partition:
            node.partition = number
    if nodes and not partitions and not report["refusals"]:
        raise CheckError("The provider gave no answer for any node.", "--verbose shows its log.")
    for node in nodes:
        if node.partition is None and not node.reason:
            node.reason = "ONNX Runtime did not give it to the provider"
    return Offered(model, folder, graphs, nodes, partitions, spelled_out)


def _key(entry: Mapping[str, Any]) -> _Key:
    return entry["name"], entry["op_type"], entry.get("output", "")


def _key_of_node(node: NodeProto) -> _Key:
    return node.name, node.op_type, "" if node.name else next(iter(node.output), "")


def _is_function(op_type: str) -> bool:
    if not onnx.defs.has(op_type):
        return False
    schema = onnx.defs.get_schema(op_type)
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]
