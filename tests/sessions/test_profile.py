"""ORT's own profile shows the provider's kernels, from ORT 1.25 on."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime
import pytest
from compiled.support import compile_to, open_with, settings_for
from packaging.version import Version
from sessions.support import with_weights
from support.checks import Checked, error_of
from support.models import floats, ints

pytestmark = pytest.mark.native

HAS_KERNELS = Version(onnxruntime.__version__) >= Version("1.25")
FEEDS = {"x": floats(8, 32), "i": ints(1, 2)}


def three_kernels():
    text = """(float[8, 32] x, int64[2] i) => (y) {
        p = MatMul(x, w) s = Softmax(p) v = Flatten(s) y = Gather(v, i) }"""
    return with_weights(text, w=floats(32, 32))


def profiled(plugin, model, folder, options=None):
    settings = settings_for(plugin, options)
    settings.enable_profiling = True
    settings.profile_file_prefix = str(folder / "profile")
    return open_with(
        plugin, model if isinstance(model, Path) else model.SerializeToString(), settings
    )


def events_in(file, category):
    return [each for each in json.loads(Path(file).read_bytes()) if each["cat"] == category]


def kernel_names(session):
    return Counter(each["name"] for each in events_in(session.ort.end_profiling(), "Kernel"))


def each_of(count):
    return dict.fromkeys(["p_node", "s_node", "y_node"], count) if HAS_KERNELS else {}


@pytest.mark.parametrize("is_compiled", [False, True], ids=["plain", "compiled"])
def test_each_kernel_lies_within_its_partition(plugin, provider, tmp_path, is_compiled):
    model = three_kernels()
    source = compile_to(tmp_path / "compiled.onnx", plugin, model) if is_compiled else model
    # A replay would hide the kernels from the third run on.
    options = {"enable_cann_graph": "1"} if provider.name == "cann" else {}
    session, checked = profiled(plugin, source, tmp_path, options), Checked(plugin, model)
    for _ in range(4):
        checked.compare(session.run(FEEDS), **FEEDS)
    file = session.ort.end_profiling()
    partitions = [e for e in events_in(file, "Node") if e["name"].startswith(plugin.provider_name)]
    kernels = events_in(file, "Kernel")
    assert len(partitions) == 4
    assert Counter(each["name"] for each in kernels) == each_of(4)

    for number, kernel in enumerate(kernels):
        partition, arguments = partitions[number // 3], kernel["args"]
        assert (kernel["pid"], kernel["tid"]) == (partition["pid"], partition["tid"])
        assert arguments["op_name"] == ["MatMul", "Softmax", "Gather"][number % 3]
        assert arguments["provider"] == plugin.provider_name
        assert abs(int(arguments["nanoseconds"]) / 1000 - kernel["dur"]) <= 1
        # The clocks are matched once. A delay in that can only make a kernel seem earlier.
        assert kernel["ts"] + kernel["dur"] <= partition["ts"] + partition["dur"] + 2
        assert kernel["dur"] <= partition["dur"] + 1


def test_a_name_cannot_break_the_profile(plugin, tmp_path):
    model = three_kernels()
    model.graph.node[0].name = 'it\'s "层"\\\n'
    model.graph.node[1].name = ""
    session = profiled(plugin, model, tmp_path)
    session.run(FEEDS)
    assert set(kernel_names(session)) == ({"it's _层___", "s", "y_node"} if HAS_KERNELS else set())


def test_threads_and_other_sessions_do_not_mix(plugin, tmp_path):
    session, other = profiled(plugin, three_kernels(), tmp_path), plugin.open(three_kernels())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: each.run(FEEDS), [session, other] * 6))
    assert kernel_names(session) == each_of(6)


def test_runs_go_on_after_a_failure_and_after_the_profile(plugin, tmp_path):
    session, checked = profiled(plugin, three_kernels(), tmp_path), Checked(plugin, three_kernels())
    assert "y_node" in error_of(session.run, FEEDS | {"i": ints(1, 99)})
    checked.run(**FEEDS)
    assert kernel_names(session)["p_node"] == HAS_KERNELS
    checked.compare(session.run(FEEDS), **FEEDS)
    del session
    checked.run(**FEEDS)
