"""Compiled models hold these names, so every release must read them, with these types.

Add to the lists when a release adds a name. Never change or remove an entry.
"""

import struct

import onnx
import pytest
from compiled import archive
from compiled.archive import word
from compiled.support import compiler_for
from support.checks import error_of
from support.models import dense_layer

pytestmark = pytest.mark.native

KINDS = """
    Abs Neg Exp Log Sin Cos Floor Ceil Round Reciprocal Sqrt Erf Sign Relu Sigmoid Tanh Gelu
    GeluTanh HardSwish Softplus Mish Silu Not LeakyRelu Elu Clip Cast Tan Asin Acos Atan Sinh Cosh
    Asinh Acosh Atanh Add Sub Mul Div Pow Max Min Equal Greater GreaterOrEqual And Or Where Fmod
    Conv ConvTranspose MaxPool AveragePool MatMul Gemm Attention CausalAttention Append Rotary
    BlockMatMul Unpack Quantize Dequantize DynamicScale DynamicZeroPoint MatMulInteger ByteMatMul
    Scatter ArgSort CumSum Recurrence BatchNorm LayerNorm RmsNorm Softmax LogSoftmax ArgMax ArgMin
    Concat Gather Split ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd Flip Transpose Slice
    Pad Expand Tile PadOrCrop Resize GatherElements GatherND ScatterElements ScatterND TopK OneHot
    Einsum GridSample Unfold Reshape Bytes BlockWeights Shape Size Range Lengths
"""

# A field is its name and its type. The type of a choice is its words.
BORDER = "constant|edge|reflect|wrap"
INTERPOLATION = "nearest|linear|cubic"
GATE = "sigmoid|tanh|relu"
ATTRIBUTES = {
    "": "",
    "Attending": """scale:float has_bias:flag has_mask:flag hides_where_true:flag fill:float
        adds_last:flag zeroes_nan:flag keys_are_rows:flag layers:ints""",
    "Axes": "axes:ints",
    "Axis": "axis:int",
    "AxisRange": "start:int end:int",
    "Blocks": "bits:int is_signed:flag size:int depth:int accuracy_level:int",
    "Bordering": f"begin:ints end:ints value:number mode:{BORDER}",
    "Bounds": "low:optional high:optional",
    "Causality": "scale:float window:int cap:float",
    "Coefficients": "alpha:float scale:float",
    "Equation": "text:text",
    "GemmForm": "transpose_a:flag transpose_b:flag alpha:float beta:float",
    "Merging": "merge:replace|add|mul|max|min axis:int",
    "Normalization": "axis:int epsilon:float",
    "Padding": "begin:ints end:ints value:number",
    "Part": "axis:int index:int count:int",
    "Ranking": "descending:flag axis:int count:int",
    "Recurrent": f"""cell:plain|gru|linear_gru|lstm reverse:flag f:{GATE} g:{GATE} h:{GATE}
        clip:float has_peepholes:flag has_lengths:flag""",
    "Reduction": "drops_axes:flag first_axis:int",
    "Resampling": f"""interpolation:{INTERPOLATION} coordinates:text rounding:text
        cubic_coefficient:float excludes_outside:flag axes:ints scales:floats""",
    "Reshaping": """rule:target|target_with_zeros|flatten|rows|squeeze|unsqueeze|per_channel
        axis:int""",
    "Rotating": "interleaved:flag may_be_partial:flag first_head:int heads:int",
    "Sampling": f"interpolation:{INTERPOLATION} border:{BORDER} aligns_corners:flag",
    "Scanning": "exclusive:flag reverse:flag axis:int",
    "SliceRange": "starts:ints steps:ints",
    "Window": """kernel:ints strides:ints dilations:ints pads_begin:ints pads_end:ints
        output_padding:ints groups:int count_pads:flag channels_last:flag
        auto_pad:none|same_upper|same_lower ceil_mode:flag counts_overhang:flag""",
}
OTHERS = {
    "value": """type:int has_shape:flag shape:ints constant:flag weight:int
        has_several_readers:flag has_content:flag content:text""",
    "epilogue": "residual:flag low:float high:float",
    "packed": "count:int handle:int",
    "marks": "node:text last_node:text small:flag on_host:flag",
    "quantized": "dynamic:flag",
    "quantization": "scales:floats zero_points:ints axis:int",
}


def integers(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


# Together, those of a value make a constant of two int64, whose number as a type is 7.
SAMPLES = {
    "flag": integers(1),
    "int": integers(7),
    "float": struct.pack("<f", 0.5),
    "number": struct.pack("<2d", 0.5, 0),
    "optional": integers(1) + struct.pack("<2d", 0.5, 0),
    "ints": integers(2, 1, 2),
    "floats": integers(1) + struct.pack("<f", 0.5),
    "text": word("sixteen letters."),
}


def fields(listed):
    """A choice comes once with each of its words."""
    coded = []
    for name, kind in (each.split(":") for each in listed.split()):
        contents = [SAMPLES[kind]] if kind in SAMPLES else map(word, kind.split("|"))
        coded += [word(name) + content for content in contents]
    return integers(len(coded)) + b"".join(coded)


def operation(others, kind="Abs", attributes="", listed=""):
    parts = [word(kind), integers(0), integers(0), integers(1, 0), word(attributes), fields(listed)]
    parts += [fields(others[name]) for name in ("epilogue", "packed", "marks")]
    quantization = integers(1) + fields(others["quantization"])
    parts += [integers(1), fields(others["quantized"]), integers(1), quantization, quantization]
    return b"".join(parts)


@pytest.fixture(scope="module")
def first_unknown(plugin):
    """What the provider says of a graph that ends in a kind which no release has."""
    model = onnx.load_from_string(
        compiler_for(plugin, dense_layer(), embed=True).compile_to_bytes()
    )
    target, *_, end = archive.split(archive.data_of(model))

    def read(kinds=KINDS, attributes=ATTRIBUTES, others=OTHERS):
        ops = [operation(others, kind) for kind in kinds.split()]
        ops += [operation(others, "Abs", *entry) for entry in attributes.items()]
        ops.append(operation(others, "TheEnd"))
        values = integers(1) + fields(others["value"])
        body = word("0") + word("label") + values + integers(0, 0, len(ops)) + b"".join(ops)
        return error_of(plugin.open, archive.with_records(model, [target, (b"PART", body), end]))

    return read


def test_each_name_is_still_read(first_unknown):
    assert "has the operation TheEnd, which" in first_unknown()


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        ({"kinds": "Abs Gone"}, "the operation Gone"),
        ({"attributes": {"Gone": ""}}, "the attributes Gone"),
        ({"attributes": {"Axis": "gone:int"}}, "the field gone"),
        ({"attributes": {"Merging": "merge:add|gone"}}, "the choice gone"),
        ({"attributes": {"Ranking": "descending:int"}}, "is damaged"),
        *(({"others": OTHERS | {name: "gone:int"}}, "the field gone") for name in OTHERS),
    ],
)
def test_a_name_or_a_type_that_has_gone_would_show(first_unknown, lists, words):
    assert words in first_unknown(**lists)


@pytest.mark.parametrize("name", OTHERS)
def test_any_list_of_fields_may_be_shorter_than_a_later_release_s(first_unknown, name):
    assert "has the operation TheEnd, which" in first_unknown(others=OTHERS | {name: ""})
