"""The shapes and values that are made up for a user's model."""

import argparse

import numpy as np
import pytest
from explain.support import parse
from hypothesis import given, settings
from hypothesis import strategies as st

from epforge.base.errors import UsageError
from epforge.cli.shape_flags import add_shape_flags, chosen_hints
from epforge.models.decoder import genai_decoder, optimum_decoder
from epforge.models.user.inputs import seeded_inputs
from epforge.models.user.listing import described, list_inputs
from epforge.models.user.shapes import input_shapes
from epforge.models.user.subject import Hints
from epforge.smoke.plugin import open_on_cpu

PAST = "past_key_values.0.key"


def hints_of(*words):
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_shape_flags(parser)
    return chosen_hints(parser.parse_args(words))


@pytest.mark.parametrize("make", [genai_decoder, optimum_decoder])
@pytest.mark.parametrize(
    ("words", "cached", "new"),
    [
        ([], 16, 1),
        (["--shape", "input_ids=1x5"], 16, 5),
        (["--shape", "input_ids=1x5", "--dim", "past_sequence_length=0"], 0, 5),
        (["--shape", "attention_mask=3x9"], 8, 1),
        (["--shape", "attention_mask=1x9", "--dim", "past_sequence_length=6"], 6, 3),
    ],
)
def test_a_decoders_mask_covers_the_cache_and_the_new_tokens(make, words, cached, new):
    model = make().model
    feeds = seeded_inputs(model, hints_of(*words))
    assert (feeds[PAST].shape[2], feeds["input_ids"].shape[1]) == (cached, new)
    assert feeds["attention_mask"].sum(1)[0] == cached + new
    if make is optimum_decoder:
        assert feeds["position_ids"][0].tolist() == list(range(cached, cached + new))
    logits, present, *_ = open_on_cpu(model).run(feeds)
    assert (logits.shape[1], present.shape[2]) == (new, cached + new)


def test_a_mask_that_is_named_like_the_tokens_still_covers_the_cache():
    model = parse("""(int64[b, s] input_ids, int64[b, s] attention_mask, float[b, 2, p, 4] past_0,
        float[b, 2, e, 4] past_encoder) => (y) { y = Identity(past_0) }""")
    shapes = input_shapes(model, Hints(dims={"s": 3, "e": 50}))
    assert shapes["attention_mask"].shape == (1, 19)


def test_dimensions_named_with_a_question_mark_are_unrelated():
    model = parse("(float[a, 3, a, a] x) => (y) { y = Tanh(x) }")
    for axis in (0, 2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = "?"
    assert input_shapes(model, Hints())["x"].shape == (1, 3, 64, 64)
    assert input_shapes(model, hints_of("--shape", "x=2x3x48x192"))["x"].shape == (2, 3, 48, 192)
    with pytest.raises(UsageError, match="no input of the model has that dimension"):
        input_shapes(model, Hints(dims={"?": 4}))


def test_a_model_tells_its_channels_its_lengths_and_its_sampling_rate():
    model = parse("""(float[n, c, t] x, int64[n, m] text, int64[n] text_lengths, int64 rate)
        => (y, is_wide) <float[1, 2, 1] w = {1, 2}, int64 wide = {16000}> {
        y = Conv(x, w)  is_wide = Equal(rate, wide)
    }""")
    feeds = seeded_inputs(model, Hints(dims={"m": 7}))
    assert (feeds["x"].shape, feeds["text_lengths"], feeds["rate"]) == ((1, 2, 16), [7], 16000)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 999), min_size=2, max_size=2).map(sorted), min_size=1),
    st.sampled_from(["..", "-", "~", ":", " .. "]),
    st.sampled_from(["x", ",", ", "]),
)
def test_both_ends_of_the_ranges_are_read(ranges, to, by):
    text = by.join(str(low) if low == high else f"{low}{to}{high}" for low, high in ranges)
    ends = [each.shapes["a=b"] for each in hints_of("--shape", f"a=b={text}").ends()]
    assert ends == list(dict.fromkeys(zip(*ranges, strict=True)))


@pytest.mark.parametrize("size", ["8..1", "1..", "..8", "1..2..3", "-1", "1...3", "9" * 5000])
def test_a_bad_range_is_refused(size):
    with pytest.raises(argparse.ArgumentError, match=r"is not like|first size is the greater"):
        hints_of("--dim", f"n={size}")


@pytest.mark.parametrize("shape", ["x=1x3..4", "x=1x4..5"])
def test_either_end_must_fit_the_model(shape):
    model = parse("(float[n, 4] x) => (y) { y = Tanh(x) }")
    with pytest.raises(UsageError, match=r"takes \[n, 4\]"):
        input_shapes(model, hints_of("--shape", shape))


def test_like_inputs_are_folded_and_others_are_not():
    shapes = {f"past.{n}.{part}": (1, 3) for n in range(30) for part in ("key", "value")}
    shapes = {"ids": (1, 3), "x1": (), "x2": (), **shapes, "past.30.key": np.array([2, 3])}
    assert list_inputs(described(shapes)) == (
        "ids=1x3, x1=scalar, x2=scalar, past.*=1x3 (60 inputs), past.30.key=2x3"
    )
