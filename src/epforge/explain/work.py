"""A rough count of the arithmetic operations in a node."""

import math
from collections.abc import Callable

from onnx import NodeProto

ShapeOf = Callable[[str], tuple[int, ...] | None]

_NO_DATA = {"Dropout", "Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze"}
#: Their bodies are counted instead.
_CONTROL_FLOW = {"If", "Loop", "Scan"}
#: They read only what they write.
_SELECTING = {"Gather", "GatherBlockQuantized", "GatherElements", "GatherND", "Slice"}
#: The place of the weight among the inputs.
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "DeformConv": 1, "FusedConv": 1, "QLinearConv": 3}
_RECURRENT = {"GRU", "LSTM", "RNN"}


def estimate(node: NodeProto, shape_of: ShapeOf) -> int | None:
    """None if a shape that it depends on is unknown."""
    if node.op_type in _NO_DATA or node.op_type in _CONTROL_FLOW:
        return 0
    inputs = [shape_of(name) if name else () for name in node.input]
    outputs = [shape_of(name) for name in node.output if name]
    if None in inputs or None in outputs or not outputs:
        return None
    operands = [shape or () for shape in inputs]
    results = [shape or () for shape in outputs]
    if products := _multiplications(node, operands, results[0]):
        return 2 * products
    written = sum(map(math.prod, results))
    if node.op_type in _SELECTING:
        return written
    window = next((each.ints for each in node.attribute if each.name == "kernel_shape"), ())
    return max([written * math.prod(window), *map(math.prod, operands)])


def _multiplications(
    node: NodeProto, inputs: list[tuple[int, ...]], output: tuple[int, ...]
) -> int:
    kind, size = node.op_type, math.prod
    if len(inputs) < 2:
        return 0
    if kind in _CONVOLUTIONS and len(inputs) > _CONVOLUTIONS[kind]:
        return size(output) * size(inputs[_CONVOLUTIONS[kind]][1:])
    if kind == "ConvTranspose":
        return size(inputs[0]) * size(inputs[1][1:])
    if "MatMul" in kind or "Gemm" in kind:
        transposed = any(each.name == "transA" and each.i for each in node.attribute)
        return size(output) * size(inputs[0][-2:-1] if transposed else inputs[0][-1:])
    if kind in _RECURRENT and len(inputs) > 2:
        return size(inputs[0][:-1]) * (size(inputs[1]) + size(inputs[2]))
    if kind == "GroupQueryAttention":  # Its keys may be packed, and most lie in the cache.
        return 2 * size(output) * (sum(inputs[3][-2:-1]) + size(output[-2:-1]))
    if kind.endswith("Attention"):
        if len(inputs[1]) == 2:  # It projects its input by this weight first.
            return size(output) * (3 * inputs[1][0] + 2 * size(output[-2:-1]))
        return 2 * size(output) * size(inputs[1][-2:-1])
    if kind == "Einsum":
        equation = next(each.s for each in node.attribute if each.name == "equation")
        terms = equation.replace(b" ", b"").partition(b"->")[0].split(b",")
        extents: dict[object, int] = {}
        for term, shape in zip(terms, inputs, strict=False):
            head, _, tail = term.partition(b"...")
            extents |= zip(head, shape, strict=False)
            extents |= zip(reversed(tail), reversed(shape), strict=False)
            extents["..."] = max(
                extents.get("...", 1), size(shape[len(head) : len(shape) - len(tail)])
            )
        return size(extents.values())
    return 0
