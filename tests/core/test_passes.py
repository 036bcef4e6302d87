"""Each pass by itself, on a graph's text."""

import re

import pytest

pytestmark = pytest.mark.native

WINDOW = (
    "Window{kernel=[1, 1] strides=[1, 1] dilations=[1, 1] pads_begin=[0, 0] pads_end=[0, 0] "
    "output_padding=[0, 0] groups=1}"
)


def test_shape_arithmetic_is_evaluated_and_leaves_the_plan(core):
    text = """
        input %x: float[2, 3, 4]
        constant %rest: int64[1] = {-1}
        %rows: int64 = Shape(%x) AxisRange{start=0 end=1}
        %target: int64 = Concat(%rows, %rest) Axis{axis=0} small
        %flat: float = Reshape(%x; %target) Reshaping{rule=target}
        %y: float = Softmax(%flat) Axis{axis=-1}
        output %y
    """
    assert sum("on_host" in op for op in core.ops(text, "host")) == 2
    core.becomes(
        text,
        "host specialize verify-planned",
        """
        %flat: float[2, 12] = Reshape(%x)
        %y: float[2, 12] = Softmax(%flat) Axis{axis=1}
        """,
    )


def test_a_value_that_is_only_measured_is_not_computed(core):
    text = """
        input %x: float[5]
        %big: float = Exp(%x)
        %y: int64 = Size(%big)
        output %y
    """
    assert core(text, "host specialize print").endswith("constant %y: int64[] = {5}\noutput %y\n")
    assert core.ops(text, "host specialize") == []


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("Transpose(%x) Axes{axes=[1, 0, 2]}", "Reshape"),
        ("Transpose(%x) Axes{}", "Transpose"),
        ("ReduceSum(%x; %zero) Reduction{}", "Reshape"),
        ("ReduceSum(%none; %zero) Reduction{}", "Expand"),
        ("Concat(%none, %x) Axis{axis=0}", "Reshape"),
        ("Gather(%x, %zero) Axis{axis=0}", "Reshape"),
        ("Neg(%none)", ""),
    ],
)
def test_kernels_are_spared_the_corner_cases(core, op, expected):
    text = f"""
        input %x: float[1, 2, 3]
        input %none: float[0, 2, 3]
        constant %zero: int64[1] = {{0}}
        %y: float = {op}
        output %y
    """
    assert core.kinds(text, "specialize verify-planned") == expected


SPLIT = """
    input %x: float[5, 2]
    %a: float, %b: float = Split(%x; _) Axis{axis=0}
    output %a, %b
"""


def test_a_backend_without_a_kernel_gets_the_parts(core):
    assert core.kinds(SPLIT, "decompose specialize") == "Split"
    core.becomes(
        SPLIT,
        "-Split decompose specialize",
        """
        %a: float[3, 2] = Slice(%x) SliceRange{starts=[0, 0] steps=[1, 1]}
        %b: float[2, 2] = Slice(%x) SliceRange{starts=[3, 0] steps=[1, 1]}
        """,
    )


def test_a_kernel_that_lacks_only_the_type_is_not_replaced(core):
    assert core.kinds(SPLIT, "-Split type-cause decompose") == "Split"


def test_float16_is_rounded_once_in_a_decomposition(core):
    text = "input %x: float16[2]\n%y: float16 = Mish(%x)\noutput %y"
    assert core.kinds(text, "-Mish decompose verify") == "Cast Softplus Tanh Mul Cast"


PAD = """
    input %x: float[4, 4]
    constant %pads: int64[4] = {0, PADS}
    %y: float = PadOrCrop(%x; %pads) Bordering{mode=MODE}
    output %y
"""


@pytest.mark.parametrize(
    ("mode", "pads", "parts"),
    [
        ("constant", "1, 0, 1", "Pad"),
        ("constant", "-1, 0, 1", "Slice Pad"),
        ("reflect", "1, 0, 1", "Gather"),
        ("wrap", "1, 2, -1", "Slice Gather Gather"),
    ],
)
def test_parts_that_depend_on_shapes_are_checked_before_they_are_made(core, mode, pads, parts):
    text = PAD.replace("MODE", mode).replace("PADS", pads)
    assert core.kinds(text, "specialize") == "PadOrCrop"
    assert core.kinds(text, "-PadOrCrop check specialize verify-planned") == parts
    for part in parts.split():
        assert f"lacks {part}" in core.failure(text, f"-PadOrCrop -{part} check")


SILU = """
    input %x: float[4]
    %gate: float = Sigmoid(%x)
    %y: float = Mul(%gate, %x)
    output %y
"""
ATTENTION = """
    input %q: float[2, 3, 4]
    input %k: float[2, 4, 5]
    input %v: float[2, 5, 6]
    constant %root: float[] = {2}
    %scores: float = MatMul(%q, %k)
    %scaled: float = Div(%scores, %root)
    %shares: float = Softmax(%scaled) Axis{axis=-1}
    %y: float = MatMul(%shares, %v)
    output %y
"""


def test_a_pattern_is_fused_only_for_a_backend_that_has_the_whole(core):
    assert core.kinds(SILU, "specialize") == "Silu"
    assert core.kinds(SILU, "-Silu specialize") == "Sigmoid Mul"
    expected = "%y: float[2, 3, 6] = Attention(%q, %k, %v) Attending{scale=0.5 fill=0}"
    core.becomes(ATTENTION, "specialize", expected)
    assert core.kinds(ATTENTION, "-Attention specialize") == "MatMul Div Softmax MatMul"
    assert "Attention" not in core.kinds(ATTENTION + "output %y, %shares", "specialize")


QUANTIZED = """
    input %x: int8[?, 2]
    constant %w: int8[2, 1] = {1, 2}
    constant %scale: float[] = {0.5}
    constant %zero: int8[] = {0}
    %real: float = Dequantize(%x, %scale, %zero) Axis{axis=1}
    %weight: float[2, 1] = Dequantize(%w, %scale, %zero) Axis{axis=1}
    %product: float = MatMul(%real, %weight)
    %positive: float = Relu(%product)
    %y: int8 = Quantize(%positive, %scale, %zero) Axis{axis=1}
"""


def test_folding_needs_no_shapes_and_the_result_can_be_planned(core):
    text = QUANTIZED + "output %y"
    form = "Quantization{scales=[0.5] zero_points=[0] axis=0}"
    relu = "Epilogue{low=0 high=inf activation=none}"
    fused = f"MatMul(%x, %w) {relu} quantized input=0 {form} input=1 {form}"
    core.becomes(text, "fold verify", f"%y: int8 = {fused} output {form}")
    [planned] = core.ops(text.replace("?", "7"), "fold specialize verify-planned")
    assert planned.startswith("%y: int8[7, 1] = MatMul(%x, %w)")


def test_a_reader_prevents_a_fold_but_a_measurement_does_not(core):
    text = QUANTIZED.replace("?", "7")
    assert "Quantize" in core.kinds(text + "output %y, %product", "fold specialize")
    measured = text + "%shape: int64 = Shape(%product) AxisRange{}\noutput %y, %shape"
    assert core.kinds(measured, "host fold specialize verify-planned") == "MatMul"


def test_a_product_absorbs_its_bias_its_residual_and_its_activation(core):
    text = """
        input %x: float[3, 2]
        input %w: float[2, 2]
        input %bias: float[2]
        %product: float = MatMul(%x, %w)
        %biased: float = Add(%bias, %product)
        %sum: float = Add(%biased, %x)
        %y: float = Clip(%sum) Bounds{low=0 high=6}
        output %y
    """
    epilogue = "Epilogue{residual low=0 high=6 activation=none}"
    expected = f"%y: float[3, 2] = MatMul(%x, %w, %bias, %x) {epilogue}"
    core.becomes(text, "specialize epilogues verify-planned", expected)


def behind_a_pool(op):
    return f"""
        input %x: float[1, 2, 3, 4]
        input %other: float[1, 2, 3, 4]
        input %row: float[4]
        input %picks: int64[5]
        input %grid: int64[1, 5]
        %pooled: float = MaxPool(%x) {WINDOW}
        %y: float = {op}
        output %y
    """


@pytest.mark.parametrize(
    ("op", "converted", "transposes"),
    [
        ("Relu(%pooled)", "float[1, 3, 4, 2] = Relu", 2),
        ("Add(%row, %pooled)", "float[1, 3, 4, 2] = Add", 2),
        ("Softmax(%pooled) Axis{axis=1}", "Axis{axis=3}", 2),
        ("Gather(%pooled, %picks) Axis{axis=2}", "float[1, 5, 4, 2] = Gather", 2),
        ("Concat(%other, %pooled) Axis{axis=1}", "float[1, 3, 4, 4] = Concat", 3),
        ("ReduceSum(%pooled) Reduction{first_axis=2}", "Axes{axes=[1, 2]}", 1),
    ],
)
def test_an_operation_follows_its_input_into_channels_last(core, op, converted, transposes):
    ops = core.ops(behind_a_pool(op), "specialize layout verify-planned")
    assert any(converted in each for each in ops)
    assert sum("Transpose" in each for each in ops) == transposes


@pytest.mark.parametrize(
    "op",
    [
        "LayerNorm(%pooled) Normalization{axis=1}",
        "Gather(%pooled, %grid) Axis{axis=1}",
        "Split(%pooled; _) Axis{axis=1}",
        "Attention(%pooled, %keys, %keys) Attending{}",
    ],
)
def test_a_kind_without_a_layout_rule_keeps_its_order(core, op):
    """Carrying an Axis is not enough."""
    text = "input %keys: float[1, 2, 4, 4]" + behind_a_pool(op)
    assert core.ops(text, "specialize layout")[-1] == core.ops(text, "specialize")[-1]


def test_a_node_of_another_domain_has_its_own_importer_and_opsets(core):
    text = "input %x: float[2]"
    core.becomes(
        text, "import=test.domain,Twice,1", "%1: float = Add(%x, %x) \"Twice node 'node'\""
    )
    assert core.failure(text, "import=,Twice,13").startswith("operator: ")
    assert core.failure(text, "import=test.domain,Relu,1").startswith("operator: ")
    assert core.failure(text, "import=test.domain,Twice,2").startswith("opset: ")


def test_an_attribute_or_input_of_another_domain_is_never_ignored(core):
    refusal = core.failure("input %x: float[2]", "import=test.domain,Twice,1,novelty")
    assert refusal.startswith("attribute: novelty is not implemented")
    refusal = core.failure("input %x: float[2]\ninput %y: float[2]", "import=test.domain,Twice,1")
    assert refusal.startswith("attribute: its optional input 1")


def test_an_importer_must_declare_what_it_emits(core):
    message = core.failure("input %x: float[2]", "import=test.domain,Undeclared,1")
    assert "does not declare the kind Add" in message


WEIGHTS = """
    input %x: float[2]
    constant %stored: int8[2] = {4, -6}
    constant %scale: float[] = {0.5}
    constant %zero: int8[] = {2}
    constant %shape: int64[1] = {5000}
    %real: float = Dequantize(%stored, %scale, %zero) Axis{axis=0}
    %w: float = Neg(%real)
    %y: float = Mul(%x, %w)
    %wide: float = Expand(%scale; %shape)
    %z: float = Abs(%wide)
    %leaves: float = Abs(%scale)
    output %y, %z, %leaves
"""


def test_what_follows_from_weights_is_computed_at_load_unless_it_grows_or_leaves(core):
    assert core.kinds(WEIGHTS, "constants") == "Mul Expand Abs Abs"
    assert re.search(r"constant %w: float\[2\] .*= \{-1, 4\}", core(WEIGHTS, "constants print"))


def test_a_weight_keeps_its_number_only_if_it_is_computed_alike(core):
    text = """
        input %x: float[2]
        constant %w: float[2] = {1, 2}
        %a: float = Neg(%w)
        %b: float = Neg(%w)
        %c: float = Abs(%w)
        %y: float = Concat(%x, %a, %b, %c) Axis{axis=0}
        output %y
    """
    numbers = dict(re.findall(r"constant %(\w): .*weight=(\d+)", core(text, "constants print")))
    assert numbers["a"] == numbers["b"] != numbers["c"]


def test_a_product_of_dequantised_bytes_is_one_of_integers_where_the_backend_has_that(core):
    text = """
        input %x: int8[3, 2]
        constant %w: int8[2, 1] = {4, -6}
        constant %scale: float[] = {0.5}
        constant %zero: int8[] = {0}
        %a: float = Dequantize(%x, %scale, %zero) Axis{axis=0}
        %b: float = Dequantize(%w, %scale, %zero) Axis{axis=0}
        %y: float = MatMul(%a, %b)
        output %y
    """
    assert core.kinds(text, "adapt constants") == "ByteMatMul Cast Mul"
    assert core.kinds(text, "-ByteMatMul adapt constants") == "Dequantize MatMul"
