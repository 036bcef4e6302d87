"""Rewrites nodes so that ORT's CPU provider rounds at random, as any right provider might.

The sizes of the changes are inputs of the rewritten graph, so one session serves for all of them.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from epforge.base.arrays import Array
from epforge.models.user.graphs import Scope, reads, replace_nodes, subgraphs, writes

_FLOAT, _HALF = TensorProto.FLOAT, TensorProto.FLOAT16
#: They only move or pick values.
_MOVING = {
    *("Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "If"),
    *("Loop", "MaxPool", "Neg", "Pad", "Relu", "Reshape", "Scan", "Shape", "Size", "Slice"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"),
}
#: Their approximations are off by a share of 1, however small the result is.
_SATURATING = {
    *("Celu", "Cos", "Elu", "Erf", "GRU", "HardSigmoid", "LSTM", "Log", "Mish", "RNN", "Selu"),
    *("Sigmoid", "Sin", "Softplus", "Tanh"),
}
_SHARE_OF_ONE = 0.1
#: MatMulNBits at this accuracy_level may round each block of its input to bytes.
_BYTE_LEVEL, _LEAST_BLOCK = 4, 32
#: For each integer product, the places of its operands and of their zero points.
_INTEGER_OPERANDS = {
    "ConvInteger": ((0, 2), (1, 3)),
    "MatMulInteger": ((0, 2), (1, 3)),
    "QLinearConv": ((0, 2), (3, 5)),
    "QLinearMatMul": ((0, 2), (3, 5)),
}
_RESULT_ZERO_POINT = 7
#: ORT has no RandomUniformLike for later opsets, so those repeat a table that each run is fed.
_LAST_RANDOM_OPSET, _TABLE, _TABLE_SIZE = 21, "epforge::draws", 8191


@dataclass(frozen=True)
class Noise:
    """The largest change to a value, as a share of that value."""

    single: float = 0
    half: float = 0
    #: For the float32 operands of convolutions, products and average pools.
    product: float = 0
    #: For an input that may be rounded to bytes, as a share of the largest in its block.
    byte: float = 0

    def feeds(self, seed: int) -> dict[str, Array]:
        sizes = {_size_name(key): np.array(size, np.float32) for key, size in asdict(self).items()}
        table = np.random.default_rng(seed).uniform(-1, 1, _TABLE_SIZE).astype(np.float32)
        return sizes | {_TABLE: table}


def rounding(lowered: bool) -> Noise:
    """What a change in the order of a sum does. With `lowered`, products are in float16."""
    return Noise(single=1e-6, half=1e-3, product=5e-4 if lowered else 1e-6, byte=1 / 254)


def permitted(lowered: bool) -> Noise:
    """What the conformance suite allows each node, as for Winograd's method."""
    return Noise(single=2e-5, half=2e-3, product=1e-3 if lowered else 2e-5, byte=1 / 254)


def noise_inputs() -> list[ValueInfoProto]:
    feeds = Noise().feeds(0)
    return [helper.make_tensor_value_info(name, _FLOAT, each.shape) for name, each in feeds.items()]


def _size_name(kind: str) -> str:
    return f"epforge::{kind}_noise"


def is_product(node: NodeProto) -> bool:
    """A device that lowers the precision computes these in float16."""
    words = ("Attention", "AveragePool", "Conv", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN")
    return any(word in node.op_type for word in words)


def rounds_to_bytes(node: NodeProto) -> bool:
    return node.op_type == "MatMulNBits" and _attribute(node, "accuracy_level") == _BYTE_LEVEL


def is_inexact_on_cpu(node: NodeProto) -> bool:
    """Without VNNI, ORT's products of signed bytes saturate."""
    return node.op_type in _INTEGER_OPERANDS or rounds_to_bytes(node)


def _attribute(node: NodeProto, name: str) -> int:
    return next((each.i for each in node.attribute if each.name == name), 0)


def data_values(scopes: Iterable[Scope]) -> set[str]:
    """The values that follow from the inputs' contents. Arithmetic on shapes must stay exact."""
    found: set[str] = set()
    for scope in scopes:
        found.update(value.name for value in scope.graph.input)
        for node in scope.graph.node:
            if node.op_type not in ("Shape", "Size") and not found.isdisjoint(reads(node)):
                found.update(writes([node]))
    return found


class Shaker:
    """`types` has element types, and `data` is from `data_values`.

    `exact` has outputs of the nodes that the provider runs, which lose the CPU's own shortcuts.
    """

    def __init__(
        self, opset: int, types: Mapping[str, int], data: Collection[str], exact: Collection[str]
    ) -> None:
        self._opset, self._types, self._data, self._exact = opset, types, data, exact
        self._numbers = count()
        self._nodes: list[NodeProto] = []

    def rewrite(self, nodes: Sequence[NodeProto]) -> list[NodeProto]:
        outer, self._nodes = self._nodes, []
        for original in nodes:
            node = NodeProto()
            node.CopyFrom(original)
            for _, graph in subgraphs(node):
                replace_nodes(graph, self.rewrite(graph.node))
            if node.op_type in _MOVING:
                self._nodes.append(node)
            else:
                self._rewrite_node(node)
        rewritten, self._nodes = self._nodes, outer
        return rewritten

    def _rewrite_node(self, node: NodeProto) -> None:
        is_exact = any(name in self._exact for name in node.output)
        if is_exact and node.op_type in _INTEGER_OPERANDS:
            self._add_unsigned(node)
            return
        for place, name in enumerate(node.input):
            is_operand = place == 0 and is_product(node)
            if self._types.get(name) in (_FLOAT, _HALF) and (is_operand or name in self._data):
                node.input[place] = self._shaken(name, node, is_operand)
        if is_exact and rounds_to_bytes(node):
            next(each for each in node.attribute if each.name == "accuracy_level").i = 0
        self._nodes.append(node)

        result = next(iter(node.output), "")
        if node.op_type in _SATURATING and self._types.get(result) in (_FLOAT, _HALF):
            node.output[0] = self._fresh()
            value = self._op("Cast", node.output[0], to=_FLOAT)
            change = self._change(value, self._kind(result), _SHARE_OF_ONE)
            self._op("Cast", self._op("Add", value, change), to=self._types[result], out=result)

    def _kind(self, name: str, usual: str = "single") -> str:
        return "half" if self._types[name] == _HALF else usual

    def _shaken(self, name: str, reader: NodeProto, is_operand: bool) -> str:
        value = self._op("Cast", name, to=_FLOAT)
        change = self._change(
            value, self._kind(name, "product" if is_product(reader) else "single")
        )
        if not is_operand:
            # Whole numbers are often masks and counts, and the largest would overflow.
            is_fraction = self._op("Less", self._op("Floor", value), value)
            change = self._op("Mul", change, self._op("Cast", is_fraction, to=_FLOAT))
        value = self._op("Mul", value, self._op("Add", change, self._constant(np.float32(1))))
        if is_operand and rounds_to_bytes(reader):
            value = self._op("Add", value, self._byte_steps(value, reader))
        return self._op("Cast", value, to=self._types[name])

    def _byte_steps(self, value: str, reader: NodeProto) -> str:
        length, block = _attribute(reader, "K"), max(_attribute(reader, "block_size"), _LEAST_BLOCK)
        form = np.array([-1, 1, length if length % block else block], np.int64)
        blocks = self._op("Reshape", value, self._constant(form))
        largest = self._op("GlobalMaxPool", self._op("Abs", blocks))
        steps = self._op("Mul", self._change(blocks, "byte"), largest)
        return self._op("Reshape", steps, self._op("Shape", value))

    def _change(self, like: str, kind: str, share: float = 1.0) -> str:
        size = _size_name(kind)
        size = size if share == 1 else self._op("Mul", size, self._constant(np.float32(share)))
        return self._op("Mul", self._draws(like), size)

    def _draws(self, like: str) -> str:
        """From -1 to 1."""
        # A generator's first numbers are alike for seeds that are close.
        seed = next(self._numbers) * 7_368_787 % 2**24
        if self._opset <= _LAST_RANDOM_OPSET:
            return self._op("RandomUniformLike", like, low=-1.0, high=1.0, seed=float(seed))
        start, one = self._constant([seed % _TABLE_SIZE]), self._constant([1])
        end = self._op("Add", start, self._op("Size", like))
        repeats = self._op("Add", self._op("Div", end, self._constant([_TABLE_SIZE])), one)
        draws = self._op("Slice", self._op("Tile", _TABLE, repeats), start, end)
        return self._op("Reshape", draws, self._op("Shape", like), allowzero=1)

    def _add_unsigned(self, node: NodeProto) -> None:
        """The same product, of bytes and zero points that are all 128 greater."""
        places = _INTEGER_OPERANDS[node.op_type]
        node.input.extend([""] * (places[-1][-1] + 1 - len(node.input)))
        for operand, zero_point in places:
            if self._types.get(node.input[operand]) == TensorProto.INT8:
                node.input[zero_point] = node.input[zero_point] or self._constant(np.int8(0))
                for place in (operand, zero_point):
                    node.input[place] = self._shifted(node.input[place], 128, TensorProto.UINT8)
        result, zero_points = node.output[0], node.input[_RESULT_ZERO_POINT:][:1]
        is_signed = any(self._types.get(name) == TensorProto.INT8 for name in zero_points)
        if is_signed:
            node.input[_RESULT_ZERO_POINT] = self._shifted(zero_points[0], 128, TensorProto.UINT8)
            node.output[0] = self._fresh()
        self._nodes.append(node)
        if is_signed:
            self._shifted(node.output[0], -128, TensorProto.INT8, out=result)

    def _shifted(self, name: str, by: int, to: int, out: str = "") -> str:
        wide = self._op("Cast", name, to=TensorProto.INT32)
        return self._op("Cast", self._op("Add", wide, self._constant(np.int32(by))), to=to, out=out)

    def _constant(self, value: Any) -> str:
        return self._op("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def _op(self, op_type: str, *inputs: str, out: str = "", **attributes: Any) -> str:
        out = out or self._fresh()
        self._nodes.append(helper.make_node(op_type, inputs, [out], **attributes))
        return out

    def _fresh(self) -> str:
        return f"epforge::shaken{next(self._numbers)}"
