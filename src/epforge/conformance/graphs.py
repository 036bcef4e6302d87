"""Random graphs, which test what single nodes cannot: partitions, fusion and shared memory.

Any tensor can feed any later node or be an output, also one from the middle of a pattern that
providers fuse.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from epforge.conformance.case import Case, Run
from epforge.conformance.reference import evaluate
from epforge.models import layers
from epforge.models.builder import GraphBuilder

#: What these cases are counted under.
GRAPHS = "graphs"

_CASES = 200
_BATCHES = (2, 1, 3, 2)
#: No provider has Softsign, so it puts the CPU between partitions.
_RARE = ("Atan", "Softsign", "Softsign")
_COMMON = ("Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Identity", "Dropout", "Sin")


@dataclass(frozen=True)
class _Tensor:
    name: str
    #: Its three dimensions after the batch.
    dims: tuple[int, ...]


class _Grower:
    """Each step adds nodes that read earlier tensors, and keeps values near unit size."""

    def __init__(self, g: GraphBuilder, choices: random.Random, inputs: list[_Tensor]) -> None:
        self.g = g
        self.choices = choices
        self.tensors = list(inputs)
        #: Tensors that can only be outputs.
        self.extras: list[str] = []

    def grow(self) -> None:
        steps = [
            *[self.unary, self.rare, self.binary] * 3,
            *[self.conv, self.linear, self.layer_norm, self.gelu, self.softmax, self.select],
            *[self.transpose, self.reshape, self.reshape, self.concat, self.split, self.pool],
        ]
        # Mostly a recent tensor, so that graphs are deep as well as wide.
        x = self.choices.choice(self.tensors[-3:] if self.choices.random() < 0.6 else self.tensors)
        self.choices.choice(steps)(x)

    def add(self, name: str, dims: tuple[int, ...]) -> str:
        self.tensors.append(_Tensor(name, dims))
        return name

    def like(self, x: _Tensor) -> str:
        """A tensor of the same shape, which can be `x` itself."""
        return self.choices.choice([t.name for t in self.tensors if t.dims == x.dims])

    def sometimes(self, usual: float, other: float) -> str:
        """A constant that now and then makes a pattern only resemble the one that is fused."""
        return self.g.floats(other if self.choices.random() < 0.15 else usual)

    def unary(self, x: _Tensor) -> None:
        self.add(self.g.op(self.choices.choice(_COMMON), x.name), x.dims)

    def rare(self, x: _Tensor) -> None:
        self.add(self.g.op(self.choices.choice(_RARE), x.name), x.dims)

    def binary(self, x: _Tensor) -> None:
        operator = self.choices.choice(["Add", "Sub", "Mul", "Max", "Mean"])
        other = self.like(x) if self.choices.random() < 0.8 else self.g.weight(x.dims[-1], mean=1)
        if operator == "Mul":
            other = self.g.op("Sigmoid", other)
        self.add(self.g.op(operator, *self.choices.sample([x.name, other], 2)), x.dims)

    def select(self, x: _Tensor) -> None:
        # Both branches agree where the condition flips, so rounding cannot change the result.
        other = self.like(x)
        self.add(self.g.op("Where", self.g.op("Less", x.name, other), x.name, other), x.dims)

    def conv(self, x: _Tensor) -> None:
        dims = (self.choices.randint(2, 4), *x.dims[1:])
        y = layers.conv(self.g, x.name, (x.dims[0], dims[0]), self.choices.choice([1, 3]), gain=1)
        self.add(y, dims)
        if self.choices.random() < 0.5:
            y = self.add(layers.batch_norm(self.g, y, dims[0]), dims)
        self.add(self.g.op("Relu", y), dims)

    def pool(self, x: _Tensor) -> None:
        self.add(layers.max_pool(self.g, x.name, 3, stride=1, pad=1), x.dims)

    def linear(self, x: _Tensor) -> None:
        dims = (*x.dims[:-1], self.choices.randint(2, 6))
        self.add(layers.linear(self.g, x.name, x.dims[-1], dims[-1]), dims)

    def softmax(self, x: _Tensor) -> None:
        self.add(self.g.op("Softmax", x.name, axis=self.choices.randint(1, 3)), x.dims)

    def layer_norm(self, x: _Tensor) -> None:
        g = self.g
        axes = [self.choices.choice([[-1], [-1], [3], [2], [2, 3]])] * 2
        if self.choices.random() < 0.15:
            axes[1] = [1]
        mean = g.op("ReduceMean", x.name, axes=axes[0])
        centred = self.add(g.op("Sub", x.name, mean), x.dims)
        variance = g.op("ReduceMean", g.op("Pow", centred, self.sometimes(2, 4)), axes=axes[1])
        deviation = g.op("Sqrt", g.op("Add", variance, g.floats(0.25)))
        self.extras += [mean, deviation]
        y = self.add(g.op("Div", centred, deviation), x.dims)
        shape = self.choices.choice([x.dims[-1:], x.dims[-1:], x.dims[-2:], (x.dims[0], 1, 1), ()])
        y = self.add(g.op("Mul", y, g.weight(*shape, mean=1)), x.dims)
        self.add(g.op("Add", y, g.weight(*shape)), x.dims)

    def gelu(self, x: _Tensor) -> None:
        g = self.g
        erf = self.add(g.op("Erf", g.op("Div", x.name, self.sometimes(math.sqrt(2), 1.3))), x.dims)
        gate = g.op("Add", erf, self.sometimes(1, 0.5))
        value = x.name if self.choices.random() < 0.85 else self.like(x)
        first, second = self.choices.sample([gate, self.sometimes(0.5, 0.4)], 2)
        self.add(g.op("Mul", self.add(g.op("Mul", value, first), x.dims), second), x.dims)

    def transpose(self, x: _Tensor) -> None:
        order = self.choices.sample([1, 2, 3], 3)
        y = self.g.op("Transpose", x.name, perm=[0, *order])
        self.add(y, tuple(x.dims[axis - 1] for axis in order))

    def reshape(self, x: _Tensor) -> None:
        """Its shape is computed from any tensor's batch size, at times by way of the CPU."""
        dims = tuple(self.choices.sample(x.dims, 3))
        batch = layers.size(self.g, self.choices.choice(self.tensors).name, 0)
        if self.choices.random() < 0.4:
            batch = self.g.op("Mod", batch, self.g.ints(1000))
        shape = layers.shape_of(self.g, [batch, dims[0], -1, dims[2]])
        self.extras += [batch, shape]
        self.add(self.g.op("Reshape", x.name, shape), dims)

    def concat(self, x: _Tensor) -> None:
        axis = x.dims.index(min(x.dims))
        y = self.g.op("Concat", x.name, self.like(x), axis=axis + 1)
        self.add(y, _resized(x.dims, axis, 2 * x.dims[axis]))

    def split(self, x: _Tensor) -> None:
        axis = x.dims.index(max(x.dims))
        sizes = [x.dims[axis] // 2, (x.dims[axis] + 1) // 2]
        if not sizes[0]:
            return
        if self.g.opset >= 13:
            parts = self.g.multi_op("Split", 2, x.name, self.g.ints(sizes), axis=axis + 1)
        else:
            parts = self.g.multi_op("Split", 2, x.name, split=sizes, axis=axis + 1)
        for part, size in zip(parts, sizes, strict=True):
            self.add(part, _resized(x.dims, axis, size))


def _resized(dims: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*dims[:axis], size, *dims[axis + 1 :])


def graph_cases() -> Iterator[Case]:
    for number in range(_CASES):
        yield _graph_case(number)


def _graph_case(number: int) -> Case:
    name = f"random-graph-{number}"
    choices = random.Random(name)
    g = GraphBuilder(name, opset=choices.choice([11, 13, 17]), seed=number)
    dims = tuple(choices.randint(2, 6) for _ in range(3))
    is_static = choices.random() < 0.25
    batches = _BATCHES[:1] * 2 if is_static else _BATCHES
    shape = [batches[0] if is_static else "batch", *dims]
    inputs = [_Tensor(g.input(f"x{index}", shape), dims) for index in range(choices.randint(1, 3))]

    grower = _Grower(g, choices, inputs)
    for _ in range(choices.randint(3, 16)):
        grower.grow()

    model = g.model()
    read = {tensor for node in model.graph.node for tensor in node.input}
    # A few unread tensors stay unread, which leaves nodes and outputs that nothing needs.
    outputs = [
        t.name for t in grower.tensors[:-1] if choices.random() < (0.1 if t.name in read else 0.9)
    ]
    outputs += [extra for extra in grower.extras if choices.random() < 0.1]
    outputs.append(grower.tensors[-1].name)
    declared = {value.name: value for value in model.graph.input}
    model.graph.output.extend(declared.get(n, onnx.ValueInfoProto(name=n)) for n in outputs)

    data = np.random.default_rng(number)
    feeds = [
        {x.name: data.standard_normal((batch, *dims), np.float32) for x in inputs}
        for batch in batches
    ]
    runs = [Run(*run) for run in zip(feeds, evaluate(model, feeds), strict=True)]
    return Case(name, GRAPHS, model, runs, optimize=choices.random() < 0.3)
