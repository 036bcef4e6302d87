"""The cases and the references of the operators for language models, without any provider."""

import collections
import itertools

import numpy as np
import onnx
import pytest
from onnx import helper

from epforge.base.errors import CheckError
from epforge.conformance.case import Case, Run
from epforge.conformance.decoder_cases import decoder_cases, rare_cases
from epforge.conformance.decoder_reference import block_parts
from epforge.conformance.invalid import MISUSES
from epforge.conformance.judge import Judge
from epforge.conformance.long_cases import long_cases
from epforge.conformance.operators.blocks import GATHER_BLOCKS, MATMUL_NBITS
from epforge.conformance.operators.cached_attention import GROUP_QUERY_ATTENTION as ATTENTION
from epforge.conformance.random_cases import random_cases
from epforge.conformance.reference import with_constants
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import open_on_cpu

OPERATORS = [ATTENTION, MATMUL_NBITS, GATHER_BLOCKS]


def attributes(case):
    return {a.name: helper.get_attribute_value(a) for a in case.model.graph.node[-1].attribute}


def operands(case, run):
    """Nine of them, with None for those that are left out."""
    tensors, names = with_constants(case.model, run.feeds), case.model.graph.node[-1].input
    return [tensors.get(name) for name in [*names, *[""] * 9][:9]]


def passes(case, run, outputs):
    try:
        Judge(case).check(run, outputs)
    except CheckError:
        return False
    return True


def named(prefix):
    return [case for case in decoder_cases(ATTENTION) if case.name.startswith(prefix)]


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_cpu_provider_agrees_with_our_reference(operator):
    for case in itertools.chain(
        random_cases(operator), long_cases(operator), decoder_cases(operator)
    ):
        session = open_on_cpu(case.model)
        assert all(passes(case, run, session.run(run.feeds)) for run in case.runs), case.name


def test_attention_is_drawn_in_every_form():
    seen = collections.defaultdict(set)
    for case in random_cases(ATTENTION):
        settings = attributes(case)
        for run in case.runs:
            query, key, _, past, _, ends, total, cos, _ = operands(case, run)
            batch, new, width = *query.shape[:2], run.expected[1].shape[-1]
            step = "prompt" if total == new else "token" if new == 1 else "chunk"
            room = "none" if past is None else "growing" if past.shape[2] < total else "spare"
            seen["step"].add((step, room))
            seen["uneven"].add(step if batch > 1 and np.ptp(ends) else None)
            seen["form"].add((query.dtype.name, key is None))
            seen["width"].add(width)
            seen["group"].add(settings["num_heads"] // settings["kv_num_heads"])
            seen["total's rank"].add(total.ndim)
            seen["many"] |= {"queries" if new > 64 else None, "keys" if total > 256 else None}
            seen["window"].add(step if 0 < settings.get("local_window_size", 0) < total else None)
            if cos is not None:
                is_narrow = 2 * cos.shape[1] < width
                seen["rotary"].add((settings.get("rotary_interleaved", 0), is_narrow))
    steps = ["prompt", "token", "chunk"]
    assert seen == {
        "step": {("prompt", "none"), *itertools.product(steps, ["growing", "spare"])},
        "uneven": {None, "prompt", "token"},
        "form": set(itertools.product(["float32", "float16"], [False, True])),
        "width": {8, 16, 24, 32, 64, 128},
        "group": set(range(1, 9)),
        "total's rank": {0, 1},
        "many": {None, "queries", "keys"},
        "window": {None, *steps},
        "rotary": set(itertools.product([0, 1], [False, True])),
    }


def test_attention_is_drawn_past_the_limits():
    shapes = [case.runs[-1].feeds["x3"].shape for case in named("long")]
    for axis in (0, 2):
        assert {(shape[axis] > 4096) + (shape[axis] > 65535) for shape in shapes} == {0, 1, 2}


def test_products_are_drawn_in_every_form():
    seen = collections.defaultdict(set)
    for case in random_cases(MATMUL_NBITS):
        settings = attributes(case)
        for run in case.runs:
            a, _, scales, zeros, _, bias, *_ = operands(case, run)
            assert not run.feeds.keys() & {"x1", "x2", "x3"}
            seen["zeros"].add((settings["bits"], None if zeros is None else zeros.dtype.kind))
            seen["block"].add(settings["block_size"])
            seen["ragged"].add((settings["K"] % settings["block_size"] > 0, settings["N"] % 16 > 0))
            seen["ranks"].add((a.ndim, scales.ndim))
            seen["level"].add((settings.get("accuracy_level", 0), a.size == settings["K"]))
            seen["bias"].add((a.dtype.name, bias is None))
    assert seen == {
        "zeros": {(4, None), (4, "u"), (4, "f"), (8, None), (8, "u")},
        "block": {16, 32, 64, 128, 256},
        "ragged": set(itertools.product([False, True], repeat=2)),
        "ranks": set(itertools.product([1, 2, 3], [1, 2])),
        "level": set(itertools.product([0, 4], [False, True])),
        "bias": set(itertools.product(["float32", "float16"], [False, True])),
    }


def test_lookups_are_drawn_in_every_form():
    seen = collections.defaultdict(set)
    for case in random_cases(GATHER_BLOCKS):
        for run in case.runs:
            data, indices, _, zeros, *_ = operands(case, run)
            seen["data"].add((data.dtype.name, attributes(case).get("bits", 4), zeros is None))
            seen["indices"].add((indices.dtype.name, indices.ndim))
            seen["range"].update((indices // len(data)).clip(-2, 1).ravel().tolist())
    kinds = [("uint8", 4), ("uint8", 8), ("int4", 4), ("uint4", 4)]
    assert seen == {
        "data": {(*kind, has_none) for kind in kinds for has_none in (False, True)},
        "indices": set(itertools.product(["int32", "int64"], [0, 1, 2])),
        "range": {-2, -1, 0, 1},
    }


@pytest.mark.parametrize(
    ("level", "largest", "is_allowed"), [(0, 127, False), (4, 127, True), (4, 7, False)]
)
def test_activations_may_be_rounded_to_int8_at_level_4_only(level, largest, is_allowed):
    random = np.random.default_rng(0)
    a = random.standard_normal((8, 64), np.float32)
    b, scales = random.integers(0, 256, (16, 2, 16), np.uint8), np.full((16, 2), 0.03, np.float32)
    g = GraphBuilder("product", opset=17)
    names = g.input("a", a.shape), g.initializer(b), g.initializer(scales)
    g.output(g.op(MATMUL_NBITS, *names, K=64, N=16, bits=4, block_size=32, accuracy_level=level))
    case = Case("", MATMUL_NBITS, g.model(), [Run({"a": a})], bounded=True)

    levels, zeros, steps = block_parts(attributes(case), b, scales, None, 64)
    step = abs(a).reshape(8, 2, 32).max(-1).repeat(32, -1) / largest
    for activations, verdict in [(a, True), (np.round(a / step) * step, is_allowed)]:
        y = np.float32(activations @ ((levels - zeros) * steps).T)
        assert passes(case, case.runs[0], [y]) == verdict


def test_a_nan_from_a_stale_row_is_caught():
    [case] = named("stale")
    for run in case.runs:
        y, *present = open_on_cpu(case.model).run(run.feeds)
        assert np.isnan(run.feeds["x4"]).any()
        assert not passes(case, run, [np.full_like(y, np.nan), *present])


def test_under_a_window_only_padding_may_be_any_number():
    case, _ = named("padded")
    run = case.runs[0]
    for place, value, verdict in [((1, 2), 9, True), ((1, 2), np.nan, False), ((1, 1), 9, False)]:
        outputs = open_on_cpu(case.model).run(run.feeds)
        outputs[0][place] = value
        assert passes(case, run, outputs) == verdict


@pytest.mark.parametrize(
    "form", ["position_ids", "attention_bias", "head_sink", "smooth_softmax", "causal", "g_idx"]
)
def test_overlooking_what_is_rare_is_caught(form):
    operator, usual = (MATMUL_NBITS, 3) if form == "g_idx" else (ATTENTION, 9)
    [case] = (case for case in rare_cases(operator) if case.name.endswith(form))
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    [node], [run] = model.graph.node, case.runs
    del node.input[usual:]
    for attribute in [each for each in node.attribute if each.name == form]:
        node.attribute.remove(attribute)
    assert not passes(case, run, open_on_cpu(model).run(run.feeds))


@pytest.mark.parametrize("misuse", [m for m in MISUSES if m.operator in OPERATORS])
def test_the_cpu_provider_rejects_the_invalid_inputs_too(misuse):
    g = GraphBuilder("misuse", opset=17)
    feeds = {g.input(f"x{n}", None, x.dtype): x for n, x in enumerate(misuse.valid)}
    for output in g.multi_op(misuse.operator, misuse.outputs, *feeds, **misuse.attributes):
        g.output(output)
    session = open_on_cpu(g.model())
    session.run(feeds)
    for position, array in misuse.invalid:
        with pytest.raises(Exception, match=g.model().graph.node[0].name):
            session.run(feeds | {f"x{position}": array})
