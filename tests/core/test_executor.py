"""The executor, with a backend whose kernels are the kinds' own evaluation."""

import pytest

pytestmark = pytest.mark.native


def test_a_kernel_with_several_outputs(core):
    """One leaves the plan, one is read, one is unread and one is empty."""
    text = """
        input %x: float[6]
        constant %sizes: int64[4] = {1, 2, 3, 0}
        %a: float, %b: float, %unread: float, %none: float = Split(%x; %sizes) Axis{axis=0}
        %y: float = Neg(%b)
        output %a, %y, %none
    """
    assert core(text, "run=0") == "0 | -1 -2 | | prepared 2, packed 0\n"
    assert core(text, "-Split run=0") == "0 | -1 -2 | | prepared 3, packed 0\n"


def test_an_output_may_be_an_input_a_constant_or_another_output(core):
    text = """
        input %x: float[2]
        constant %c: float[1] = {7}
        %same: float = Reshape(%x)
        %y: float = Neg(%x)
        %again: float = Reshape(%y)
        %fixed: float = Reshape(%c)
        output %same, %y, %again, %fixed
    """
    assert core(text, "run=0") == "0 1 | -0 -1 | -0 -1 | 7 | prepared 1, packed 0\n"


def test_equal_operations_are_prepared_once_also_across_plans(core):
    text = """
        input %token: float[2]
        input %past: float[?]
        %a: float = Neg(%token)
        %b: float = Neg(%a)
        %y: float = Concat(%past, %b) Axis{axis=0}
        output %y
    """
    assert core(text, "run=1,2,1").splitlines() == [
        "0 0 1 | prepared 2, packed 0",
        "0 1 0 1 | prepared 3, packed 0",
        "0 0 1 | prepared 3, packed 0",
    ]


def test_operations_that_differ_in_an_attribute_a_scalar_or_a_weight_are_not_mistaken(core):
    text = """
        input %x: float[2, 2]
        constant %two: float[] = {2}
        constant %three: float[] = {3}
        constant %v: float[2] weight=0 = {10, 20}
        constant %w: float[2] weight=1 = {100, 200}
        constant %swap: int64[2] = {1, 0}
        %a: float = Gather(%x, %swap) Axis{axis=0}
        %b: float = Gather(%a, %swap) Axis{axis=1}
        %c: float = Mul(%b, %two)
        %d: float = Mul(%c, %three)
        %e: float = Add(%d, %v)
        %f: float = Add(%e, %w)
        %y: float = Add(%f, %v)
        output %y
    """
    assert core(text, "run=0") == "138 252 126 240 | prepared 6, packed 2\n"
