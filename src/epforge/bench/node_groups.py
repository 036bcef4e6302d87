"""Sorts a model's nodes into the smallest groups of which both sides have a time.

Each side fuses nodes in its own way, and says only which node a kernel is named after or ends with.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from onnx import NodeProto

from epforge.models.user.graphs import reads

#: What a layer of ORT's may absorb behind it.
_EPILOGUES = {
    *("Add", "Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Mul", "QuantizeLinear"),
    *("Relu", "Sigmoid", "Sum", "Tanh"),
}


@dataclass(eq=False)
class Unit:
    """What one side runs under one name."""

    title: str
    #: The nodes, by their places, that it is known to compute. It may have absorbed others.
    nodes: set[int] = field(default_factory=set)
    #: For the fastest run.
    seconds: float = 0
    #: Of a vendor's library, if the provider counts them.
    calls: int | None = None
    bytes: int | None = None
    #: The algorithms that the provider's tuning chose.
    candidates: list[str] = field(default_factory=list)


class Flow:
    """Who makes and who reads each value. The nodes are in running order."""

    def __init__(self, nodes: Sequence[NodeProto]) -> None:
        self.nodes = nodes
        self.makers = {name: place for place, node in enumerate(nodes) for name in node.output}
        self.makers.pop("", None)
        self.readers: dict[str, list[int]] = defaultdict(list)
        for place, node in enumerate(nodes):
            for name in reads(node):
                self.readers[name].append(place)

    def sources(self, place: int) -> list[int]:
        return [self.makers[name] for name in reads(self.nodes[place]) if name in self.makers]

    def epilogue(self, place: int, kept_values: Set[str], named: Set[int]) -> list[int]:
        """The nodes behind one, for as long as ORT has neither them nor the values between."""
        found: list[int] = []
        while (value := self.nodes[place].output[0]) not in kept_values:
            readers = self.readers[value]
            if len(readers) != 1 or (place := readers[0]) in named:
                break
            if self.nodes[place].op_type not in _EPILOGUES:
                break
            found.append(place)
        return found

    def absorb(self, units: Sequence[Unit], regions: Mapping[int, object]) -> None:
        """Give each node that no unit has to the first unit of its region that depends on it."""
        taken = {place for unit in units for place in unit.nodes}
        for unit in sorted(units, key=lambda unit: max(unit.nodes, default=0)):
            pending = list(unit.nodes)
            while pending:
                for source in self.sources(place := pending.pop()):
                    if source not in taken and regions.get(source) == regions.get(place):
                        taken.add(source)
                        unit.nodes.add(source)
                        pending.append(source)


def groups(units: Iterable[Unit]) -> list[list[Unit]]:
    """Units that have a node in common are in one group. The groups are in running order."""
    group_of: dict[int, list[Unit]] = {}
    alone = []
    for unit in units:
        met = {id(group): group for place in unit.nodes if (group := group_of.get(place))}
        joined = [*(each for group in met.values() for each in group), unit]
        group_of.update((place, joined) for each in joined for place in each.nodes)
        if not unit.nodes:
            alone.append(joined)
    in_order = {id(group_of[place]): group_of[place] for place in sorted(group_of)}
    return [*in_order.values(), *alone]
