"""Runs pieces of a graph on the provider and on the CPU, each from the CPU's values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnx import NodeProto

from epforge.models.user.graphs import Scope, writes
from epforge.smoke.plugin import Plugin, Session
from epforge.verify.leeway import Leeway
from epforge.verify.noise import is_product, permitted
from epforge.verify.parts import FROM_CPU, Parts, Values, run_named, used
from epforge.verify.pieces import Piece, is_quantiser

_PROBES = 3


@dataclass(frozen=True)
class Findings:
    #: For each result that is wrong, what is wrong with it.
    wrong: dict[str, str]
    #: The outputs of the nodes that the provider ran.
    offloaded: set[str]
    #: The CPU's results.
    expected: Values


@dataclass(frozen=True)
class PieceJudge:
    plugin: Plugin
    parts: Parts
    options: Mapping[str, str]
    #: Whether float32 products may be computed in float16.
    lowered: bool

    def judge(
        self, scope: Scope, pieces: Sequence[Piece], values: Values, names: Sequence[str]
    ) -> Findings:
        """Compare the results `names`. All pieces share a session, but none feeds another."""
        if not names:
            return Findings({}, set(), {})
        nodes = self._side_by_side(pieces)
        feeds = used(nodes, values | {name + FROM_CPU: each for name, each in values.items()})
        inputs = self.parts.inputs(scope, feeds)
        path = self.parts.save(scope, nodes, inputs, names)
        session = self.plugin.open(path, options=self.options, optimize=False, allow_cpu=True)
        actual, taken = run_named(session, feeds), _offloaded_names(session)
        del session
        # Only the names of the nodes in this graph are known, and not those in its subgraphs.
        offloaded = set(writes(node for node in nodes if node.name in taken))
        exact = offloaded | (self.parts.offloaded - set(writes(nodes)))

        shaken = self.parts.open_shaken(scope, nodes, inputs, names, exact)
        leeways = self._leeways(pieces, shaken.exact(feeds))
        for _ in range(_PROBES):
            probe = shaken.probe(feeds, permitted(self.lowered))
            if not probe and len(pieces) > 1:
                return self._judge_apart(scope, pieces, values, names)
            for name, result in (probe or {}).items():
                leeways[name].widen(result)
        # Noise changes the shapes of these. Rounding may too, but not in a node that runs alone.
        unsteady = {name for piece in pieces if len(piece) > 1 for name in writes(piece)}
        problems = {
            name: leeway.problem(actual[name])
            for name, leeway in leeways.items()
            if leeway.probes or name not in unsteady
        }
        return Findings(
            {name: problem for name, problem in problems.items() if problem},
            offloaded,
            {name: leeway.expected for name, leeway in leeways.items()},
        )

    def _judge_apart(
        self, scope: Scope, pieces: Sequence[Piece], values: Values, names: Sequence[str]
    ) -> Findings:
        """So that a piece which fails under noise does not spoil the probes of the others."""
        middle = len(pieces) // 2
        first, second = (
            self.judge(
                scope, half, values, [n for each in half for n in writes(each) if n in names]
            )
            for half in (pieces[:middle], pieces[middle:])
        )
        return Findings(
            first.wrong | second.wrong,
            first.offloaded | second.offloaded,
            first.expected | second.expected,
        )

    def _side_by_side(self, pieces: Sequence[Piece]) -> list[NodeProto]:
        made = {name for piece in pieces for name in writes(piece)}
        nodes = []
        for piece in pieces:
            foreign = made.difference(writes(piece))
            for original in piece:
                node = NodeProto()
                node.CopyFrom(original)
                node.input[:] = [name + FROM_CPU * (name in foreign) for name in node.input]
                # ORT's record of placement has only names.
                for name in self.parts.offloaded.intersection(node.output):
                    node.name = node.name or f"{name}::node"
                nodes.append(node)
        return nodes

    def _leeways(self, pieces: Sequence[Piece], expected: Values) -> dict[str, Leeway]:
        leeways = {}
        for piece in pieces:
            precision = "fp16" if self.lowered and any(map(is_product, piece)) else "fp32"
            quantised = writes(filter(is_quantiser, piece))
            for name in filter(expected.__contains__, writes(piece)):
                leeways[name] = Leeway(expected[name], precision, name in quantised)
        return leeways


def _offloaded_names(session: Session) -> set[str]:
    groups = session.ort.get_provider_graph_assignment_info()
    ours = (group for group in groups if group.ep_name == session.provider_name)
    return {node.name for group in ours for node in group.get_nodes()}
