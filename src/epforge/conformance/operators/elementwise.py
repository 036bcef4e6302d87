"""Operators that work element by element."""

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node
from epforge.conformance.operators.registry import ALL_TYPES, NUMBERS, ORT, generates
from epforge.models.builder import element_type

_UNARY_CASES = 20
_NOT_FINITE = (np.nan, np.inf, -np.inf)


def _operand_shapes(d: Draw, count: int = 2) -> list[list[int]]:
    shape = d.shape(max_rank=6)
    return [d.broadcast_to(shape) for _ in range(count)]


def _wide_range(d: Draw) -> Array:
    """Far enough out that a naive exp() overflows."""
    return d.sprinkle(d.values(d.shape(), 3), 0, 20, -20, 100, -100)


@generates("Abs", "Neg", "Not", types=(*NUMBERS, "bool"), cases=_UNARY_CASES, exact=True)
def exact_unary(d: Draw) -> Node:
    return Node(d.hard_values(d.shape()))


@generates("Relu", "Sign", types=NUMBERS, cases=_UNARY_CASES, exact=True)
def sign_dependent(d: Draw) -> Node:
    return Node(d.hard_values(d.shape(), nan=False))


@generates("Floor", "Ceil", "Round", cases=_UNARY_CASES, exact=True)
def rounding(d: Draw) -> Node:
    halves = d.sprinkle(d.values(d.shape(), 3), -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 3)
    return Node(d.sprinkle(halves, *_NOT_FINITE))


@generates("Exp", "Sin", "Cos", "Erf", "Tanh", "Sigmoid", cases=_UNARY_CASES)
def smooth(d: Draw) -> Node:
    return Node(d.sprinkle(d.values(d.shape(), 2), 0, *_NOT_FINITE))


@generates("Atan", "Asinh", "Cosh", "Sinh", cases=12)
def unbounded_argument(d: Draw) -> Node:
    return smooth(d)


@generates("Acos", "Asin", "Atanh", "Tan", cases=12)
def within_one(d: Draw) -> Node:
    x = np.asarray(d.data.uniform(-0.95, 0.95, d.shape()), d.dtype)
    return Node(d.sprinkle(x, 0, 1, -1, 2, np.nan))


@generates("Acosh", cases=12)
def from_one(d: Draw) -> Node:
    return Node(d.sprinkle(np.asarray(d.positive(d.shape()) + 1), 1, 0, np.inf, np.nan))


@generates("IsNaN", cases=12, exact=True)
def is_nan(d: Draw) -> Node:
    return Node(d.hard_values(d.shape()))


@generates("IsInf", cases=_UNARY_CASES, exact=True)
def is_inf(d: Draw) -> Node:
    x = d.sprinkle(d.hard_values(d.shape()), *_NOT_FINITE)
    return Node(x, detect_negative=d.pick(None, 0, 1), detect_positive=d.pick(None, 0, 1))


@generates("Log", "Sqrt", "Reciprocal", cases=_UNARY_CASES)
def of_positive(d: Draw) -> Node:
    return Node(d.sprinkle(d.positive(d.shape()), 0, -1, np.inf, np.nan))


@generates("HardSwish", "Softplus", "Mish", cases=_UNARY_CASES)
def activation(d: Draw) -> Node:
    return Node(_wide_range(d))


@generates("Gelu", cases=_UNARY_CASES)
def gelu(d: Draw) -> Node:
    return Node(_wide_range(d), approximate=d.pick(None, "none", "tanh"))


@generates(ORT + "Gelu", cases=12)
def plain_gelu(d: Draw) -> Node:
    return Node(_wide_range(d))


@generates(ORT + "BiasGelu", ORT + "FastGelu", cases=12)
def biased_gelu(d: Draw) -> Node:
    shape = [*d.shape(max_rank=3), d.extent("width", d.integer(1, 40))]
    return Node(d.values(shape, 2), d.values(shape[-1:]))


@generates(ORT + "QuickGelu", cases=12)
def quick_gelu(d: Draw) -> Node:
    return Node(_wide_range(d), alpha=d.pick(None, 1.0, 0.5))


@generates("LeakyRelu", "Elu", cases=_UNARY_CASES)
def with_slope(d: Draw) -> Node:
    return Node(_wide_range(d), alpha=d.pick(None, 0.0, 0.3, 2.0, -0.5))


@generates("Selu", cases=_UNARY_CASES)
def selu(d: Draw) -> Node:
    return Node(_wide_range(d), alpha=d.pick(None, 0.5, 2.0), gamma=d.pick(None, 0.5, 3.0))


@generates("HardSigmoid", cases=_UNARY_CASES)
def hard_sigmoid(d: Draw) -> Node:
    return Node(_wide_range(d), alpha=d.pick(None, 1 / 6, 0.5, -0.3), beta=d.pick(None, 0.5, 0.2))


@generates("Clip", types=NUMBERS, exact=True)
def clip(d: Draw) -> Node:
    # No infinities: the references differ on whether a missing bound clips them.
    x = d.values(d.shape(), 3) if d.dtype.kind == "f" else d.hard_values(d.shape())
    if d.opset < 11:
        return Node(x, min=d.pick(None, -1.0, 0.0), max=d.pick(None, 0.5, 6.0))
    # The bounds cross in half of the cases, which ONNX resolves in favour of the upper one.
    return Node(x, *(d.values([]) if d.chance(0.7) else None for _ in range(2)))


@generates("PRelu")
def prelu(d: Draw) -> Node:
    if d.chance():
        shape = d.shape()
        return Node(d.values(shape), d.values(d.broadcast_to(shape)))
    channels, spatial = d.extent("channels", d.integer(1, 5)), d.shape(max_rank=3)
    slope = [1] * d.integer(0, 1) + [channels] + [1] * len(spatial)
    return Node(d.values([d.dim(), channels, *spatial]), d.values(slope))


@generates("Add", "Sub", types=NUMBERS)
def additive(d: Draw) -> Node:
    return Node(*(d.hard_values(shape) for shape in _operand_shapes(d)))


@generates("Mul", types=NUMBERS)
def mul(d: Draw) -> Node:
    left, right = _operand_shapes(d)
    return Node(d.hard_values(left), d.sprinkle(d.values(right), 0, *_NOT_FINITE))


@generates("Div", types=NUMBERS)
def div(d: Draw) -> Node:
    left, right = _operand_shapes(d)
    divisor = np.asarray(d.positive(right) * d.data.choice([-1, 1], right), d.dtype)
    return Node(d.hard_values(left), d.sprinkle(divisor, 0, *_NOT_FINITE))


@generates("Mod", types=(*NUMBERS, "uint8", "int8"))
def mod(d: Draw) -> Node:
    left, right = _operand_shapes(d)
    signs = d.data.choice([1] if d.dtype.kind == "u" else [-1, 1], right)
    divisor = np.asarray(d.positive(right) * signs, d.dtype)
    # Before opset 28, floats have only C's remainder.
    fmod = 1 if d.dtype.kind == "f" and d.opset < 28 else d.pick(None, 0, 1)
    # ORT takes C's remainder of integers in double.
    return Node(d.values(left, 3) if fmod else d.hard_values(left), divisor, fmod=fmod)


@generates("Pow", types=NUMBERS, cases=60)
def power(d: Draw) -> Node:
    base, exponent = _operand_shapes(d)
    exponent_type = d.since(12, "float32", "int32", "int64") or d.dtype
    if d.dtype.kind == "i" or np.dtype(exponent_type).kind == "i" or d.chance(0.3):
        return Node(d.values(base), np.asarray(d.data.integers(0, 4, exponent), exponent_type))
    if d.chance():
        return Node(d.positive(base), np.array(d.pick(0.5, -0.5, -1, 1.7), exponent_type))
    return Node(d.positive(base), d.values(exponent, dtype=exponent_type))


@generates("Max", "Min", types=NUMBERS, exact=True)
def extremum(d: Draw) -> Node:
    return Node(*(d.hard_values(s, nan=False) for s in _operand_shapes(d, d.integer(1, 4))))


@generates("Sum", "Mean")
def variadic(d: Draw) -> Node:
    return Node(*(d.hard_values(shape) for shape in _operand_shapes(d, d.integer(1, 4))))


@generates("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", types=ALL_TYPES, cases=30)
@generates("And", "Or", "Xor", types=("bool",), cases=_UNARY_CASES)
def comparison(d: Draw) -> Node:
    operands = [d.hard_values(shape) for shape in _operand_shapes(d)]
    # Whole numbers tie often.
    return Node(*(np.asarray(x.round()) if d.dtype.kind == "f" else x for x in operands))


@generates("Where", types=ALL_TYPES, exact=True)
def where(d: Draw) -> Node:
    condition, left, right = _operand_shapes(d, 3)
    return Node(d.values(condition, dtype=bool), d.hard_values(left), d.hard_values(right))


@generates("Cast", types=ALL_TYPES, cases=120, exact=True)
def cast(d: Draw) -> Node:
    target = np.dtype(d.pick(*ALL_TYPES))
    if d.dtype.kind != "f" or target.kind in "fb":
        return Node(d.hard_values(d.shape()), to=element_type(target))
    # From a float, a value outside the target's range is undefined.
    x = d.values(d.shape(), 10)
    return Node(np.asarray(abs(x)) if target.kind == "u" else x, to=element_type(target))
