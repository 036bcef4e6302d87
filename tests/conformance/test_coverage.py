"""What the suite claims to draw, read back from the cases themselves."""

import collections
import itertools
import math
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from epforge.conformance.hard_cases import hard_cases
from epforge.conformance.long_cases import long_cases
from epforge.conformance.operators import GENERATORS
from epforge.conformance.reference import with_constants

NOT_FINITE = {"NaN", "inf", "-inf"}
EVERYTHING = {"outlier", "extreme", "tiny", "scaled up", "scaled down", "zeros", *NOT_FINITE}

#: Their floats are scales, and their data are bytes.
OF_BYTES = {name for name in GENERATORS if re.search("QLinear|QGemm|Integer", name)}

#: What an operator cannot be given, because its types or ONNX have no such thing.
EXEMPT = {
    # Booleans have no size.
    **dict.fromkeys(["And", "Not", "Or", "Xor"], EVERYTHING - {"zeros"}),
    # Neither have bytes, but for the ends of their range.
    **dict.fromkeys(OF_BYTES, EVERYTHING - {"zeros", "extreme"}),
    # The number of elements would be a NaN or an infinity, cast to an integer.
    "Range": NOT_FINITE,
}
#: Their other floats set the output's size, are scales, or are ignored by inference.
SETTINGS = {"Dropout", "Resize", "Upsample", "com.microsoft:DynamicQuantizeMatMul", *OF_BYTES}


def traits(x):
    found = {"zeros": np.count_nonzero(x) <= 0.75 * x.size}
    if x.dtype.kind in "iu":
        found["extreme"] = np.isin(x, [np.iinfo(x.dtype).min, np.iinfo(x.dtype).max]).all()
    if x.dtype.kind == "f":
        found |= {"NaN": np.isnan(x).any(), "inf": np.isposinf(x).any()}
        found["-inf"] = np.isneginf(x).any()
        sizes = abs(x[np.isfinite(x) & (x != 0)].astype(float))
        if sizes.size:
            usual = np.median(sizes) if sizes.size > 2 else 1
            found |= {
                "outlier": 1e3 <= sizes.max() < 1e13 and usual < 1e3,
                "extreme": sizes.max() > float(np.finfo(x.dtype).max) / 64,
                "tiny": sizes.min() < 1e-6 and usual > 1e-2,
                "scaled up": np.median(sizes) > 1e3,
                "scaled down": sizes.max() < 1e-2,
            }
    return {name for name, present in found.items() if present}


def operands(case, run):
    """The position of each of the first node's operands, whether it is constant, and its values."""
    tensors = with_constants(case.model, run.feeds)
    for position, name in enumerate(case.model.graph.node[0].input):
        if name:
            yield position, name not in run.feeds, tensors[name]


def attributes(case):
    return {a.name: helper.get_attribute_value(a) for a in case.model.graph.node[0].attribute}


@pytest.mark.parametrize("operator", sorted(GENERATORS.keys() - {"ConstantOfShape", "Range"}))
def test_each_operand_gets_every_hard_value_as_an_input_and_as_a_constant(operator):
    seen, floats = collections.defaultdict(set), set()
    for case in hard_cases(operator):
        for run in case.runs:
            for position, is_constant, x in operands(case, run):
                seen[position, is_constant] |= traits(x)
                floats |= {position} if x.dtype.kind == "f" and x.size else set()
    # Past the third, Concat and the like have only more of the same.
    first = 2 if operator.endswith("QLinearConcat") else 0
    data = [first] if operator in SETTINGS else sorted(floats)[:3] or [0]
    wanted = EVERYTHING - EXEMPT.get(operator, set())
    weights = GENERATORS[operator].weights
    keys = [
        (n, constant) for n in data for constant in (False, True) if constant or n not in weights
    ]
    missing = {key: wanted - seen[key] for key in keys}
    assert {key: lack for key, lack in missing.items() if lack} == {}


def test_operators_without_data_get_hard_values_in_their_settings():
    values = [attributes(case).get("value") for case in hard_cases("ConstantOfShape")]
    found = (traits(numpy_helper.to_array(value)) for value in values if value)
    assert set().union(*found) == EVERYTHING

    cases = hard_cases("Range")
    found = (traits(x) for case in cases for run in case.runs for *_, x in operands(case, run))
    assert set().union(*found) == EVERYTHING - EXEMPT["Range"]


def test_winograds_form_gets_every_hard_value_with_both_sizes_of_tile():
    seen = collections.defaultdict(set)
    for case in hard_cases("Conv"):
        window = attributes(case)
        is_plain = window.keys() <= {"pads"}
        for run in case.runs:
            (_, _, x), (_, is_constant, w), *_ = operands(case, run)
            if is_plain and is_constant and w.shape[2:] == (3, 3) and min(w.shape[:2]) >= 16:
                dims = case.model.graph.input[0].type.tensor_type.shape.dim if run.feeds else []
                tiles = len(x) * math.prod(-(-side // 4) for side in x.shape[2:])
                # The provider takes tiles of 2 for a static image with under nine tiles of 4.
                tile = 2 if tiles < 9 and all(dim.dim_value for dim in dims) else 4
                if x.dtype == np.float32 and run.feeds:
                    seen[tile, "image"] |= traits(x)
                    seen["weights"] |= traits(w)
    assert seen == dict.fromkeys([(2, "image"), (4, "image"), "weights"], EVERYTHING)


@pytest.mark.parametrize("operator", ["Conv", "Gemm", "MatMul"])
def test_layers_are_followed_by_what_gets_fused(operator):
    chains = {
        tuple(node.op_type for node in case.model.graph.node[1:])
        for case in hard_cases(operator)
        if any(np.isnan(x).any() for run in case.runs for x in run.feeds.values())
    }
    assert {(), ("Relu",), ("Clip",), ("Add", "Relu"), ("Sigmoid",)} <= chains


@pytest.mark.parametrize("operator", ["Gemm", "MatMul"])
def test_products_with_few_outputs_get_nan(operator):
    columns = set()
    for case in hard_cases(operator):
        for run in case.runs:
            (_, _, a), (_, is_constant, b), *_ = operands(case, run)
            if is_constant and b.ndim == 2 and np.isnan(a).any():
                columns.add(b.shape[0 if attributes(case).get("transB") else 1])
    assert min(columns) <= 2
    assert max(columns) >= 16


def long_axes(case):
    """The length of the case's long axis, and what kinds of axis that is."""
    run = case.runs[-1]
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for value in model.graph.input:
        x = run.feeds[value.name]
        kind = value.type.tensor_type.elem_type
        value.CopyFrom(helper.make_tensor_value_info(value.name, kind, x.shape))
    outputs = [y.shape for y in run.expected] or [
        [dim.dim_value for dim in y.type.tensor_type.shape.dim]
        for y in onnx.shape_inference.infer_shapes(model).graph.output
    ]
    inputs = [x.shape for *_, x in operands(case, run)]
    length = max(itertools.chain([0], *inputs, *outputs))
    kinds = {"reduced" if all(math.prod(y) < 1000 for y in outputs) else "kept"}
    for axis, size in enumerate(inputs[0]):
        if size > 4096:
            kinds.add(("batch", "channel", "spatial")[min(axis, 2)])
            kinds |= {"height"} if 2 <= axis < len(inputs[0]) - 1 else set()
    return length, kinds


REDUCING = {
    "ArgMax", "ArgMin", "Conv", "ConvTranspose", "Gemm", "GlobalAveragePool", "GlobalMaxPool",
    "MatMul", "MatMulInteger", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum",
}  # fmt: skip
#: The kinds of axis of operators whose first operand cannot have a rank of three.
AXES = {
    **dict.fromkeys(
        ["ConstantOfShape", "Range", "com.microsoft:QLinearConcat"], frozenset(["kept"])
    ),
    **dict.fromkeys(
        ["EyeLike", "Gemm", "STFT", "com.microsoft:EmbedLayerNormalization", "com.microsoft:QGemm"],
        frozenset(["batch", "channel"]),
    ),
    # The generators say why they leave an axis short. tests/semantics has long sequences.
    **dict.fromkeys(["GRU", "LSTM", "RNN"], frozenset(["channel", "spatial"])),
    "com.microsoft:GatherBlockQuantized": {"batch", "channel"},
    "GridSample": {"batch", "channel"},
    "com.microsoft:Attention": {"batch", "spatial"},
}


@pytest.mark.parametrize("operator", sorted(n for n in GENERATORS if GENERATORS[n].stretches))
def test_each_kind_of_axis_is_drawn_past_the_limits(operator):
    seen = collections.defaultdict(set)
    for case in long_cases(operator):
        length, kinds = long_axes(case)
        shapes = (value.type.tensor_type.shape.dim for value in case.model.graph.input)
        is_static = all(dim.dim_value for dim in next(filter(None, shapes), []))
        limit = max((limit for limit in (4096, 65535, 1_000_000) if length > limit), default=0)
        seen[limit, is_static] |= kinds

    wanted = AXES.get(operator, {"batch", "channel", "spatial"})
    wanted |= {"reduced"} if operator in REDUCING else set()
    wanted |= {"height"} if "Conv" in operator or "Pool" in operator else set()
    assert wanted <= seen[4096, True]
    assert wanted <= seen[65535, True]
    # Range's inputs are scalars, whatever its length.
    is_static = operator == "Range"
    # The axes of a first operand that is always a constant cannot be dynamic.
    assert wanted <= seen[65535, is_static or 0 in GENERATORS[operator].weights]
    assert seen[1_000_000, is_static]
    if operator in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        assert wanted <= seen[1_000_000, False]
        assert seen[1_000_000, True]


@pytest.mark.parametrize("operator", ["AveragePool", "Conv", "ConvTranspose", "MaxPool"])
def test_windows_are_drawn_past_the_limits(operator):
    greatest = collections.Counter()
    for case in long_cases(operator):
        sizes = {n: np.max(v) for n, v in attributes(case).items() if n != "auto_pad"}
        greatest |= collections.Counter(sizes)
    limits = {"kernel_shape": 511, "pads": 255, "dilations": 255, "strides": 63}
    limits |= {"group": 65535} if "Conv" in operator else {}
    assert [name for name, limit in limits.items() if greatest[name] <= limit] == []
