"""The passes that save a device launches."""

import pytest

pytestmark = pytest.mark.native

INPUTS = """
    input %x: float[2, 4]
    input %r: float[2, 4]
    input %row: float[4]
"""


def test_a_chain_keeps_the_order_of_operands_and_reads_each_once(core):
    text = """
        %a: float = Clip(%x) Bounds{high=6}
        %b: float = Sub(%row, %a)
        %c: float = Mul(%b, %b)
        %y: float = Div(%c, %x)
        output %y
    """
    [chain] = core.ops(INPUTS + text, "specialize chains verify-planned")
    assert chain == (
        '%y: float[2, 4] = Chain(%x, %row) Chaining{kinds="Clip Sub Mul Div" left=[-1, 1, -1, -1] '
        "right=[-2, -1, -1, 0] numbers=[-inf, 6, 0, 0, 0, 0, 0, 0]}"
    )


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("%a: float = Exp(%row)\n%y: float = Add(%a, %x)\noutput %y", "Exp Add"),
        ("%a: float = Exp(%x)\n%y: float = Neg(%a)\noutput %y, %a", "Exp Neg"),
        ("%a: float = Exp(%x)\n%y: bool = Greater(%a, %r)\noutput %y", "Exp Greater"),
    ],
)
def test_a_result_that_is_broadcast_kept_or_compared_ends_a_chain(core, text, kinds):
    assert core.kinds(INPUTS + text, "specialize chains verify-planned") == kinds


def test_a_norm_takes_the_place_of_its_sum(core):
    text = """
        %a: float = Add(%row, %x)
        %sum: float = Add(%r, %a)
        %early: float = Neg(%sum)
        %y: float = LayerNorm(%sum, %row) Normalization{axis=1 epsilon=0.5}
        output %y, %early
    """
    fused, reader = core.ops(INPUTS + text, "specialize sums verify-planned")
    assert fused.startswith("%y: float[2, 4], %sum: float[2, 4] = SumNorm(%x, %row, %r, %row)")
    assert "addends=2" in fused
    assert "Neg(%sum)" in reader


@pytest.mark.parametrize(
    ("step", "kinds"), [("epilogues", "MatMul Silu"), ("activations", "MatMul")]
)
def test_only_a_backend_that_asks_gets_an_activation(core, step, kinds):
    text = "%p: float = MatMul(%x, %row)\n%y: float = Silu(%p)\noutput %y"
    assert core.kinds(INPUTS + text, f"specialize {step} verify-planned") == kinds


@pytest.mark.parametrize(
    ("number", "slope", "kinds"),
    [
        (2, 1, "Mul Elu Add"),
        (3, 1, "Mul Elu Mul Elu Add"),
        (2, 0.5, "Mul Elu Elu Add"),
    ],
)
def test_only_the_same_operation_on_the_same_numbers_is_a_repeat(core, number, slope, kinds):
    text = f"""
        constant %two: float[] = {{2}}
        constant %other: float[] = {{{number}}}
        %a: float = Mul(%x, %two)
        %b: float = Elu(%a) Coefficients{{alpha=1}}
        %c: float = Mul(%x, %other)
        %d: float = Elu(%c) Coefficients{{alpha={slope}}}
        %y: float = Add(%b, %d)
        output %y
    """
    assert core.kinds(INPUTS + text, "specialize repeats verify-planned") == kinds
