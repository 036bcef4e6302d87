"""The generated decoders, and the driver that generates from them."""

import numpy as np
import onnx
import pytest

from epforge.base.errors import UsageError
from epforge.models import generate
from epforge.models.decoder import Sizes, genai_decoder, optimum_decoder
from epforge.models.decoder_layout import find_layout
from epforge.models.generation import Generation
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

TEXT = np.random.default_rng(0).integers(Sizes().vocabulary, size=(2, 12))


def on_cpu(network, **flags):
    return Generation(open_on_cpu(network.model), find_layout(network.model), **flags)


def stepwise(generation):
    """The logits of `TEXT`, as a prompt and then token by token."""
    return np.concatenate([generation.step(part) for part in np.split(TEXT, range(5, 12), 1)], 1)


@pytest.mark.parametrize("sizes", [Sizes(), Sizes(layers=3, heads=2, head_size=32, seed=1)])
@pytest.mark.parametrize(
    ("build", "flags", "capacity", "least", "most"),
    [
        (optimum_decoder, {}, None, 0, 1e-5),
        (optimum_decoder, {"dtype": "float16"}, None, 1e-5, 1e-2),
        (genai_decoder, {}, None, 0, 1e-5),
        (genai_decoder, {}, 12, 0, 1e-5),
        (genai_decoder, {"packed_qkv": False}, 40, 0, 1e-5),
        (genai_decoder, {"dtype": "float16"}, 40, 1e-5, 1e-2),
        (genai_decoder, {"bits": 8, "accuracy_level": 0}, None, 1e-3, 0.05),
        (genai_decoder, {"bits": 4}, 40, 0.05, 0.6),
        (genai_decoder, {"bits": 4, "dtype": "float16"}, None, 0.05, 0.6),
    ],
)
def test_every_form_and_cache_gives_the_logits_of_one_prompt(
    sizes, build, flags, capacity, least, most
):
    whole = on_cpu(optimum_decoder(sizes=sizes), batch=2).step(TEXT)
    logits = stepwise(on_cpu(build(sizes=sizes, **flags), batch=2, capacity=capacity))
    assert least <= network_error([logits.astype(np.float32)], [whole]) <= most


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_optimums_form_is_plain_onnx(dtype):
    onnx.checker.check_model(optimum_decoder(dtype).model, full_check=True)


@pytest.mark.parametrize("capacity", [None, 40])
def test_greedy_tokens_are_the_likeliest_and_vary(capacity):
    tokens = on_cpu(genai_decoder(), batch=2, capacity=capacity).greedy(TEXT, 24)
    logits = on_cpu(optimum_decoder(), batch=2).step(np.concatenate([TEXT, tokens], 1))
    assert tokens.tolist() == logits[:, 11:-1].argmax(-1).tolist()
    assert all(len(set(row)) > 4 for row in tokens.tolist())


@pytest.mark.parametrize("capacity", [None, 16])
def test_rewinding_forgets_the_later_tokens(capacity):
    generation = on_cpu(genai_decoder(), capacity=capacity)
    whole = generation.step(TEXT[:1])
    generation.rewind(7)
    generation.step(TEXT[1:, :3])
    generation.rewind(7)
    assert network_error([generation.step(TEXT[:1, 7:])], [whole[:, 7:]]) < 1e-5


def test_a_shared_cache_is_written_where_it_lies():
    generation = on_cpu(genai_decoder(), capacity=16)
    generation.greedy(TEXT[:1, :5], 3)
    assert len(generation.buffers) == 2 * Sizes().layers
    for buffer in generation.buffers.values():
        assert buffer.numpy().any((0, 1, 3)).tolist() == [True] * 7 + [False] * 9


def test_misuse_says_what_to_try():
    with pytest.raises(UsageError, match="Only GroupQueryAttention"):
        on_cpu(optimum_decoder(), capacity=8)
    with pytest.raises(UsageError, match="12 tokens do not fit"):
        on_cpu(genai_decoder(), capacity=8).step(TEXT[:1])
    with pytest.raises(UsageError, match=r"shape \[2, 12\]"):
        on_cpu(genai_decoder()).step(TEXT)
    model = genai_decoder().model
    del model.graph.value_info[:]
    with pytest.raises(UsageError, match="how large"):
        find_layout(model)


def test_other_models_are_no_decoders():
    assert find_layout(generate("bert").model) is None
    model = optimum_decoder().model
    model.graph.input.add(name="encoder_hidden_states")
    assert find_layout(model) is None


@pytest.mark.native
@pytest.mark.parametrize(
    ("is_on_device", "options"), [(False, {}), (True, {"exclude_ops": "GroupQueryAttention"})]
)
def test_a_shared_cache_may_lie_elsewhere_than_its_reader(plugin, is_on_device, options):
    network = genai_decoder()
    session = plugin.open(network.model, options=options, allow_cpu=True)
    device = plugin if is_on_device else None
    ours = Generation(session, find_layout(network.model), batch=2, capacity=40, device=device)
    error = network_error([stepwise(ours)], [stepwise(on_cpu(network, batch=2))])
    assert error <= NETWORK_TOLERANCE[plugin.precision]


@pytest.mark.native
@pytest.mark.parametrize(
    ("build", "flags", "capacity"),
    [
        (optimum_decoder, {}, None),
        (genai_decoder, {"packed_qkv": False}, None),
        (genai_decoder, {}, 40),
        (genai_decoder, {"bits": 4, "accuracy_level": 0}, 40),
    ],
)
def test_a_provider_generates_as_the_cpu_does(plugin, build, flags, capacity):
    network = build(**flags)
    session = plugin.open(network.model)
    assert len(session.placement.partitions) == 1
    device = plugin if capacity else None
    ours = Generation(
        session, find_layout(network.model), batch=2, capacity=capacity, device=device
    )
    error = network_error([stepwise(ours)], [stepwise(on_cpu(network, batch=2))])
    assert error <= NETWORK_TOLERANCE[plugin.precision]
