"""Functions of one element, or of one from each operand."""

import math
from collections.abc import Callable

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.arithmetic.registry import Operation, bounds
from epforge.conformance.bounds import Bounds

#: Where the functions that may follow a layer change direction, or make NaN of an infinity.
TURNING_POINTS = {"Gelu": (-0.7518,), "HardSwish": (-1.5,), "LeakyRelu": (0.0,), "Mul": (0.0,)}


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), float, x.size).reshape(x.shape)


def _softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-abs(x))))


#: These are accurate in proportion to their result, however small it is.
_RELATIVE: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Cosh": np.cosh,
    "Div": np.divide,
    "Exp": np.exp,
    "Mul": np.multiply,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
}
#: Sound approximations of these add or subtract terms of unit size.
_ABSOLUTE: dict[str, Callable[[Array], Array]] = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Erf": _erf,
    "Log": np.log,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": _softplus,
    "Tan": np.tan,
    "Tanh": np.tanh,
}


@bounds(*_RELATIVE)
def relative(op: Operation, *operands: Array) -> Bounds:
    return op.near(_RELATIVE[op.node.op_type](*operands))


@bounds(*_ABSOLUTE)
def absolute(op: Operation, x: Array) -> Bounds:
    return op.near(_ABSOLUTE[op.node.op_type](x), 1)


@bounds("Mod")
def remainder(op: Operation, a: Array, b: Array) -> Bounds:
    return op.near(np.fmod(a, b) if op.attributes.get("fmod") else np.mod(a, b))


@bounds("Pow")
def power(op: Operation, base: Array, exponent: Array) -> Bounds:
    # A square root, which often stands in, differs from C's pow() at -inf.
    return op.near(np.power(base, exponent)).open(np.isneginf(base) & (abs(exponent) == 0.5))


@bounds("LeakyRelu", "PRelu")
def sloped(op: Operation, x: Array, slope: Array | None = None) -> Bounds:
    scaled = x * (op.attributes.get("alpha", 0.01) if slope is None else slope)
    # ORT gives zero the slope too, which shows if that is not finite.
    return op.near(np.where(x < 0, scaled, x)).or_nan((x == 0) & np.isnan(scaled))


@bounds("Elu", "Selu")
def exponential_unit(op: Operation, x: Array) -> Bounds:
    usual = (1.67326319, 1.05070102) if op.node.op_type == "Selu" else (1, 1)
    alpha, gamma = op.attributes.get("alpha", usual[0]), op.attributes.get("gamma", usual[1])
    y = gamma * np.where(x < 0, alpha * np.expm1(x), x)
    return op.near(y, np.where(x < 0, abs(alpha * gamma), 0))


@bounds("HardSigmoid")
def hard_sigmoid(op: Operation, x: Array) -> Bounds:
    alpha, beta = op.attributes.get("alpha", 0.2), op.attributes.get("beta", 0.5)
    return op.near(np.clip(alpha * x + beta, 0, 1), abs(beta))


def _gated(op: Operation, x: Array, gate: Array) -> Bounds:
    """At -inf, the formula gives NaN and its limit is 0."""
    limit = np.isneginf(x)
    return op.near(np.where(limit, 0, x * gate), np.minimum(abs(x), 1)).or_nan(limit)


@bounds("HardSwish")
def hard_swish(op: Operation, x: Array) -> Bounds:
    return _gated(op, x, np.clip(x / 6 + 0.5, 0, 1))


@bounds("Mish")
def mish(op: Operation, x: Array) -> Bounds:
    return _gated(op, x, np.tanh(_softplus(x)))


@bounds("Gelu")
def gelu(op: Operation, x: Array) -> Bounds:
    if op.attributes.get("approximate") == b"tanh":
        curve = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        curve = _erf(np.asarray(x / math.sqrt(2)))
    return _gated(op, x, (1 + curve) / 2)
