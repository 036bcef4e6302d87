"""One plan serves a decoder's lengths, and never a length that it would get wrong."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checks import Checked, error_of
from support.models import floats, parse

from epforge.models.decoder import Sizes, genai_decoder, optimum_decoder
from epforge.models.decoder_layout import find_layout
from epforge.models.generation import Generation
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

pytestmark = pytest.mark.native

DUMP = {"dump_graphs": "1"}
SMALL = Sizes(layers=2, intermediate=16, vocabulary=50)
FORMS = {
    "optimum": (optimum_decoder, None),
    "growing": (genai_decoder, None),
    "shared": (genai_decoder, 300),
}


def generations(plugin, form, batch=1):
    build, capacity = FORMS[form]
    model = build(sizes=SMALL).model
    layout = find_layout(model)
    ours = Generation(
        plugin.open(model, options=DUMP),
        layout,
        batch=batch,
        capacity=capacity,
        device=plugin if capacity else None,
    )
    return ours, Generation(open_on_cpu(model), layout, batch=batch)


def check_steps(plugin, both, text, prompt):
    for tokens in np.split(text, range(prompt, text.shape[1]), 1):
        ours, theirs = (generation.step(tokens) for generation in both)
        assert network_error([ours], [theirs]) <= NETWORK_TOLERANCE[plugin.precision]


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_a_bucket_of_lengths_takes_one_plan(plugin, plans, form, batch):
    """The prompt and the first step have their own. 256 tokens end a growing cache's bucket."""
    text = np.random.default_rng(0).integers(SMALL.vocabulary, size=(batch, 264))
    check_steps(plugin, generations(plugin, form, batch), text, prompt=246)
    assert len(plans()) == (3 if form == "shared" else 4)


@pytest.mark.parametrize("form", FORMS)
def test_a_shorter_text_needs_no_new_plan(plugin, plans, form):
    both = generations(plugin, form)
    text = np.random.default_rng(1).integers(SMALL.vocabulary, size=(1, 24))
    check_steps(plugin, both, text, prompt=20)
    count = len(plans())
    for generation in both:
        generation.rewind(3)
    check_steps(plugin, both, text[:, :4], prompt=1)
    assert len(plans()) == count


def test_a_growing_cache_is_copied_once_and_its_heads_never(plugin, plans):
    text = np.random.default_rng(2).integers(SMALL.vocabulary, size=(1, 39))
    check_steps(plugin, generations(plugin, "optimum"), text, prompt=36)
    makers = re.findall(r"float\[[\d, ]*\b38\b[\d, ]*\] = (\w+)\(", plans()[-1])
    assert [kind for kind in makers if kind != "Reshape"] == ["Concat"] * 2 * SMALL.layers


def test_padded_texts_of_one_shape_differ_only_in_their_masks(plugin, plans):
    for build in (optimum_decoder, genai_decoder):
        network = build(sizes=SMALL)
        checked = Checked(plugin, network.model, options=DUMP)
        before = len(plans())
        for length in range(6, 14):
            feeds = network.feeds(batch=2, length=length, seed=length)
            feeds["attention_mask"][1, : length % 4] = 0
            checked.run(**feeds)
        assert len(plans()) - before == 2


#: Each gives `y` from the cache `present`, whose length is `n`, and from the new row `x`.
TRAPS = {
    "a sum over the length": "y = ReduceSum(present, zero)",
    "the length as a number": "f = Cast<to=1>(n) y = Mul(x, f)",
    "its parity": "h = Div(n, two) w = Mul(h, two) r = Sub(n, w) f = Cast<to=1>(r) y = Add(x, f)",
    "a shape by its parity": "h = Div(n, two) w = Mul(h, two) r = Sub(n, w) e = Add(r, two) "
    "y = Slice(x, zero, e, one)",
    "a window that fills": "s = Neg(nine) y = Slice(present, s, n, zero)",
    "a length that is capped": "y = Slice(present, zero, nine, zero)",
    "a threshold": "g = Greater(n, nine) e = Where(g, two, one) y = Slice(x, zero, e, one)",
    "a position in a table": "k = Squeeze(n) i = Sub(nine, k) y = Gather(table, i)",
    "a position in the cache": "i = Sub(n, one) y = Gather(present, i)",
    "a range that leaves": "k = Squeeze(n) a = Squeeze(zero) b = Squeeze(one) y = Range(a, k, b)",
    "a square": "t = Transpose(present) y = MatMul(present, t)",
    "the parts of an operator": "v, i = TopK<axis=0>(present, one) y = Identity(v)",
    "repeats": "r = Concat<axis=0>(one, two) y = Tile(present, r)",
    "a flattened cache": "m = Neg(one) f = Reshape(present, m) y = Softmax(f)",
}
LENGTHS = [2, 4, 6, 7, 8, 9, 10, 11, 12, 5, 1, 0, 3, 255, 256, 257, 20, 21, 13]


def trap(body):
    table = ", ".join(str(number / 8) for number in range(300))
    return parse(
        f"""(float[rows, 4] past, float[1, 4] x) => (present, y, others, greatest)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] nine = {{9}},
         float[300] table = {{{table}}}>
        {{ present = Concat<axis=0>(past, x) n = Shape<end=1>(present) {body}
           others = Concat<axis=0>(n, n) greatest = ReduceMax<axes=[0]>(present) }}"""
    )


@pytest.mark.parametrize("body", TRAPS.values(), ids=TRAPS)
def test_what_follows_from_the_length_is_right_at_every_length(plugin, body):
    checked = Checked(plugin, trap(body))
    for length in LENGTHS:
        checked.run(past=floats(length, 4), x=floats(1, 4, seed=length))


def test_an_index_that_leaves_its_table_fails_only_that_run(plugin, plans):
    checked = Checked(plugin, trap("y = Gather(table, n)"), options=DUMP)
    for length in (296, 297, 298):
        checked.run(past=floats(length, 4), x=floats(1, 4))
    assert len(plans()) == 2
    message = error_of(checked.session.run, {"past": floats(299, 4), "x": floats(1, 4)})
    assert "y_node" in message
    assert "300" in message
    checked.run(past=floats(290, 4), x=floats(1, 4))


def test_a_constant_index_is_checked_against_each_length(plugin):
    checked = Checked(plugin, trap("y = Gather(present, nine)"))
    for length in (20, 21, 9):
        checked.run(past=floats(length, 4), x=floats(1, 4))
    message = error_of(checked.session.run, {"past": floats(3, 4), "x": floats(1, 4)})
    assert "y_node" in message
    assert "out of" in message


def test_a_mask_that_is_scattered_as_transformers_does_it(plugin, plans):
    body = """k = Squeeze(n) a = Squeeze(zero) b = Squeeze(one) r = Range(a, k, b)
        i = Unsqueeze(r, one) f = Cast<to=1>(r) all = Expand(two, n) g = Cast<to=1>(all)
        y = ScatterND(g, i, f)"""
    checked = Checked(plugin, trap(body), options=DUMP)
    for length in range(5, 12):
        checked.run(past=floats(length, 4), x=floats(1, 4))
    assert len(plans()) == 2


def test_runs_of_different_texts_are_not_taken_for_steps(plugin, plans):
    """One length would seem to grow by hundreds for each token, and get room for that."""
    model = parse(
        """(float[rows, 4] past, float[1, 4] x, float[source, 4] encoded) => (present, y) {
            present = Concat<axis=0>(past, x) t = Transpose(encoded) y = MatMul(present, t) }"""
    )
    checked = Checked(plugin, model, options=DUMP)
    for rows, source in [(257, 30), (2, 31), (3, 31), (4, 31)]:
        checked.run(past=floats(rows, 4), x=floats(1, 4), encoded=floats(source, 4))
    assert len(plans()) == 3


def test_threads_generate_at_different_lengths_from_one_session(plugin):
    network = optimum_decoder(sizes=SMALL)
    checked = Checked(plugin, network.model)

    def generate(start):
        for length in range(start, start + 6):
            checked.run(**network.feeds(batch=1, length=length, seed=length))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(generate, (2, 40, 252, 100)))
