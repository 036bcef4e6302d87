"""What a user of XNNPACK's wheel does on Windows. It runs under Wine, in the user's folder."""

import ctypes
import json
import locale
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import epforge_xnnpack
import numpy as np
import onnx
import onnxruntime

assert sys.platform == "win32"
assert not epforge_xnnpack.get_library_path().isascii()


def open_session(model, **provider_options):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices(epforge_xnnpack.register(), provider_options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


def run_with_chinese_paths():
    model, report = str(Path("模型/网络.onnx").absolute()), Path("报告.json").absolute()
    options = {"report_file": str(report), "dump_graphs": "1", "intra_op_num_threads": "3"}
    session = open_session(model, **options)
    feeds = {"images": np.random.default_rng(0).standard_normal((1, 3, 32, 32), "float32")}
    expected = onnxruntime.InferenceSession(model).run(None, feeds)
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(lambda _: session.run(None, feeds), range(16)):
            np.testing.assert_allclose(outputs, expected, atol=1e-3)
    assert len(json.loads(report.read_bytes())["partitions"]) == 1
    assert "Conv" in next(Path().glob("epforge_*.txt")).read_text(encoding="utf-8")


def add_large_integers():
    """The host adds these in long double, which Windows rounds to 53 bits by default."""
    large = 2**62 + 1
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        model (float[n] x) => (int64[1] y) <int64[1] large = {{{large}}}>
        {{ extent = Shape(x) y = Add(extent, large) }}""")
    session = open_session(model.SerializeToString())
    assert session.run(None, {"x": np.zeros(2, "float32")})[0].tolist() == [large + 2]


def use_the_module():
    """The last to open sessions, because `enable()` cannot be undone."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
        model (float[2] x) => (float[2] y) { a = Relu(x) y = Add(a, x) }""")
    onnx.save(model, "small.onnx")
    own = epforge_xnnpack.InferenceSession("small.onnx")
    assert (own.placement.nodes, own.placement.refusals) == (2, ())

    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(epforge_xnnpack.register(), {})
    onnxruntime.ModelCompiler(options, "small.onnx").compile_to_file("compiled.onnx")
    assert [node.op_type for node in onnx.load("compiled.onnx").graph.node] == ["EPContext"]
    compiled = open_session("compiled.onnx")

    epforge_xnnpack.enable()
    strict = onnxruntime.SessionOptions()
    strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    enabled = onnxruntime.InferenceSession("small.onnx", strict, ["XnnpackExecutionProvider"])
    assert enabled.get_providers()[0] == "XnnpackExecutionProvider"
    for session in (own, compiled, enabled):
        assert session.run(None, {"x": np.array([-1, 2], "float32")})[0].tolist() == [-1, 4]


def stay_loaded():
    onnxruntime.unregister_execution_provider_library(epforge_xnnpack.get_ep_name())
    assert ctypes.windll.kernel32.GetModuleHandleW("epforge_xnnpack.dll")


callers_locale = locale.setlocale(locale.LC_CTYPE)
run_with_chinese_paths()
assert locale.setlocale(locale.LC_CTYPE) == callers_locale
add_large_integers()
use_the_module()
stay_loaded()
