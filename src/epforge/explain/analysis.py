"""Turns a provider's answers into the facts that `explain` reports."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from onnx import ValueInfoProto

from epforge.base.errors import UsageError
from epforge.base.text import plural
from epforge.explain.flow import Flow, Tensor
from epforge.explain.work import estimate
from epforge.models.user import tensors
from epforge.models.user.extract import extract, save_scratch, untyped
from epforge.models.user.file import ort_message
from epforge.models.user.graphs import Scope, node_name, reads, subgraphs, writes
from epforge.models.user.inputs import seeded_inputs
from epforge.models.user.measure import measure_shapes, scopes_to_run
from epforge.models.user.offered import Offered, PlacedNode
from epforge.models.user.shapes import input_shapes
from epforge.models.user.subject import Hints
from epforge.smoke.plugin import lacks_kernel, open_on_cpu

Document = dict[str, Any]


@dataclass(frozen=True)
class Analysis:
    offered: Offered
    flow: Flow
    #: With the inputs' shapes filled in.
    types: dict[Scope, tensors.Types]
    work: dict[PlacedNode, int]
    #: The nodes whose work is unknown, and is 0 above.
    uncounted: set[PlacedNode]
    #: The nodes that stay on the CPU, by operator and reason, the costliest group first.
    refused: list[list[PlacedNode]]
    notes: list[str]

    def work_of(self, nodes: Iterable[PlacedNode]) -> int:
        return sum(self.work[node] for node in nodes)


def analyse(offered: Offered, hints: Hints) -> Analysis:
    shapes = {name: each.shape for name, each in input_shapes(offered.model, hints).items()}
    types = dict(zip(offered.scopes, tensors.infer(offered.model, shapes), strict=True))
    notes = _ask_the_cpu(offered, hints, types)

    estimates = {
        node: estimate(node.proto, partial(_shape, types[node.scope])) for node in offered.nodes
    }
    work = {node: estimate or 0 for node, estimate in estimates.items()}
    if uncounted := {node for node, estimate in estimates.items() if estimate is None}:
        notes.append(
            f"No share of the work is given, because a shape is unknown in "
            f"{plural(len(uncounted), 'node')}. --shape or --dim may make it known."
        )
    if len(offered.scopes) > 1:
        notes.append("Each branch and each loop's body is counted once.")
    for op_type in dict.fromkeys(offered.spelled_out):
        notes.append(f"ONNX Runtime replaced {op_type} by its parts, which are shown instead.")

    groups = defaultdict(list)
    for node in offered.nodes:
        if node.partition is None:
            groups[node.proto.domain, node.proto.op_type, node.reason].append(node)
    refused = sorted(groups.values(), key=lambda nodes: (-sum(map(work.get, nodes)), -len(nodes)))  # type: ignore[arg-type]
    for first, *_ in refused:
        if _cpu_lacks(offered, first, types[first.scope]):
            notes.append(
                f"No session can be opened: ONNX Runtime's CPU provider cannot run the "
                f"{first.proto.op_type} node {node_name(first.proto)!r} either."
            )
    return Analysis(offered, Flow(offered), types, work, uncounted, refused, notes)


def _shape(types: tensors.Types, name: str) -> tuple[int, ...] | None:
    return tensors.shape_of(types.get(name))


def _ask_the_cpu(offered: Offered, hints: Hints, types: dict[Scope, tensors.Types]) -> list[str]:
    """Complete `types`, and return a note if that fails."""
    model, folder = offered.model, offered.folder
    failure = None
    try:
        for scope, own in types.items():
            tensors.complete_types(model, scope, folder, own)
        if scopes_to_run(types):
            failure = measure_shapes(model, folder, types, seeded_inputs(model, hints))
    except UsageError as error:
        return [f"Some shapes stay unknown. {error.message}"]
    except Exception as error:  # ORT's exceptions have no base class of their own.
        failure = error
    if failure is None:
        return []
    return [f"Some shapes stay unknown, as the CPU failed to run the model: {ort_message(failure)}"]


def _cpu_lacks(offered: Offered, node: PlacedNode, types: tensors.Types) -> bool:
    names = reads(node.proto)
    if subgraphs(node.proto) or not all(name in types for name in names):
        return False
    # Also its weights, which can be large: only their types matter.
    inputs = [ValueInfoProto(name=name, type=types[name]) for name in names]
    outputs = untyped(writes([node.proto]))
    try:
        open_on_cpu(
            save_scratch(extract(offered.model, [node.proto], inputs, outputs, {}), offered.folder)
        )
    except Exception as error:  # ORT's exceptions have no base class of their own.
        return lacks_kernel(error)
    return False


def percent(part: int, whole: int) -> float:
    """Rounded down, so that 100 means all."""
    return part * 1000 // whole / 10 if whole else 0.0


def document(analysis: Analysis) -> Document:
    nodes = analysis.offered.nodes
    taken = [node for node in nodes if node.partition]
    total = analysis.work_of(nodes)
    by_nodes = _share(len(taken), len(nodes))
    by_work = _share(analysis.work_of(taken), total)
    offloaded = len(analysis.uncounted.intersection(taken))
    if total == 0:
        by_work["percent"] = by_nodes["percent"]
    return {
        "coverage": {"nodes": by_nodes, "work": by_work},
        "uncounted": {"offloaded": offloaded, "on_cpu": len(analysis.uncounted) - offloaded},
        "partitions": [_partition(analysis, each, total) for each in analysis.offered.partitions],
        "refusals": [_refusal(analysis, each, total) for each in analysis.refused],
        "notes": analysis.notes,
    }


def _share(offloaded: int, total: int) -> Document:
    return {"offloaded": offloaded, "total": total, "percent": percent(offloaded, total)}


def _group(analysis: Analysis, nodes: Sequence[PlacedNode], total: int) -> Document:
    work = analysis.work_of(nodes)
    names = [node_name(node.proto) for node in nodes]
    return {"work": work, "work_percent": percent(work, total), "nodes": names}


def _partition(analysis: Analysis, nodes: Sequence[PlacedNode], total: int) -> Document:
    number = nodes[0].partition
    inputs = [
        describe(analysis, tensor) | {"from": _place(tensor.maker) if tensor.maker else "input"}
        for tensor in analysis.flow.entering(nodes)
    ]
    outputs = []
    for tensor in analysis.flow.leaving(nodes):
        places = dict.fromkeys(_place(each) for each in tensor.readers if each.partition != number)
        outputs.append(
            describe(analysis, tensor) | {"to": [*places, *["output"] * tensor.is_output]}
        )
    return {
        "number": number,
        "subgraph": nodes[0].scope.label or None,
        "operators": dict(Counter(node.proto.op_type for node in nodes).most_common()),
        **_group(analysis, nodes, total),
        "inputs": inputs,
        "outputs": outputs,
    }


def _refusal(analysis: Analysis, nodes: Sequence[PlacedNode], total: int) -> Document:
    flow, first = analysis.flow, nodes[0]
    crossing = {t for node in nodes for t in flow.inputs[node] if t.maker and t.maker.partition}
    crossing |= {
        tensor
        for node in nodes
        for tensor in flow.outputs[node]
        if any(reader.partition for reader in tensor.readers)
    }
    return {
        "op_type": first.proto.op_type,
        "domain": first.proto.domain,
        "code": first.code,
        "reason": first.reason,
        "boundary_bytes": sum(describe(analysis, tensor)["bytes"] or 0 for tensor in crossing),
        **_group(analysis, nodes, total),
    }


def _place(node: PlacedNode) -> str:
    return f"partition {node.partition}" if node.partition else "CPU"


def describe(analysis: Analysis, tensor: Tensor) -> Document:
    type_ = analysis.types[tensor.scope].get(tensor.name)
    shape = tensors.shape_of(type_)
    return {
        "name": tensor.name,
        "type": tensors.type_name(type_),
        "shape": None if shape is None else list(shape),
        "bytes": tensors.bytes_of(type_),
    }
