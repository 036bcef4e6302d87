"""What a token of a whole decoder costs, counted by the emulator."""

import pytest
from cann.provider.decoding import Text
from cann.provider.support import CAPTURE, counting, kernels, with_and_without_capture

from epforge.models.decoder import Sizes, genai_decoder, optimum_decoder

pytestmark = [pytest.mark.native, pytest.mark.emulated]

#: The variable plan is made in the second step, and then captured.
WARM_UP = 4
BUCKET = 256
CAPACITY = 1024
#: What a token may copy: its mask and its logits, which are less than one layer's keys.
FEW_BYTES = 8192


def warm(cann, network, prompt=5, **arguments):
    text = Text(cann, network, **{"capacity": CAPACITY, **arguments})
    text.step(prompt)
    text.steps(WARM_UP)
    return text


def assert_is_warm(counts, tokens):
    assert counts["synchronizations"] == tokens
    assert counts["allocations"] == counts["calls.aclmdlRICaptureBegin"] == 0
    assert sum(n for name, n in counts.items() if name.startswith("bytes.")) < tokens * FEW_BYTES


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("packed", [True, False], ids=["packed", "separate"])
def test_a_float16_layer_takes_16_launches_and_copies_no_cache(a2, emulator, packed, batch):
    launches = []
    for layers in (1, 3):
        network = genai_decoder("float16", Sizes(layers=layers), packed_qkv=packed)
        text = warm(a2, network, batch=batch)
        with counting(emulator) as counts:
            text.step()
        assert_is_warm(counts, 1)
        launched = kernels(counts)
        assert launched["IncreFlashAttentionV4"] == layers
        assert launched["InplaceScatterUpdate"] == 2 * layers
        # These take the new values from the packed heads, and double the rotary tables.
        assert launched.get("InplaceCopy", 0) == packed * layers
        assert launched["Cat"] == 2
        launches.append(counts["launches"])
    per_layer = (launches[1] - launches[0]) / 2
    assert per_layer <= 16
    assert launches[0] - per_layer <= 12


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_captured_token_is_one_replay(cann, emulator, dtype, batch):
    text = warm(cann, genai_decoder(dtype), batch=batch, options=CAPTURE)
    with counting(emulator) as counts:
        text.steps(3)
    assert_is_warm(counts, 3)
    assert (counts["calls.aclmdlRIExecuteAsync"], counts["launches"]) == (3, 0)


@with_and_without_capture
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_bucket_needs_no_new_plan_memory_or_capture(
    cann, emulator, tmp_path, monkeypatch, dtype, options
):
    monkeypatch.chdir(tmp_path)
    network = genai_decoder(dtype, Sizes(layers=1))
    text = warm(cann, network, BUCKET, options={"dump_graphs": "1", **options})
    plans = set(tmp_path.iterdir())
    assert plans
    with counting(emulator) as counts:
        text.steps(BUCKET - WARM_UP)
    assert_is_warm(counts, BUCKET - WARM_UP)
    assert set(tmp_path.iterdir()) == plans


def check_borders_rewinds_and_other_buffers(cann, dtype, options, batch):
    network = genai_decoder(dtype, Sizes(layers=1))
    text = warm(cann, network, BUCKET - 8, batch=batch, options=options)
    text.steps(12)
    text.rewind(BUCKET - 6)
    text.steps(4)
    text.rewind(3)
    text.steps(4)
    other = warm(cann, network, 7, batch=batch, session=text.session)
    for _ in range(3):
        text.step()
        other.step()
    # ORT takes several tokens behind a past only for one sequence.
    for _ in range(4):
        text.step(3 if batch == 1 else 1)


@with_and_without_capture
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_borders_rewinds_and_other_buffers(cann, dtype, options, batch):
    check_borders_rewinds_and_other_buffers(cann, dtype, options, batch)


def test_a_310p_generates_with_one_wait_and_no_allocation(host, emulator):
    cann = host.load(soc="Ascend310P3")
    for dtype, options in [("float32", {}), ("float16", {}), ("float16", CAPTURE)]:
        check_borders_rewinds_and_other_buffers(cann, dtype, options, batch=2)
        text = warm(cann, genai_decoder(dtype), options=options)
        with counting(emulator) as counts:
            text.steps(20)
        assert_is_warm(counts, 20)
        assert (counts["launches"] == 0) == bool(options)


def test_a_float32_cache_is_multiplied_where_it_lies(a2, emulator):
    sizes = Sizes(layers=1, heads=2, kv_heads=2, head_size=128)
    text = Text(a2, genai_decoder(sizes=sizes), capacity=2304)
    # A prompt would leave its own large scratch memory for the tokens to use.
    text.skip(2000)
    with counting(emulator) as counts:
        text.steps(WARM_UP)
    keys = 4 * sizes.kv_heads * 2000 * sizes.head_size
    assert 0 < counts["live.device_bytes"] < keys


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_growing_cache_is_copied_once(a2, emulator, tmp_path, monkeypatch, dtype):
    monkeypatch.chdir(tmp_path)
    layers = 2
    network = optimum_decoder(dtype, Sizes(layers=layers))
    text = warm(a2, network, capacity=None, options={"dump_graphs": "1"})
    plans = set(tmp_path.iterdir())
    with counting(emulator) as counts:
        text.steps(10)
    assert set(tmp_path.iterdir()) == plans
    assert counts["synchronizations"] == 10
    launched = kernels(counts)
    # One more doubles the rotary angles.
    assert launched["Cat"] == 10 * (2 * layers + 1)
    assert not {"InplaceCopy", "Permute"} & set(launched)


def test_group_query_attention_can_grow_its_cache_too(a2, emulator):
    text = warm(a2, genai_decoder("float16", packed_qkv=False), capacity=None)
    with counting(emulator) as counts:
        text.step()
    assert kernels(counts)["Cat"] == 2 * Sizes().layers + 2
    assert "InplaceCopy" not in kernels(counts)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_quantised_decoder_has_no_float_product_of_weights(a2, emulator, dtype, bits):
    network = genai_decoder(dtype, bits=bits, accuracy_level=2)
    text = warm(a2, network, tolerance=1e-2)
    with counting(emulator) as counts:
        text.step()
    assert_is_warm(counts, 1)
    assert kernels(counts)["WeightQuantBatchMatmulV2"] == 5 * Sizes().layers + 1
