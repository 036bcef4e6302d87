"""What a model does with its inputs, which tells the values and the sizes that suit them."""

from collections import defaultdict
from collections.abc import Iterator

import onnx
from onnx import NodeProto, numpy_helper
from onnx.external_data_helper import uses_external_data

from epforge.models.user.graphs import all_nodes, scopes

_VIEWS = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
#: Their output holds values of their first input.
_PASS_ON = _VIEWS | {"Cast", "Concat", "Expand", "Slice", "Split", "Tile", "Transpose"}
_SAME_WEIGHT = {"Cast", "DequantizeLinear", "Identity"}
_INTEGERS = {onnx.TensorProto.INT32, onnx.TensorProto.INT64}


class Uses:
    def __init__(self, model: onnx.ModelProto) -> None:
        nodes = list(all_nodes(model.graph.node))
        self._readers: dict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        self._weights = {t.name: t for scope in scopes(model) for t in scope.graph.initializer}
        for node in nodes:
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
            if node.op_type == "Constant":
                self._weights[node.output[0]] = node.attribute[0].t
            elif node.op_type in _SAME_WEIGHT and node.input[0] in self._weights:
                self._weights[node.output[0]] = self._weights[node.input[0]]

    def weight_shape(self, name: str) -> list[int]:
        """Empty unless `name` is a weight."""
        return list(self._weights[name].dims) if name in self._weights else []

    def of(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        """The nodes that compute with the values of `name`, and which of their inputs these are."""
        names, seen = [name], {name}
        for each in names:
            for node, position in self._readers[each]:
                if node.op_type in _PASS_ON and (position == 0 or node.op_type == "Concat"):
                    names += [output for output in node.output if output not in seen]
                    seen.update(node.output)
                else:
                    yield node, position

    def table_size(self, name: str) -> int | None:
        """The fewest rows in a weight that `name` indexes."""
        sizes = []
        for node, position in self.of(name):
            axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
            if node.op_type.startswith("Gather") and position == 1:
                sizes += self.weight_shape(node.input[0])[axis:][:1]
            elif node.op_type == "EmbedLayerNormalization" and position < 2:
                sizes += self.weight_shape(node.input[2 + 2 * position])[:1]
        return min(sizes, default=None)

    def channels(self, name: str) -> int | None:
        """How many a convolution that reads `name` wants."""
        for node, position in self._readers[name]:
            if node.op_type == "Conv" and position == 0:
                groups = next((each.i for each in node.attribute if each.name == "group"), 1)
                for size in self.weight_shape(node.input[1])[1:2]:
                    return size * groups
        return None

    def compared_with(self, name: str) -> int | None:
        """The integer that the model tests `name` for, as it does a sampling rate."""
        for node, position in self.of(name):
            other = self._weights.get(node.input[1 - position]) if node.op_type == "Equal" else None
            if other and other.data_type in _INTEGERS and not uses_external_data(other):
                for value in numpy_helper.to_array(other).flat[:1]:
                    return int(value)
        return None
