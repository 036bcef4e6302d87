"""The groups of nodes that quantisers write, and that providers compute in integers.

A QDQ case is one of an operator's random cases, with DequantizeLinear before the node and
QuantizeLinear after it.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from epforge.base.arrays import Array
from epforge.conformance.case import Case, Run
from epforge.conformance.random_cases import random_case
from epforge.conformance.reference import evaluate
from epforge.models.builder import GraphBuilder

#: What these cases are counted under.
QUANTIZED = "quantized"

_WEIGHTED = {"Conv": 70, "ConvTranspose": 15, "Gemm": 30, "MatMul": 30}
_SYMMETRIC = {"Add": 20, "Sub": 8, "Mul": 15, "Concat": 15}
_UNARY = {
    "MaxPool": 20, "AveragePool": 20, "GlobalAveragePool": 10, "Flatten": 5, "Transpose": 5,
    "Sigmoid": 5, "Softmax": 5,
}  # fmt: skip
_DYNAMIC_CASES = 50


@dataclass(frozen=True)
class _Grid:
    """Integers that stand for real numbers. The arrays broadcast against the tensor."""

    scale: Array
    zero: Array
    axis: int | None = None

    @classmethod
    def covering(cls, arrays: Sequence[Array], dtype: str, share: float = 1) -> "_Grid":
        """With a `share` below 1, the extremes saturate."""
        low = share * min(-0.1, *(float(array.min(initial=0)) for array in arrays))
        high = share * max(0.1, *(float(array.max(initial=0)) for array in arrays))
        scale = (high - low) / 255
        zero = np.iinfo(dtype).min + round(-low / scale)
        return cls(np.array(scale, np.float32), np.array(zero, dtype))

    @classmethod
    def symmetric(cls, weights: Array, axis: int | None) -> "_Grid":
        others = tuple(each for each in range(weights.ndim) if each != axis)
        peak = abs(weights).max(others, keepdims=axis is not None, initial=0.01)
        return cls(np.asarray(peak / 127, np.float32), np.zeros(np.shape(peak), np.int8), axis)

    def encode(self, values: Array) -> Array:
        limits = np.iinfo(self.zero.dtype)
        steps = np.rint(values.astype(np.float64) / self.scale) + self.zero
        return np.asarray(np.clip(steps, limits.min, limits.max), self.zero.dtype)

    def rounded(self, values: Array) -> Array:
        steps = self.encode(values).astype(np.float32) - self.zero.astype(np.float32)
        return np.asarray(steps * self.scale)

    def operands(self, g: GraphBuilder) -> list[str]:
        shape = () if self.axis is None else (-1,)
        return [g.initializer(each.reshape(shape)) for each in (self.scale, self.zero)]

    def dequantize(self, g: GraphBuilder, tensor: str) -> str:
        return g.op("DequantizeLinear", tensor, *self.operands(g), axis=self.axis)


def quantized_cases(share: float = 1) -> Iterator[Case]:
    """With a `share` below 1, the first ones of each kind."""
    for operator, count in (_WEIGHTED | _SYMMETRIC | _UNARY).items():
        drawn = (random_case(operator, number, quantizable=True) for number in itertools.count())
        yield from map(
            _qdq_case, itertools.islice(filter(_is_usable, drawn), math.ceil(count * share))
        )
    yield from map(_dynamic_case, range(math.ceil(_DYNAMIC_CASES * share)))


def _is_usable(case: Case) -> bool:
    graph = case.model.graph
    arrays = [array for run in case.runs for array in (*run.feeds.values(), *run.expected)]
    arrays += map(numpy_helper.to_array, graph.initializer)
    return len(graph.output) == 1 and all(np.isfinite(array).all() for array in arrays)


def _qdq_case(plain: Case) -> Case:
    name = plain.name.replace("random", "qdq")
    choices = random.Random(name)
    dtype = choices.choice(["int8", "uint8"])
    [node] = plain.model.graph.node
    g = GraphBuilder(name, opset=plain.model.opset_import[0].version)
    constants = {t.name: numpy_helper.to_array(t) for t in plain.model.graph.initializer}
    declared = {value.name: value for value in plain.model.graph.input}

    grids: dict[str, _Grid] = {}
    for position, tensor in enumerate(node.input):
        if tensor in declared:
            grids[tensor] = _Grid.covering([run.feeds[tensor] for run in plain.runs], dtype)
        elif node.op_type in _WEIGHTED and position == 1:
            grids[tensor] = _weight_grid(node, constants[tensor], dtype, g.opset, choices)
        elif node.op_type in _WEIGHTED:
            grids |= _bias_grid(node, constants[tensor], grids)
        else:
            grids[tensor] = _Grid.covering([constants[tensor]], dtype)
    # Quantisers give the operators that only move values one grid for everything.
    moves = node.op_type in ("Concat", "Flatten", "MaxPool", "Transpose")
    if shares_grid := moves and choices.random() < 0.7:
        grids = dict.fromkeys(grids, grids[node.input[0]])

    inputs = []
    for tensor in node.input:
        if tensor not in grids:
            inputs.append(g.initializer(constants[tensor]))
            continue
        stored = (
            tensor if tensor in declared else g.initializer(grids[tensor].encode(constants[tensor]))
        )
        inputs.append(grids[tensor].dequantize(g, stored))
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    outputs = [g.op(node.op_type, *inputs, **attributes)]

    reference = onnx.ModelProto()
    reference.CopyFrom(plain.model)
    for weights in reference.graph.initializer:
        if weights.name in grids:
            weights.raw_data = grids[weights.name].rounded(constants[weights.name]).tobytes()
    rounded = [{n: grids[n].rounded(x) for n, x in run.feeds.items()} for run in plain.runs]
    results = [result for [result] in evaluate(reference, rounded)]

    low, high = choices.choice([(-np.inf, np.inf)] * 2 + [(0, np.inf), (-0.5, 1.25)])
    if high < np.inf:
        outputs.append(g.op("Clip", outputs[0], g.floats(low), g.floats(high)))
    elif low == 0:
        outputs.append(g.op("Relu", outputs[0]))
    clamped = [np.clip(result, low, high) for result in results]
    grid = _Grid.covering(choices.choice([results, clamped]), dtype, choices.choice([1, 1, 0.6]))
    if shares_grid:
        grid = grids[node.input[0]]
    expected = {g.op("QuantizeLinear", outputs[-1], *grid.operands(g)): map(grid.encode, clamped)}
    # A group whose inside is also read cannot be fused away.
    if choices.random() < 0.1:
        expected[outputs[0]] = map(np.asarray, results)

    model = g.model()
    for tensor, value in declared.items():
        model.graph.input.append(value)
        stored_type = helper.np_dtype_to_tensor_dtype(grids[tensor].zero.dtype)
        model.graph.input[-1].type.tensor_type.elem_type = stored_type
    model.graph.output.extend(onnx.ValueInfoProto(name=output) for output in expected)
    runs = [
        Run({tensor: grids[tensor].encode(x) for tensor, x in run.feeds.items()}, arrays)
        for run, *arrays in zip(plain.runs, *expected.values(), strict=True)
    ]
    return Case(name, QUANTIZED, model, runs, optimize=choices.random() < 0.3, steps=1)


def _weight_grid(
    node: onnx.NodeProto, weights: Array, dtype: str, opset: int, choices: random.Random
) -> _Grid:
    if choices.random() < 0.25:
        return _Grid.covering([weights], dtype)
    transposed = any(each.name == "transB" and each.i for each in node.attribute)
    axis = {"Conv": 0, "ConvTranspose": 1}.get(node.op_type, 0 if transposed else weights.ndim - 1)
    # Nothing makes a model choose the axis of the output's channels.
    chosen = choices.choice([*[axis] * 8, *[None] * 3, choices.randrange(weights.ndim)])
    return _Grid.symmetric(weights, chosen if opset >= 13 else None)


def _bias_grid(node: onnx.NodeProto, bias: Array, grids: dict[str, _Grid]) -> dict[str, _Grid]:
    """int32, on the grid of the products. A bias that this does not fit stays a float."""
    x, weights = (grids[tensor] for tensor in node.input[:2])
    scale = np.asarray(x.scale * weights.scale)
    if weights.axis is None:
        return {node.input[2]: _Grid(scale, np.zeros((), np.int32))}
    if bias.shape == (scale.size,):
        return {node.input[2]: _Grid(scale.ravel(), np.zeros(bias.shape, np.int32), 0)}
    return {}


def _dynamic_case(number: int) -> Case:
    name = f"dynamic-MatMul-{number}"
    choices, data = random.Random(name), np.random.default_rng(number)
    g = GraphBuilder(name, opset=choices.choice([11, 13, 17]))
    depth, leading = choices.randint(1, 80), choices.choice([1, 2, 2, 3])
    x = g.input("x", [*(f"x_{axis}" for axis in range(leading)), depth])
    quantized, scale, zero = g.multi_op("DynamicQuantizeLinear", 3, x)

    # Attention's three products share their quantised input.
    layers = {}
    for _ in range(choices.choice([1, 1, 3])):
        weights = data.normal(size=(depth, choices.randint(1, 40))).astype(np.float32)
        weights /= np.linalg.norm(weights, axis=0)
        grid = choices.choice(
            [
                _Grid.symmetric(weights, 1),
                _Grid.symmetric(weights, None),
                _Grid.covering([weights], choices.choice(["int8", "uint8"])),
            ]
        )
        weight_scale, weight_zero = grid.operands(g)
        stored = g.initializer(grid.encode(weights))
        sums = g.op("MatMulInteger", quantized, stored, zero, weight_zero)
        scales = g.op("Mul", *choices.sample([scale, weight_scale], 2))
        y = g.op("Mul", *choices.sample([g.op("Cast", sums, to=onnx.TensorProto.FLOAT), scales], 2))
        bias = np.zeros(weights.shape[1], np.float32)
        if choices.random() < 0.6:
            bias += data.normal(size=bias.shape)
            y = g.op("Add", *choices.sample([y, g.initializer(bias)], 2))
        layers[y] = grid.rounded(weights), bias
        g.output(y)

    runs = []
    for _ in range(4):
        shape = [*(choices.randint(1, 6) for _ in range(leading)), depth]
        values = data.standard_normal(shape, np.float32) + np.float32(choices.choice([0, 0, 2]))
        rounded = dynamically_rounded(values)
        results = [np.asarray(rounded @ w + bias, np.float32) for w, bias in layers.values()]
        runs.append(Run({"x": values}, results))
    return Case(name, QUANTIZED, g.model(), runs, optimize=choices.random() < 0.3)


def dynamically_rounded(x: Array) -> Array:
    """What DynamicQuantizeLinear's bytes stand for, in float64. ONNX divides in float32."""
    least, most = x.min(initial=0), x.max(initial=0)
    scale = (most - least) / np.float32(255) if most > least else np.float32(1)
    zero = np.rint(-least / scale)
    return np.asarray(np.clip(np.rint(x / scale), -zero, 255 - zero) * np.float64(scale))
