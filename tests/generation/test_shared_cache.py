"""GroupQueryAttention with past and present in one buffer."""

import numpy as np
import onnxruntime
import pytest
from support.checks import bind, download
from support.models import floats, parse

from epforge.smoke.plugin import open_on_cpu, zeros

pytestmark = pytest.mark.native

CAPACITY = 300


def attention(further_outputs="", further_nodes=""):
    return parse(
        f"""(float[b, s, 64] qkv, float[b, 2, c, 8] k, float[b, 2, c, 8] v, int32[b] last,
             int32 total) => (y, pk, pv {further_outputs}) {{
            y, pk, pv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
                qkv, "", "", k, v, last, total)
            {further_nodes}
        }}""",
        domains=["com.microsoft"],
    )


def uploaded(plugin, array):
    value = zeros(array.shape, array.dtype, plugin)
    on_host = onnxruntime.OrtValue.ortvalue_from_numpy(array.copy())
    if value.device_name() == "cpu":
        return on_host
    onnxruntime.copy_tensors([on_host], [value])
    return value


def downloaded(value):
    return value.numpy() if value.device_name() == "cpu" else download(value)


def step(session, caches, lengths):
    feeds = {
        "qkv": floats(len(lengths), 1, 64, seed=max(lengths)),
        "last": np.int32(lengths),
        "total": np.array(max(lengths) + 1, np.int32),
    }
    binding = bind(session, caches, [])
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for output in session.ort.get_outputs():
        if output.name[1:] in caches:
            binding.bind_ortvalue_output(output.name, caches[output.name[1:]])
        else:
            binding.bind_output(output.name)
    session.ort.run_with_iobinding(binding)
    return feeds, binding.get_outputs()


def test_only_the_new_rows_are_written_and_stale_ones_are_not_read(plugin, plans):
    session = plugin.open(attention(), options={"dump_graphs": "1"})
    cpu = open_on_cpu(attention())
    arrays = {name: floats(2, 2, CAPACITY, 8, seed=ord(name)) for name in "kv"}
    for array in arrays.values():
        array[0, :, 252:] = array[1, :, 7:] = np.nan
    caches = {name: uploaded(plugin, array) for name, array in arrays.items()}
    for offset in range(8):
        lengths = [252 + offset, 7 + offset]
        feeds, outputs = step(session, caches, lengths)
        y, *presents = cpu.run(feeds | {name: np.nan_to_num(x) for name, x in arrays.items()})
        np.testing.assert_allclose(outputs[0].numpy(), y, atol=1e-5, equal_nan=False)
        for (name, array), present in zip(arrays.items(), presents, strict=True):
            for row, length in enumerate(lengths):
                array[row, :, length] = present[row, :, length]
            np.testing.assert_array_equal(downloaded(caches[name]), array)
    assert len(plans()) == 2


def test_another_reader_of_the_past_does_not_see_the_new_row(plugin):
    session = plugin.open(attention(", z", "z = Sub(pk, k)"))
    caches = {name: uploaded(plugin, np.zeros((1, 2, CAPACITY, 8), np.float32)) for name in "kv"}
    for length in range(1, 5):
        feeds, outputs = step(session, caches, [length])
        expected = np.zeros((1, 2, CAPACITY, 8), np.float32)
        expected[0, :, length] = feeds["qkv"][0, 0, 32:48].reshape(2, 8)
        np.testing.assert_array_equal(outputs[3].numpy(), expected)
