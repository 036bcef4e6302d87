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


class Product:
    """A node whose operands are all inputs, of known rank and unknown extents."""

    def __init__(self, op_type, *shapes, **attributes):
        self.op_type, self.shapes, self.attributes = op_type, shapes, attributes

    def __repr__(self):
        return f"{self.op_type} of {self.shapes} with {self.attributes}"

    def operands(self, dtype="float32"):
        return [floats(*shape, seed=i).astype(dtype) for i, shape in enumerate(self.shapes)]

    def model(self, dtype="float32"):
        g = GraphBuilder("product", opset=19, dtype=dtype)
        inputs = [g.input(f"x{i}", [None] * len(shape)) for i, shape in enumerate(self.shapes)]
        g.output(g.op(self.op_type, *inputs, **self.attributes))
        return g.model()

    def open(self, cann, dtype="float32", **options):
        return cann.open(self.model(dtype), options=options, optimize=False)

    def run(self, session, operands):
        [y] = session.run({f"x{i}": operand for i, operand in enumerate(operands)})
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
