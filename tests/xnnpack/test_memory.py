"""What the provider holds, and what it touches. Each test needs a process of its own."""

import ctypes
import itertools
import json
import mmap
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from sessions.support import APART, SHARING, WEIGHT_BYTES
from support.models import floats, parse

from epforge.conformance.judge import Judge
from epforge.conformance.quantized import quantized_cases
from epforge.conformance.random_cases import random_case
from epforge.models import layers
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import load_plugin, open_on_cpu

MB = 1e6


def in_child(built, function, *arguments):
    """The result of `function(plugin, *arguments)`. A crash says what it was doing."""
    call = json.dumps([str(built.library), built.provider_name, function.__name__, arguments])
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); "
    script += "from xnnpack import test_memory; test_memory.serve(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", script, call], capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout[-200:]}\n{done.stderr[-3000:]}"
    return json.loads(done.stdout.splitlines()[-1])


def serve(call):
    library, name, function, arguments = json.loads(call)
    print(json.dumps(globals()[function](load_plugin(Path(library), name), *arguments)))


def resident():
    ctypes.CDLL(None).malloc_trim(0)
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def heavy_model(kind):
    """About 40 MB of weights, and an input for each size."""
    g = GraphBuilder(kind, opset=17)
    if kind == "MatMul":
        x, shape = g.input("x", ["batch", "length", 1024]), lambda n: (1 + n % 2, n, 1024)
        for _ in range(10):
            x = g.op("Relu", layers.linear(g, x, 1024, 1024))
    else:
        x, shape = g.input("x", [1, 512, "h", "w"]), lambda n: (1, 512, 1 + n % 5, 1 + n // 5)
        for _ in range(4):
            x = g.op(kind, x, g.weight(512, 512, 3, 3, deviation=0.015), pads=[1] * 4)
    g.output(x)
    return g.model(), lambda n: {"x": floats(*shape(n))}


def memory_over_sizes(plugin, kind, path):
    model, feeds = heavy_model(kind)
    onnx.save(model, path)
    del model
    marks = [resident()]
    session = plugin.open(Path(path), options={"winograd": "0"})
    for sizes in ([24], range(1, 24)):
        for size in sizes:
            session.run(feeds(size))
        marks.append(resident())
    del session
    return [mark - marks[0] for mark in (*marks[1:], resident())]


@pytest.mark.parametrize("kind", ["MatMul", "Conv"])
def test_weights_are_packed_once_for_all_shapes(built, tmp_path, kind):
    path = tmp_path / "model.onnx"
    first, later, closed = in_child(built, memory_over_sizes, kind, str(path))
    assert 0.9 < first / path.stat().st_size < 1.4
    assert later - first < 8 * MB
    assert closed < 8 * MB


def memory_over_image_sizes(plugin, operator):
    """What 32 sizes leave behind. The first size then comes again, in two threads at once."""
    g = GraphBuilder(operator, opset=17)
    if operator == "Conv":
        shape = (1, 2, 150)
        g.output(layers.conv(g, g.input("x", [*shape, "width"]), (2, 2), 9))
    else:
        shape = (1, 128, 200)
        g.output(g.op(operator, g.input("x", [*shape, "width"]), axis=1))
    session, image = plugin.open(g.model()), floats(*shape, 232)
    before = resident()
    for width in range(200, 232):
        session.run({"x": image[..., :width]})
    growth = resident() - before

    feeds = {"x": image[..., :200]}
    expected = open_on_cpu(g.model()).run(feeds)
    with ThreadPoolExecutor(2) as threads:
        for actual in threads.map(session.run, [feeds] * 2):
            np.testing.assert_allclose(actual, expected, atol=1e-4)
    return growth


@pytest.mark.parametrize("operator", ["Conv", "Softmax"])
def test_images_of_many_sizes_do_not_each_keep_their_memory(built, operator):
    """For each size XNNPACK holds some 20 MB, of pointers or of temporary tensors."""
    assert in_child(built, memory_over_image_sizes, operator) < 250 * MB


def memory_of_shared_weights(plugin, folder):
    growth = {}
    for (kind, make), options in itertools.product(SHARING.items(), ({}, APART)):
        model, runs = make()
        onnx.save(model, Path(folder, "model.onnx"))
        del model
        before = resident()
        session = plugin.open(Path(folder, "model.onnx"), options=options, allow_cpu=True)
        assert set(session.placement.cpu_nodes) <= {"Tanh", "If"}
        growth[f"{kind} {options}"] = (resident() - before) / WEIGHT_BYTES
        session.run(runs[0])
        del session
    return growth


def test_a_weight_is_held_once_for_all_its_readers(built, tmp_path):
    """Eight copies would show. ORT may keep one too, and the first session also sets it up."""
    growth = in_child(built, memory_of_shared_weights, str(tmp_path))
    assert max(growth.values()) < 3, growth


def memory_of_many_partitions(plugin, step, shape):
    steps = " ".join(f"{step} x{{j}} = Tanh(y{{i}})".format(i=i, j=i + 1) for i in range(12))
    model = parse(f"(float[{', '.join(map(str, shape))}, n] x0) => (x12) {{ {steps} }}")
    session = plugin.open(model, options=APART, allow_cpu=True)
    assert len(session.placement.partitions) == 12
    before = resident()
    for length in range(200, 216):
        session.run({"x0": floats(*shape, length)})
    return resident() - before


@pytest.mark.parametrize(
    ("step", "shape"),
    [
        ("y{i} = Softmax<axis = 1>(x{i})", (1, 64, 40)),
        ("y{i} = AveragePool<kernel_shape = [7, 7], pads = [3, 3, 3, 3]>(x{i})", (1, 2, 40)),
    ],
    ids=["temporary tensors", "pointers"],
)
def test_what_old_shapes_keep_has_one_limit_for_all_partitions(built, step, shape):
    """Each shape of each partition needs 3 MB or more, so all of them would take 600 MB."""
    assert in_child(built, memory_of_many_partitions, step, shape) < 200 * MB


def fenced(array):
    """A copy whose last byte is followed by a page that cannot be touched."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    block = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(block.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = block[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run_fenced(session, feeds, expected):
    inputs = {name: fenced(array) for name, array in feeds.items()}
    outputs = [fenced(np.zeros_like(array)) for array in expected]
    binding = session.ort.io_binding()
    for name, x in inputs.items():
        binding.bind_input(name, "cpu", 0, x.dtype.type, x.shape, x.ctypes.data)
    for declared, y in zip(session.ort.get_outputs(), outputs, strict=True):
        binding.bind_output(declared.name, "cpu", 0, y.dtype.type, y.shape, y.ctypes.data)
    session.ort.run_with_iobinding(binding)
    for name, x in inputs.items():
        np.testing.assert_array_equal(x, feeds[name])
    return outputs


def fenced_operators(plugin):
    operators = plugin.build_info()["operators"]
    cases = [random_case(operator, number) for operator in operators for number in range(6)]
    ran = 0
    for case in (*cases, *quantized_cases(share=0.2)):
        try:
            session = plugin.open(case.model, optimize=False)
        except Exception:  # Refusals are the conformance suite's to judge.
            continue
        print(case.name, flush=True)
        run = case.runs[0]
        # A case that has only bounds gives no shapes.
        outputs = run_fenced(session, run.feeds, run.expected or session.run(run.feeds))
        Judge(case).check(run, outputs)
        ran += 1
    return ran


def test_nothing_past_a_callers_tensor_is_touched(built):
    """XNNPACK's kernels read past the end of their inputs, and no sanitizer sees into them."""
    assert in_child(built, fenced_operators) > 200


def fenced_passes(plugin):
    """Channels-last, so that no Transpose comes between the kernel and the caller's output."""
    window = {"kernel_shape": [7, 7]}
    forms = [("MaxPool", dtype, window) for dtype in ("float32", "int8", "uint8")]
    forms += [("AveragePool", "float32", window), ("Conv", "float32", {})]
    forms += [("Softmax", "float32", {"axis": 1}), ("ReduceMean", "float32", {"axes": [2]})]
    for (operator, dtype, attributes), channels in itertools.product(forms, (1, 3, 4, 16, 19)):
        print(operator, dtype, channels, flush=True)
        g = GraphBuilder("passes", opset=17, dtype=dtype)
        y = g.op("Transpose", g.input("x", [1, 9, 8, channels]), perm=[0, 3, 1, 2])
        # A MaxPool makes the image channels-last for the operators that have no window.
        y = g.op("MaxPool", y, kernel_shape=[2, 2])
        if operator == "Conv":
            y = g.op(operator, y, g.weight(channels, 1, 7, 7), group=channels)
        else:
            y = g.op(operator, y, **attributes)
        g.output(g.op("Transpose", y, perm=[0, 2, 3, 1]))
        feeds = {"x": (abs(floats(1, 9, 8, channels)) * 9).astype(dtype)}
        expected = open_on_cpu(g.model()).run(feeds)
        actual = run_fenced(plugin.open(g.model(), optimize=False), feeds, expected)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_kernels_of_several_passes_do_not_read_past_a_callers_output(built):
    in_child(built, fenced_passes)
