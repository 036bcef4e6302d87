"""Which node makes and which nodes read each tensor, also across subgraphs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from epforge.models.user.graphs import Scope, reads
from epforge.models.user.offered import Offered, PlacedNode


@dataclass(eq=False)
class Tensor:
    name: str
    scope: Scope
    #: None for an input of its graph.
    maker: PlacedNode | None
    readers: list[PlacedNode] = field(default_factory=list)
    is_output: bool = False


class Flow:
    """Weights are left out."""

    def __init__(self, offered: Offered) -> None:
        self.inputs: dict[PlacedNode, list[Tensor]] = defaultdict(list)
        self.outputs: dict[PlacedNode, list[Tensor]] = defaultdict(list)
        self._tensors: dict[tuple[Scope, str], Tensor | None] = {}
        for scope in offered.scopes:
            for value in scope.graph.input:
                self._tensors[scope, value.name] = Tensor(value.name, scope, None)
            for weight in scope.graph.initializer:
                self._tensors[scope, weight.name] = None
        for node in offered.nodes:
            for name in filter(None, node.proto.output):
                made = self._tensors[node.scope, name] = Tensor(name, node.scope, node)
                self.outputs[node].append(made)
        for node in offered.nodes:
            for name in reads(node.proto):
                if tensor := self._find(node.scope, name):
                    tensor.readers.append(node)
                    self.inputs[node].append(tensor)
        for scope in offered.scopes:
            for value in scope.graph.output:
                if tensor := self._find(scope, value.name):
                    tensor.is_output = True

    def entering(self, partition: Sequence[PlacedNode]) -> list[Tensor]:
        number = partition[0].partition
        tensors = dict.fromkeys(tensor for node in partition for tensor in self.inputs[node])
        return [each for each in tensors if not each.maker or each.maker.partition != number]

    def leaving(self, partition: Sequence[PlacedNode]) -> list[Tensor]:
        return [
            tensor
            for node in partition
            for tensor in self.outputs[node]
            if tensor.is_output or any(each.partition != node.partition for each in tensor.readers)
        ]

    def _find(self, scope: Scope | None, name: str) -> Tensor | None:
        while scope and (scope, name) not in self._tensors:
            scope = scope.parent
        return self._tensors[scope, name] if scope else None
