"""Cases in which one extent is past a limit of some chip, and all the others are tiny.

Any generator serves: one of the extents that it draws is stretched. Many short nodes are drawn
first, to find the smallest that stretch each kind of axis.
"""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from epforge.conformance.case import Case
from epforge.conformance.draw import Draw, Node, Setting, arrays_of
from epforge.conformance.hard_cases import make_case
from epforge.conformance.operators import GENERATORS
from epforge.conformance.operators.demanding import FAR_WINDOWS, far_window
from epforge.conformance.random_cases import node_model, opsets_of, types_of
from epforge.conformance.reference import evaluate
from epforge.conformance.window_reference import WINDOW_OPERATORS
from epforge.models.builder import element_type

#: A 310P convolves up to 4,096, a GPU's grid and CANN's groups end at 65,535, and CANN convolves up
#: to 1,000,000. With a few more, a split has a remainder.
LENGTHS = (4_096 + 7, 65_535 + 8, 1_000_000 + 3)
#: For each length, the most elements that a tensor may have for each position on the long axis.
_WIDTHS = dict(zip(LENGTHS, (48, 4, 4), strict=True))
#: Longer than any extent that a generator draws or computes from tiny ones.
_PROBE = 211
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_SPLIT_WINDOWS = 24
#: ONNX infers only the ranks of their outputs, or nothing.
_WITHOUT_INFERENCE = ("Attention", "Einsum", "GroupNormalization", "STFT")


@dataclass
class _Stretching(Draw):
    #: Which of the extents to stretch, in the order in which they are drawn, and to what.
    chosen: int = -1
    length: int = 0
    #: For each extent so far, its name if it is part of the model.
    extents: list[str | None] = field(default_factory=list)
    #: The axes that the node was told to work along.
    named_axes: set[int] = field(default_factory=set)

    def _extent(self, tiny: int, name: str | None) -> int:
        self.extents.append(name)
        return self.length if len(self.extents) - 1 == self.chosen else tiny

    def dim(self, low: int = 0, high: int = 5) -> int:
        return self._extent(min(max(low, 1) + (self.sizes.random() < 0.3), high), None)

    def extent(self, name: str, size: int) -> int:
        return self._extent(min(size, 1 + (self.sizes.random() < 0.4)), name)

    def spell(self, axis: int, rank: int) -> int:
        self.named_axes.add(axis)
        return super().spell(axis, rank)


@dataclass(frozen=True)
class _Recipe:
    operator: str
    number: int
    chosen: int = -1

    def draw(self, length: int) -> tuple[_Stretching, Node]:
        choices = random.Random(f"long-{self.operator}-{self.number}")
        opset = choices.choice(opsets_of(self.operator))
        types = types_of(self.operator, opset)
        # Providers refuse the rarer types more often, which would leave a kind of axis untested.
        usual = [each for each in types if each in ("float32", "float16")]
        dtype = np.dtype(choices.choice(usual or types))
        sizes, settings = (random.Random(choices.getrandbits(32)) for _ in range(2))
        data = np.random.default_rng(self.number)
        d = _Stretching(opset, dtype, False, choices, sizes, settings, data, self.chosen, length)
        return d, GENERATORS[self.operator].make_node(d)


@dataclass(frozen=True)
class _Candidate:
    recipe: _Recipe
    kinds: frozenset[str]
    #: The elements of its largest tensor, for each position on the long axis.
    width: float
    #: Whether the long extent is part of the model, and so the same in every run.
    is_fixed: bool
    #: Whether no output has the long axis.
    is_reduced: bool


def long_cases(operator: str) -> Iterator[Case]:
    if not GENERATORS[operator].stretches:
        return
    candidates = list(_candidates(operator))
    short, middle, longest = LENGTHS
    for candidate in _covering(candidates, middle):
        yield _long_case(candidate, middle, "static")
        yield _long_case(candidate, middle, "dynamic")
    # A provider that refuses a static extent past one limit may still accept one past another.
    for candidate in _covering(candidates, short):
        yield _long_case(candidate, short, "static")

    # The longest cost the most. Products get each kind of axis, and other operators only one.
    if operator in _PRODUCTS:
        for number, candidate in enumerate(_covering(candidates, longest)):
            yield _long_case(candidate, longest, "dynamic")
            if number == 0:
                yield _long_case(candidate, longest, "static")
    else:
        cheapest = min(candidates, key=lambda each: (each.is_fixed, max(each.width, 1)))
        yield _long_case(cheapest, longest, "dynamic")

    yield from _dense_cases(operator)
    if operator in WINDOW_OPERATORS:
        # Strides, pads and dilations all change how an axis must be split.
        spatial = [c for c in candidates if "spatial" in c.kinds and c.width <= _WIDTHS[short]]
        for candidate in spatial[:_SPLIT_WINDOWS]:
            yield _long_case(candidate, short, "dynamic")
        yield from _far_window_cases(operator)


def _dense_cases(operator: str) -> Iterator[Case]:
    """Sums of equal terms, whose roundings add up instead of cancelling."""
    short, middle, longest = LENGTHS
    forms = {
        "Conv": [
            ([1, middle, 6], [17, middle, 1]),
            ([1, 16, short + 5], [17, 16, short]),
            # Its one channel makes it depthwise.
            ([1, 1, 4 * short], [1, 1, 4 * short]),
        ],
        "ConvTranspose": [([1, middle, 6], [middle, 17, 1])],
        "Gemm": [([8, middle], [middle, 32])],
        "MatMul": [([8, middle], [middle, 32]), ([8, longest], [longest, 1])],
    }
    for number, (x_shape, w_shape) in enumerate(forms.get(operator, [])):
        name = f"long-{operator}-dense-{number}"
        choices, data = random.Random(name), np.random.default_rng(number)
        d = Draw(
            opsets_of(operator)[-1], np.dtype("float32"), False, choices, choices, choices, data
        )
        node = Node(np.full(x_shape, 0.1, d.dtype), np.ones(w_shape, d.dtype))
        nodes = [node, _thinned(node, max(x_shape))] if max(x_shape) in LENGTHS else [node]
        yield make_case(name, operator, d, nodes, [False, True], "static")


def _far_window_cases(operator: str) -> Iterator[Case]:
    for part, rank in itertools.product(FAR_WINDOWS, (1, 2, 3)):
        name = f"long-{operator}-{part}-{rank}d"
        choices = random.Random(name)
        dtype = np.dtype(choices.choice(["float32", "float32", "float16"]))
        data = np.random.default_rng(rank)
        d = Draw(opsets_of(operator)[-1], dtype, False, choices, choices, choices, data)
        node = far_window(d, operator, part, rank)
        yield make_case(name, operator, d, [node], [False, True], d.pick("static", "symbolic"))


def _candidates(operator: str) -> Iterator[_Candidate]:
    for number in range(max(24, GENERATORS[operator].cases // 2)):
        count = len(_Recipe(operator, number).draw(0)[0].extents)
        for chosen in random.Random(number).sample(range(count), min(count, 3)):
            recipe = _Recipe(operator, number, chosen)
            d, node = recipe.draw(_PROBE)
            inputs = [() if x is None else x.shape for x in arrays_of(node)]
            shapes = inputs + _output_shapes(operator, d, node)
            sizes = [math.prod(shape) for shape in shapes]
            if all(sizes[len(inputs) :]) and (kinds := _kinds(d, shapes)):
                is_fixed = d.extents[chosen] is not None
                is_reduced = max(sizes[len(inputs) :]) < _PROBE / 8
                kinds |= {"reduced" if is_reduced else "kept"}
                yield _Candidate(recipe, kinds, max(sizes) / _PROBE, is_fixed, is_reduced)


def _output_shapes(operator: str, d: Draw, node: Node) -> list[tuple[int, ...]]:
    if onnx.defs.has(operator) and operator not in _WITHOUT_INFERENCE:
        return _inferred_shapes(operator, d.opset, node)
    model, feeds = node_model("probe", operator, d, [node], [False] * len(node.operands), "static")
    return [y.shape for y in evaluate(model, feeds)[0]]


def _inferred_shapes(operator: str, opset: int, node: Node) -> list[tuple[int, ...]]:
    arrays = {f"x{n}": x for n, x in enumerate(arrays_of(node)) if x is not None}
    names = [f"x{n}" if f"x{n}" in arrays else "" for n in range(len(node.operands))]
    while not names[-1]:
        names.pop()
    outputs = [f"y{n}" for n in range(node.outputs)]
    inferred = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(operator, opset),
        helper.make_node(operator, names, outputs, **node.attributes),
        {
            n: helper.make_tensor_type_proto(element_type(x.dtype), x.shape)
            for n, x in arrays.items()
        },
        {
            name: numpy_helper.from_array(x.values, name)
            for name, x in zip(names, node.operands, strict=False)
            if isinstance(x, Setting)
        },
        opset_imports=[helper.make_opsetid("", opset)],
    )
    return [tuple(dim.dim_value for dim in y.tensor_type.shape.dim) for y in inferred.values()]


def _kinds(d: _Stretching, shapes: list[tuple[int, ...]]) -> frozenset[str]:
    """What the long axis is to the first tensor that has it."""
    for position, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            if size >= _PROBE:
                kinds = {
                    d.extents[d.chosen] or "",
                    ("batch", "channel", "spatial")[min(axis, 2)] if position == 0 else "",
                    "last" if axis == len(shape) - 1 else "",
                    "inner" if position == 0 and 2 <= axis < len(shape) - 1 else "",
                    ("named" if axis in d.named_axes else "unnamed") if d.named_axes else "",
                }
                return frozenset(kinds - {""})
    return frozenset()


def _covering(candidates: list[_Candidate], length: int) -> list[_Candidate]:
    """Few candidates that have every kind among them, and are no wider than `length` allows."""
    missing = {kind for candidate in candidates for kind in candidate.kinds}
    chosen = []
    # Each length starts elsewhere, so that it gets other nodes.
    order = random.Random(length).sample(candidates, len(candidates))
    while missing:
        useful = [each for each in order if each.kinds & missing]
        narrowest = min(each.width for each in useful)
        allowed = max(narrowest, 0 if length == LENGTHS[-1] else _WIDTHS[length])
        best = max((c for c in useful if c.width <= allowed), key=lambda c: len(c.kinds & missing))
        if best.width <= 3 * _WIDTHS[length]:
            chosen.append(best)
        missing -= best.kinds
    return chosen


def _long_case(candidate: _Candidate, length: int, shapes: str) -> Case:
    recipe = candidate.recipe
    d, node = recipe.draw(length)
    nodes = [node]
    if candidate.is_reduced:
        nodes = (
            [_thinned(node, length)] if length == LENGTHS[-1] else [node, _thinned(node, length)]
        )
    if shapes == "dynamic" and not candidate.is_fixed:
        nodes.insert(0, recipe.draw(_PROBE)[1])
    name = f"long-{recipe.operator}-{recipe.number}-{recipe.chosen}-{length}-{shapes}"
    constant = [position > 0 for position in range(len(node.operands))]
    declared = "static" if shapes == "static" else "symbolic"
    return make_case(name, recipe.operator, d, nodes, constant, declared)


def _thinned(node: Node, length: int) -> Node:
    """Keep the values only at the ends and around the limits, or a sum could hide a lost one."""
    first, *others = node.operands
    if not isinstance(first, np.ndarray) or length not in first.shape:
        return node
    kept = np.zeros(length, bool)
    for end in (4, *LENGTHS):
        kept[max(end - 12, 0) : end] = True
    along = [-1 if axis == first.shape.index(length) else 1 for axis in range(first.ndim)]
    return node.with_operands(np.where(kept.reshape(along), first, first.dtype.type(0)), *others)
