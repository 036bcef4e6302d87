"""Write an ONNX graph as a series of calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from epforge.base.arrays import Array, Feeds

#: A string is a symbolic dimension.
Shape = Sequence[int | str]


class FeedMaker(Protocol):
    def __call__(self, *, batch: int = 1, length: int = 16, seed: int = 0) -> Feeds:
        """Make seeded inputs. `length` counts tokens, and only networks for text heed it."""


@dataclass(frozen=True)
class Network:
    model: onnx.ModelProto
    feeds: FeedMaker


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def make_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    """Pin the versions, since onnx's defaults can be newer than what ORT loads."""
    others = sorted({node.domain for node in graph.node} - {""})
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(each, 1) for each in others)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def operator_of(node: onnx.NodeProto) -> str:
    """Outside ONNX's own domain, an operator is named like com.microsoft:Gelu."""
    return f"{node.domain}:{node.op_type}" if node.domain else node.op_type


class GraphBuilder:
    """Tensors are their names. Weights and float constants have the graph's `dtype`."""

    def __init__(self, name: str, *, opset: int, dtype: DTypeLike = "float32", seed: int = 0):
        self.opset = opset
        self.dtype = np.dtype(dtype)
        self._random = np.random.default_rng(seed)
        self._graph = onnx.GraphProto(name=name)

    def input(self, name: str, shape: Shape | None, dtype: DTypeLike | None = None) -> str:
        """Declare an input. A `shape` of None leaves its rank unknown."""
        self._graph.input.append(self._describe(name, shape, dtype))
        return name

    def output(
        self, tensor: str, shape: Shape | None = None, dtype: DTypeLike | None = None
    ) -> None:
        self._graph.output.append(self._describe(tensor, shape, dtype))

    def initializer(self, values: Array) -> str:
        name = f"weight_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def weight(self, *shape: int, mean: float = 0.0, deviation: float = 0.1) -> str:
        """Add normally distributed weights, the same in every `dtype` but for rounding."""
        return self.initializer(self._random.normal(mean, deviation, shape).astype(self.dtype))

    def floats(self, values: ArrayLike) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(values, self.dtype)))

    def ints(self, values: ArrayLike) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output. An input of "" and an attribute of None are left out."""
        return self.multi_op(op_type, 1, *inputs, **attributes)[0]

    def multi_op(self, op_type: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        domain, _, op_type = op_type.rpartition(":")
        name = f"{op_type}_{len(self._graph.node)}"
        outputs = [f"{name}_output_{index}" for index in range(count)]
        node = helper.make_node(op_type, inputs, outputs, name, domain=domain or None, **attributes)
        self._graph.node.append(node)
        return outputs

    def model(self) -> onnx.ModelProto:
        return make_model(self._graph, self.opset)

    def _describe(
        self, name: str, shape: Shape | None, dtype: DTypeLike | None
    ) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, element_type(dtype or self.dtype), shape)
