"""Products and convolutions of one node, with a float64 reference for each output's own terms."""

import numpy as np
from support.models import floats

from epforge.conformance.window_reference import WINDOW_OPERATORS
from epforge.models.builder import GraphBuilder

#: Errors, as shares of the sum of the magnitudes of an output's terms.
EXACT, THREE_DIGITS = 2e-6, 2e-3


def _gemm(attributes, a, b, c=0):
    a, b = (x.T if attributes.get(f"trans{name}") else x for x, name in [(a, "A"), (b, "B")])
    return attributes.get("alpha", 1) * (a @ b) + attributes.get("beta", 1) * c


REFERENCES = WINDOW_OPERATORS | {"Gemm": _gemm, "MatMul": lambda attributes, a, b: a @ b}


def away_from_zero(array):
    """Float16 keeps fewer digits of an element that is thousands of times below the others."""
    return np.copysign(abs(array) + 0.1, array)


def sprinkled(array, *values):
    """A copy with each of `values` in two places."""
    result = array.copy()
    places = np.random.default_rng(array.size).choice(array.size, (2, len(values)), replace=False)
    result.flat[places] = values
    return result


def mostly_zeros(array):
    return np.where(abs(array) > 1, array, 0)


def rescaled(x, w):
    """Operands of which float16 holds neither the values nor the products."""
    yield "large", x * 1e18, w * 1e17
    yield "tiny", x * 1e-15, w * 1e-15
    yield "large by tiny", x * 5e37, w * 1e-37
    yield "tiny by large", x * 1e-30, w * 1e30


def harsh(x, w):
    yield "ordinary", x, w
    yield from rescaled(x, w)
    yield "subnormal", x * 1e-41, w * 1e30
    yield "a block of zeros", np.where(np.arange(x.shape[-1]) < x.shape[-1] // 2, 0, x), w
    for outlier in (1e9, 1e30):
        yield f"{outlier} meets zeros", sprinkled(x, outlier, -outlier), mostly_zeros(w)
        yield f"zeros meet {outlier}", mostly_zeros(x), sprinkled(w, outlier)
    yield "outliers in both", sprinkled(mostly_zeros(x), 1e15), sprinkled(mostly_zeros(w), 1e15)
    yield "three sizes", sprinkled(x, *[1e30, 1e15] * (x.size // 100)), mostly_zeros(w)
    yield "infinities and NaN", sprinkled(x, np.inf, -np.inf, np.nan), mostly_zeros(w)
    yield "infinite weights", mostly_zeros(x), sprinkled(w, np.inf, -np.inf, np.nan)
    yield "infinity meets a tiny weight", sprinkled(x, np.inf), sprinkled(w * 1e-30, 1e20)


class Product:
    """A node whose inputs have a known rank and unknown extents."""

    def __init__(self, op_type, *shapes, **attributes):
        self.op_type, self.shapes, self.attributes = op_type, shapes, attributes

    def __repr__(self):
        return f"{self.op_type} of {self.shapes} with {self.attributes}"

    def operands(self, dtype="float32"):
        return [floats(*shape, seed=i).astype(dtype) for i, shape in enumerate(self.shapes)]

    def model(self, dtype="float32", weights=()):
        """`weights` are constants in the place of the last operands."""
        g = GraphBuilder("product", opset=19, dtype=dtype)
        given = self.shapes[: len(self.shapes) - len(weights)]
        inputs = [g.input(f"x{i}", [None] * len(shape)) for i, shape in enumerate(given)]
        inputs += [g.initializer(weight) for weight in weights]
        g.output(g.op(self.op_type, *inputs, **self.attributes))
        return g.model()

    def open(self, cann, dtype="float32", **options):
        return cann.open(self.model(dtype), options=options, optimize=False)

    def open_with_weights(self, cann, operands, **options):
        """A session in which all operands but the first are constants."""
        model = self.model(operands[0].dtype, operands[1:])
        return cann.open(model, options=options, optimize=False)

    def run(self, session, operands):
        count = len(session.ort.get_inputs())
        [y] = session.run({f"x{i}": operand for i, operand in enumerate(operands[:count])})
        return y

    def check(self, session, operands, tolerance, note=""):
        actual = self.run(session, operands)
        wide = [operand.astype(np.float64) for operand in operands]
        with np.errstate(invalid="ignore"):
            expected = REFERENCES[self.op_type](self.attributes, *wide)
            terms = REFERENCES[self.op_type](self.attributes, *map(np.abs, wide))
        assert (actual.shape, actual.dtype) == (expected.shape, operands[0].dtype), self
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite], f"{self} {note}")
        allowed = tolerance * terms[finite] + np.finfo(actual.dtype).smallest_subnormal
        worst = np.max(abs(actual[finite] - expected[finite]) / allowed, initial=0)
        assert worst <= 1, f"{self} {note}"
