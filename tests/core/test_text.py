"""A graph's text form, the table of types and the verifier."""

import random
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

pytestmark = pytest.mark.native

#: Every record and every flag, as the printer spells them.
EVERYTHING = r"""input %x: float[2, ?]
input %any: bfloat16
input %table: float[9, 9] constant weight=0
constant %p: int64[2] = {-9223372036854775808, 9223372036854775807}
%a: float[], %b: double[0] = Split(%x; %p) Axis{axis=-1} small on_host "a \"node\"\n\\ 名"
constant %w: int4[3] weight=1 shared = {-8, 7, 0}
%c: int8 = Conv(%x, %w, %a) Window{kernel=[3] strides=[1] dilations=[2] pads_begin=[0] pads_end=[1] output_padding=[0] groups=2 count_pads channels_last auto_pad=same_lower ceil_mode counts_overhang} Epilogue{residual low=0 high=inf activation=gelu_tanh} Packed{count=1 handle=7} quantized input=1 Quantization{scales=[0.100000001, 2] zero_points=[0, -1] axis=0} output Quantization{scales=[1] zero_points=[3] axis=0}
%d: float = MatMul(%x, %table) dynamic
constant %n: float[3] = {nan, -inf, 1.40129846e-45}
%e: float = PadOrCrop(%n; %p, _, %p) Bordering{begin=[-1] end=[2] value=0.5 mode=wrap}
%f: float = Resize(%x; _, %p) Resampling{interpolation=linear coordinates="half_pixel" rounding="floor" cubic_coefficient=-0.5 excludes_outside axes=[1] scales=[1.5]}
%g: float = Clip(%x) Bounds{high=6}
%h: float = Elu(%x) Coefficients{alpha=0.25 scale=1}
%i: float = Gemm(%x, %x) GemmForm{transpose_a transpose_b alpha=2 beta=0}
%j: float = LayerNorm(%x) Normalization{axis=1 epsilon=0.5}
%k: float = Flip(%x) Axes{axes=[0, 1]}
%l: float = Slice(%x) SliceRange{starts=[0] steps=[2]}
%m: float = Pad(%x) Padding{begin=[0] end=[1] value=-3}
%o: float = ReduceSum(%x) Reduction{drops_axes first_axis=2}
%q: float = Slice(%x; _) Part{axis=0 index=1 count=2}
%r: float = Reshape(%x) Reshaping{rule=per_channel axis=0}
%s: int64 = Shape(%any) AxisRange{start=1 end=-1}
%t: float = GridSample(%x, %x) Sampling{interpolation=cubic border=reflect aligns_corners}
%u: float = Attention(%x, %x, %x) Attending{scale=2 has_bias has_mask hides_where_true fill=-inf adds_last zeroes_nan keys_are_rows layers=[2, 0, 1] interleaved}
%v: float = ScatterND(%x, %p, %x) Merging{merge=max axis=1}
%y: int64 = TopK(%x; %p) Ranking{descending axis=-1 count=3}
%z: float = CumSum(%x; %p) Scanning{exclusive reverse axis=0}
%aa: float = Recurrence(%x, %x, %x) Recurrent{cell=linear_gru reverse f=relu g=tanh h=sigmoid clip=2 has_peepholes has_lengths}
%ab: float = Einsum(%x) Equation{text="ij->j"}
%ac: float = CausalAttention(%x, %x, %x, %p) Causality{scale=0.5 window=3 cap=30}
%ad: float = Rotary(%x, %x, %x) Rotating{interleaved may_be_partial first_head=2 heads=1}
%ae: float = Unpack(%x) Blocks{bits=8 is_signed size=16 depth=40 accuracy_level=4}
%af: float = SumNorm(%x, %x) Summing{axis=1 epsilon=0.5 addends=1}
%ag: float = Chain(%x, %x) Chaining{kinds="Clip Sub" left=[-1, 1] right=[-2, -1] numbers=[0, 6, 0, 0]}
output %c, %x
"""  # noqa: E501


def test_what_is_printed_is_parsed_back(core):
    assert core(EVERYTHING, "print") == EVERYTHING


def test_that_text_has_every_field_of_every_attribute():
    header = Path(__file__).parents[2] / "providers/common/graph/attributes.h"
    structures = re.findall(r"^struct (\w+) \{(.*?)^\};", header.read_text(), re.M | re.S)
    assert len(structures) > 10
    printed = EVERYTHING + "Bounds{low=0} Bordering{padding}"
    for name, body in structures:
        records = " ".join(re.findall(rf"\b{name}\{{(.*?)\}}", printed))
        for field in re.findall(r"^  [\w:<>]+ (\w+)(?: = .*)?;$", body, re.M):
            assert re.search(rf"\b{field}\b", records), f"{name}.{field}"


def test_line_ends_and_stray_spaces_change_nothing(core):
    untidy = "\r\n \t" + EVERYTHING.replace("\n", " \r\n\r\n  ")
    assert core(untidy, "print") == EVERYTHING


def test_damaged_text_is_refused_or_is_a_graph(core):
    choices = random.Random(0)
    outcomes = set()
    for _ in range(300):
        start = choices.randrange(len(EVERYTHING))
        piece = choices.choice(["", *'%:[]{}(),;="\\_?-9x\n', "99999999999999999999"])
        text = EVERYTHING[:start] + piece + EVERYTHING[start + choices.randrange(4) :]
        done = core.attempt(text, "print")
        outcomes.add(done.returncode)
        if done.returncode == 0:
            printed = done.stdout.decode()
            assert core(printed, "print") == printed
        else:
            assert done.returncode == 1
            assert re.match(rb"line \d+: ", done.stderr)
    assert outcomes == {0, 1}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_round_as_numpy_does(core, dtype):
    every = np.arange(0, 2**16, 61, dtype=np.uint16).view(dtype).astype(np.float32)
    every = every[np.isfinite(every)]
    # Ties, their neighbours, and what overflows.
    step = np.float32(1 + ml_dtypes.finfo(dtype).eps / 2)
    with np.errstate(over="ignore"):
        numbers = np.concatenate([every, every * step, np.nextafter(every * step, 0), every * 3])
        expected = numbers.astype(dtype)
    listed = ", ".join(map(float.hex, numbers.tolist()))
    text = f"constant %c: {np.dtype(dtype).name}[{numbers.size}] = {{{listed}}}\noutput %c"
    assert bytes(map(int, core(text, "bytes").split())) == expected.tobytes()
    printed = re.search(r"\{(.*)\}", core(text, "print"))[1].split(", ")
    np.testing.assert_array_equal(np.array(printed, np.float32), expected.astype(np.float32))


@pytest.mark.parametrize(
    ("text", "expected"), [("int4[3] = {-1, 2, -8}", "47 8 "), ("uint4[2] = {15, 1}", "31 ")]
)
def test_two_small_integers_share_a_byte(core, text, expected):
    assert core(f"constant %c: {text}", "bytes") == expected


def test_a_type_without_a_size_is_an_error(core):
    bfloat16, int4, string, float8 = 16, 22, 8, 17
    assert core("", f"sizes={bfloat16}") == "6 2"
    assert core.attempt("", f"sizes={int4}").stdout == b"2 "
    assert "no address of its own" in core.failure("", f"sizes={int4}")
    for number in (0, string, float8, 99, -1):
        assert "is unknown" in core.failure("", f"sizes={number}")


@pytest.mark.parametrize(
    ("lines", "step", "cause"),
    [
        ("%y: float[2] = Add(%x, %y)", "verify", "read before it is made"),
        ("%y: float[2] = Add(%x, _)", "verify", "there is no value"),
        ("%y: float[2] = Add(%x)", "verify", "cannot have 1 inputs"),
        ("%y: float[2], %z: float[2] = Neg(%x)", "verify", "only one output"),
        ("%y: float[2] = Add(%x, %x) Packed{count=1}", "verify", "is no constant"),
        ("%y: float[?] = Neg(%x)", "verify-planned", "has no shape"),
        ("%y: float[2] = Neg(%x) on_host", "verify-planned", "not been planned"),
        ("%y: float[2] = Reshape(%x; %x)", "verify-planned", "not been planned"),
        ("%y: float[3] = Reshape(%x)", "verify-planned", "another size"),
        ("%y: float[1] = Neg(%x)", "verify-planned", "does not broadcast"),
    ],
)
def test_the_verifier_names_the_fault_and_the_node(core, lines, step, cause):
    message = core.failure(f'input %x: float[2]\n{lines} "the node"\noutput %y', step)
    assert message.startswith("the node: ")
    assert cause in message
