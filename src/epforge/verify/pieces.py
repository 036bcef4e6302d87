"""Cuts a graph into pieces that are short enough to be judged whatever the model's condition.

A *single* is one node. A *stretch* reaches from one layer with weights to the next, so it holds
the patterns that providers fuse, but no value that is rounded to a step and then computed with.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from onnx import NodeProto

from epforge.models.user.graphs import reads, subgraphs, writes
from epforge.verify.noise import is_inexact_on_cpu, is_product

Piece = list[NodeProto]

#: A window has all its results in memory at once. One node may have more bytes.
_WINDOW_NODES, _WINDOW_BYTES = 256, 2**25
#: What turns an integer product back into real numbers, in this order.
_RESCALING = ("Cast", "Mul", "Add")


def is_quantiser(node: NodeProto) -> bool:
    return node.op_type.startswith(("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm"))


class Cuts:
    """`data` has the values that follow from the inputs' contents."""

    def __init__(self, nodes: Sequence[NodeProto], data: Collection[str]) -> None:
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in nodes:
            for name in reads(node):
                self._readers[name].append(node)

        # Stretches, as lists of singles.
        levels: dict[int, list[Piece]] = defaultdict(list)
        #: For each value, the first level that may read it.
        ready: dict[str, int] = {}
        ends = {name for node in nodes for name in self._ends_behind(node)}
        for single in self._singles(nodes):
            last = single[-1]
            level = max((ready.get(name, 0) for node in single for name in reads(node)), default=0)
            level += _is_layer(last, data)
            levels[level].append(single)
            ready |= {name: level + (name in ends) for name in writes(single)}
        self._levels = [levels[level] for level in sorted(levels)]
        #: In running order, with the nodes of each stretch together.
        self.nodes = [node for level in self._levels for single in level for node in single]

    def _singles(self, nodes: Sequence[NodeProto]) -> Iterator[Piece]:
        """A DequantizeLinear goes with its reader, which may need a constant."""
        waiting: dict[str, NodeProto] = {}
        for node in nodes:
            reader = self._only_reader(node) if node.op_type == "DequantizeLinear" else None
            if reader and reader.op_type != node.op_type and not subgraphs(reader):
                waiting[node.output[0]] = node
            else:
                yield [*(waiting.pop(name) for name in reads(node) if name in waiting), node]

    def _only_reader(self, node: NodeProto) -> NodeProto | None:
        readers = self._readers[node.output[0]]
        return readers[0] if len(readers) == 1 else None

    def _ends_behind(self, node: NodeProto) -> list[str]:
        """Rounding to a step ends a stretch, as it would hide smaller faults behind it."""
        if is_quantiser(node) and node.op_type != "DynamicQuantizeLinear":
            return writes([node])
        if not is_inexact_on_cpu(node):
            return []
        for op_type in _RESCALING if node.op_type.endswith("Integer") else ():
            if (reader := self._only_reader(node)) and reader.op_type == op_type:
                node = reader
        return writes([node])

    def windows(self, bytes_of: Callable[[str], int]) -> Iterator[list[list[Piece]]]:
        """Stretches, as lists of singles. A node with subgraphs starts a window."""
        window: list[list[Piece]] = []
        nodes = size = 0
        for stretch, own_size in self._bounded_stretches(bytes_of):
            is_full = nodes + len(stretch) > _WINDOW_NODES or size + own_size > _WINDOW_BYTES
            if window and (is_full or subgraphs(stretch[0][-1])):
                yield window
                window, nodes, size = [], 0, 0
            window.append(stretch)
            nodes, size = nodes + len(stretch), size + own_size
        if window:
            yield window

    def _bounded_stretches(
        self, bytes_of: Callable[[str], int]
    ) -> Iterator[tuple[list[Piece], int]]:
        for level in self._levels:
            stretch: list[Piece] = []
            size = 0
            for single in level:
                own_size = sum(map(bytes_of, writes(single)))
                is_full = len(stretch) == _WINDOW_NODES or size + own_size > _WINDOW_BYTES
                if stretch and (is_full or subgraphs(single[-1])):
                    yield stretch, size
                    stretch, size = [], 0
                stretch.append(single)
                size += own_size
            yield stretch, size


def _is_layer(node: NodeProto, data: Collection[str]) -> bool:
    """A product of integers belongs to the node that has made them."""
    if node.op_type == "DynamicQuantizeLinear":
        return True
    has_weight = any(name not in data for name in node.input[1:2] if name)
    return is_product(node) and has_weight and not node.op_type.endswith("Integer")


def nearest_first(nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[int]:
    """The places of the last node, of those that make `outputs`, and of all that lead to them."""
    makers = {name: place for place, node in enumerate(nodes) for name in node.output}
    places = list(dict.fromkeys([len(nodes) - 1, *(makers[name] for name in outputs)]))
    seen = set(places)
    for place in places:
        for name in reads(nodes[place]):
            if name in makers and makers[name] not in seen:
                seen.add(makers[name])
                places.append(makers[name])
    return places
