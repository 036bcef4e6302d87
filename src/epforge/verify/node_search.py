"""Walks a graph with the CPU's values, and finds the first piece that the provider gets wrong."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from epforge.models.user import tensors
from epforge.models.user.graphs import Scope, last_reads, needs, reads, subgraphs, writes
from epforge.models.user.measure import values_entering
from epforge.verify.noise import data_values
from epforge.verify.parts import Values, used
from epforge.verify.piece_judge import PieceJudge
from epforge.verify.pieces import Cuts, Piece, nearest_first

#: A provider merges these into the node before or behind them.
_WRAPPING = {"Clip", "DequantizeLinear", "QuantizeLinear", "Relu"}


@dataclass(frozen=True)
class Fault:
    """The fewest nodes that were seen to go wrong."""

    scope: Scope
    nodes: Piece
    #: The CPU's values for their inputs, and for the results that are wrong.
    feeds: Values
    expected: Values
    wrong: dict[str, str]
    #: The one among `nodes` to name, which the provider ran.
    culprit: NodeProto


class NodeSearch:
    def __init__(self, judge: PieceJudge) -> None:
        self._judge, self._parts = judge, judge.parts
        self._data = data_values(judge.parts.offered.scopes)
        #: The nodes that the provider has run in a piece, by their graph and their first output.
        self.judged: set[tuple[Scope, str]] = set()
        #: The first of the provider's nodes whose result is too large for float16, also on the CPU.
        self.overflow: NodeProto | None = None

    def by_pieces(self, scope: Scope, values: Values) -> Fault | None:
        """Only the values that are still to be read are held."""
        cuts, types = Cuts(scope.graph.node, self._data), self._parts.types[scope]
        last_read = _last_reads(scope, cuts.nodes)
        end = 0
        for window in cuts.windows(lambda name: tensors.bytes_of(types.get(name)) or 0):
            nodes = [node for stretch in window for single in stretch for node in single]
            if fault := self._inside(scope, nodes[0], values):
                return fault
            # An output that nothing reads must stay so: asking for it can get its node refused.
            names = [name for name in writes(nodes) if name in last_read]
            values = values | self._parts.on_cpu(scope, nodes, values, names)
            self._note_overflow(nodes, values)
            singles = [single for stretch in window for single in stretch]
            stretches = [[node for single in stretch for node in single] for stretch in window]
            outside = {name for name in names if last_read[name] >= end + len(nodes)}
            for pieces in (singles, stretches):
                if fault := self._first_fault(scope, pieces, values, outside):
                    return fault
            end += len(nodes)
            values = {name: each for name, each in values.items() if last_read.get(name, -1) >= end}
        return None

    def _inside(self, scope: Scope, node: NodeProto, values: Values) -> Fault | None:
        entered = self._entered(scope, node, values)
        for attribute, graph in subgraphs(node):
            # A later trip may take the other branch.
            is_guess = attribute != entered
            if is_guess and not (node.op_type == "If" and _is_repeated(scope)):
                continue
            for inner in self._parts.offered.scopes:
                if inner.parent is not scope or inner.graph is not graph:
                    continue
                try:
                    first = values_entering(inner, values, self._parts.offered.folder)
                    if fault := self.by_pieces(inner, first):
                        return fault
                except Exception:  # ORT's have no base class. These values may not suit a guess.
                    if not is_guess:
                        raise
        return None

    def _entered(self, scope: Scope, node: NodeProto, values: Values) -> str:
        """The attribute with the branch that an If takes, or with a body that makes a trip."""

        def value(name: str) -> np.ndarray:
            identity = NodeProto(op_type="Identity", input=[name], output=["epforge::value"])
            [result] = self._parts.on_cpu(scope, [identity], values, identity.output).values()
            return np.asarray(result)

        if node.op_type == "If":
            return "then_branch" if value(node.input[0]).all() else "else_branch"
        if node.op_type == "Loop":
            return "body" * all((value(name) > 0).all() for name in node.input[:2] if name)
        # Opset 8's Scan has a further input, for the lengths, and a batch axis.
        if node.op_type == "Scan" and len(node.input) == len(dict(subgraphs(node))["body"].input):
            return "body" * bool(value(node.input[-1]).size)
        return ""

    def _note_overflow(self, nodes: Sequence[NodeProto], values: Values) -> None:
        def overflows(name: str) -> bool:
            value = values.get(name)
            # Masks often end at minus infinity, and that does no harm.
            is_half = isinstance(value, np.ndarray) and value.dtype == np.float16
            return is_half and bool(np.isposinf(np.asarray(value)).any())

        for node in filter(self._is_offloaded, nodes):
            if not self.overflow and any(map(overflows, node.output)):
                self.overflow = None if any(map(overflows, node.input)) else node

    def _is_offloaded(self, node: NodeProto) -> bool:
        return not self._parts.offloaded.isdisjoint(node.output)

    def _first_fault(
        self, scope: Scope, pieces: Sequence[Piece], values: Values, outside: set[str]
    ) -> Fault | None:
        """`outside` has the results that are read behind all of `pieces`."""
        kept = [list(filter(self._is_offloaded, piece)) for piece in pieces]
        on_cpu = [node for piece in pieces for node in piece if not self._is_offloaded(node)]
        read = outside.union(*map(needs, kept), *map(reads, on_cpu))
        kept = [piece for piece in kept if not read.isdisjoint(writes(piece))]
        names = [name for piece in kept for name in writes(piece) if name in read]
        findings = self._judge.judge(scope, kept, values, names)
        for piece in kept:
            ran = [node for node in piece if not findings.offloaded.isdisjoint(node.output)]
            self.judged.update((scope, writes([node])[0]) for node in ran)
            wrong = {name: findings.wrong[name] for name in writes(piece) if name in findings.wrong}
            if ran and wrong:
                expected = {name: findings.expected[name] for name in wrong}
                whole = Fault(scope, piece, used(piece, values), expected, wrong, _culprit(ran))
                return self.by_halving(scope, piece, values, read) or whole
        return None

    def in_the_whole(self, values: Values) -> Fault | None:
        """Short pieces hide the faults of long patterns, and of the reuse of memory."""
        main = self._parts.offered.scopes[0]
        outputs = {value.name for value in main.graph.output}
        return self.by_halving(main, list(main.graph.node), values, outputs)

    def by_halving(
        self, scope: Scope, nodes: Piece, values: Values, outputs: set[str]
    ) -> Fault | None:
        """In the shortest wrong start of `nodes`, unless that ends with a node on the CPU."""
        last_read = last_reads(nodes) | dict.fromkeys(outputs, len(nodes))

        def wrong_after(count: int) -> list[str]:
            live = [name for name in writes(nodes[:count]) if last_read.get(name, -1) >= count]
            return list(self._judge.judge(scope, [nodes[:count]], values, live).wrong)

        if not wrong_after(len(nodes)):
            return None
        count = bisect_left(range(len(nodes)), True, key=lambda n: bool(wrong_after(n)))
        wrong = wrong_after(count)
        if not wrong or not self._is_offloaded(nodes[count - 1]):
            return None
        return self._fewest(scope, nodes[:count], values, wrong)

    def _fewest(self, scope: Scope, start: Piece, values: Values, wrong: list[str]) -> Fault | None:
        """The last node, with as few others as it takes to go wrong."""
        nearest, size = nearest_first(start, wrong), 1
        while True:
            whole = size >= 2 * len(nearest)
            nodes = start if whole else [start[place] for place in sorted(nearest[:size])]
            lacking = set(writes(start)).intersection(needs(nodes)).difference(values)
            feeds = used(nodes, values | self._parts.on_cpu(scope, start, values, sorted(lacking)))
            if whole or all(isinstance(value, np.ndarray) for value in feeds.values()):
                names = [name for name in writes(nodes) if name in wrong]
                found = self._judge.judge(scope, [nodes], feeds, names)
                ran = [node for node in nodes if not found.offloaded.isdisjoint(node.output)]
                if found.wrong and (ran := list(filter(self._is_offloaded, ran))):
                    expected = {name: found.expected[name] for name in found.wrong}
                    return Fault(scope, nodes, feeds, expected, found.wrong, _culprit(ran))
            if whole:
                return None
            size *= 2


def _is_repeated(scope: Scope) -> bool:
    if not scope.holder or not scope.parent:
        return False
    return scope.holder.op_type != "If" or _is_repeated(scope.parent)


def _last_reads(scope: Scope, nodes: Sequence[NodeProto]) -> dict[str, int]:
    return last_reads(nodes) | {value.name: len(nodes) for value in scope.graph.output}


def _culprit(nodes: Piece) -> NodeProto:
    """The last, but in a quantised group the one that computes."""
    for node in nodes:
        if node.op_type.endswith("Integer"):
            return node
    is_group = nodes[-1].op_type == "QuantizeLinear"
    inner = [node for node in nodes if node.op_type not in _WRAPPING]
    return inner[-1] if is_group and inner else nodes[-1]
