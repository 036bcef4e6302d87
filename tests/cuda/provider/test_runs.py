"""CUDA graphs, memory, IOBinding, options and failures."""

import gc
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from cuda.support import upload
from support.checks import Checked, bind, download, error_of
from support.models import dense_layer, floats

from epforge.models import generate
from epforge.smoke.plugin import open_on_cpu

WORK = ("cuLaunchKernel", "cublasLtMatmul", "cudnnConvolutionBiasActivationForward")
OUT_OF_MEMORY = 2
#: For tests that count the calls of a second run. Those of tuning are in test_tuning.py.
UNTUNED = {"deterministic": "1"}
NO_GRAPH = UNTUNED | {"enable_cuda_graph": "0"}


@pytest.mark.emulated
@pytest.mark.parametrize("name", ["resnet", "bert"])
def test_a_warm_run_is_one_graph_launch(cuda, double, name):
    network = generate(name)
    session = cuda.open(network.model, options=UNTUNED)
    for batch in (2, 1):
        feeds = network.feeds(batch=batch)
        for captures in (0, 1):
            calls = double.calls_during(lambda f=feeds: session.run(f), "cuStreamBeginCapture")
            assert calls == {"cuStreamBeginCapture": captures}
    for batch in (2, 1):
        expected = dict.fromkeys([*WORK, "cuMemAlloc", "cuMemHostAlloc"], 0) | {"cuGraphLaunch": 1}
        feeds = network.feeds(batch=batch, seed=1)
        assert double.calls_during(lambda f=feeds: session.run(f), *expected) == expected


@pytest.mark.emulated
def test_kernels_are_prepared_only_in_a_first_run(cuda, double):
    network = generate("resnet")
    session = cuda.open(network.model, options=NO_GRAPH)
    preparing = ["cublasLtMatmulAlgoGetHeuristic", "cudnnGetConvolutionForwardWorkspaceSize"]
    first, second = (
        double.calls_during(lambda: session.run(network.feeds()), *preparing) for _ in range(2)
    )
    assert all(first.values())
    assert not any(second.values())


@pytest.mark.emulated
def test_graphs_can_be_turned_off(cuda, double):
    checked = Checked(cuda, dense_layer(), options=NO_GRAPH)
    expected = {"cuStreamBeginCapture": 0, "cublasLtMatmul": 1}
    for _ in range(2):
        assert double.calls_during(lambda: checked.run(x=floats(3, 16)), *expected) == expected


def test_graphs_stay_right_when_the_arena_grows(cuda):
    checked = Checked(cuda, dense_layer())
    for seed, rows in enumerate([1, 1, 500, 1, 1, 500, 3000, 500, 1]):
        checked.run(x=floats(rows, 16, seed=seed))


@pytest.mark.emulated
@pytest.mark.parametrize(("failures", "replays"), [(2, 1), (5, 0)])
def test_a_capture_that_was_ended_from_outside_fails_no_run(cuda, double, capfd, failures, replays):
    checked = Checked(cuda, dense_layer(), options=UNTUNED)
    checked.run(x=floats(3, 16))
    with double.set(INVALIDATE=1):
        for seed in range(failures):
            checked.run(x=floats(3, 16, seed=seed))
    assert capfd.readouterr().err.count("was not captured") == min(failures, 3)
    checked.run(x=floats(3, 16))
    calls = double.calls_during(lambda: checked.run(x=floats(3, 16, seed=9)), "cuGraphLaunch")
    assert calls == {"cuGraphLaunch": replays}


@pytest.mark.parametrize("graph", ["0", "1"])
def test_a_bound_tensor_can_be_input_and_output(cuda, graph):
    session = cuda.open(dense_layer(), options={"enable_cuda_graph": graph})
    expected = floats(3, 16)
    state = upload(expected)
    for _ in range(3):
        session.ort.run_with_iobinding(bind(session, {"x": state}, [state]))
        [expected] = open_on_cpu(dense_layer()).run({"x": expected})
    np.testing.assert_allclose(download(state), expected, atol=1e-5)


@pytest.mark.emulated
def test_bound_tensors_never_touch_the_host(cuda, double):
    checked = Checked(cuda, dense_layer(), options=UNTUNED)
    expected = {"cuMemcpyHtoDAsync": 0, "cuMemcpyDtoHAsync": 0, "cuStreamSynchronize": 1}
    checked.run(x=floats(3, 16))
    for seed in range(2):
        x, y = floats(3, 16, seed=seed), upload(floats(3, 16))
        binding = bind(checked.session, {"x": upload(x)}, [y])
        run = checked.session.ort.run_with_iobinding
        assert double.calls_during(lambda r=run, b=binding: r(b), *expected) == expected
        checked.compare([download(y)], x=x)


@pytest.mark.emulated
def test_the_second_gpu(cuda, double):
    Checked(cuda, dense_layer(), device=1, options={"device_id": "1"}).run(x=floats(3, 16))
    assert "is device 0" in error_of(cuda.open, dense_layer(), options={"device_id": "1"})


def test_the_memory_limit_fails_only_the_run_that_passes_it(cuda):
    checked = Checked(cuda, dense_layer(), options={"gpu_mem_limit": str(2**25 + 2**20)})
    assert "gpu_mem_limit" in error_of(checked.session.run, {"x": np.ones((300_000, 16), "f")})
    checked.run(x=floats(3, 16))


@pytest.mark.emulated
@pytest.mark.usefixtures("no_choices")
def test_a_session_gives_back_all_that_it_took(cuda, double):
    before = double.count("device bytes")
    network = generate("resnet")
    pairs = [
        ("cudnnCreate", "cudnnDestroy"),
        ("cublasLtCreate", "cublasLtDestroy"),
        ("cuStreamEndCapture", "cuGraphDestroy"),
        ("cuGraphInstantiate", "cuGraphExecDestroy"),
        ("cuEventCreate", "cuEventDestroy"),
    ]

    def work():
        session = cuda.open(network.model)
        for _ in range(2):
            session.run(network.feeds())
        del session
        gc.collect()

    calls = double.calls_during(work, *(name for pair in pairs for name in pair))
    assert all(calls[made] == calls[destroyed] > 0 for made, destroyed in pairs)
    assert double.count("device bytes") == before


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("call", "status", "words"),
    [
        ("cuMemAlloc", OUT_OF_MEMORY, "out of memory"),
        ("cuLaunchKernel", 719, "compute-sanitizer"),
        ("cuMemcpyDtoDAsync", 1, "CUDA_ERROR_INVALID_VALUE"),
        ("cudnnCreate", 1001, "CUDNN_STATUS_NOT_INITIALIZED"),
        ("cudnnConvolutionBiasActivationForward", 5000, "CUDNN_STATUS_EXECUTION_FAILED"),
        ("cublasLtCreate", 3, "out of memory"),
        ("cublasLtMatmul", 13, "CUBLAS_STATUS_EXECUTION_FAILED"),
    ],
)
def test_a_failed_call_is_named_and_the_session_goes_on(cuda, double, call, status, words):
    network = generate("resnet")
    checked = Checked(cuda, network.model, options=UNTUNED)
    with double.set(**{call: status}):
        message = error_of(checked.session.run, network.feeds())
    assert call in message
    assert words in message
    checked.run(**network.feeds())


def test_a_bad_option_is_named(cuda):
    assert "0 or 1" in error_of(cuda.open, dense_layer(), options={"use_tf32": "yes"})
    assert "use_tf32" in error_of(cuda.open, dense_layer(), options={"use_tf_32": "1"})
    for name in ("cublas", "cublas-5", "fft"):
        assert "tiles-32" in error_of(cuda.open, dense_layer(), options={"force_candidate": name})


def test_the_manuals_examples_run_as_printed(cuda, pytestconfig, tmp_path, monkeypatch):
    manual = (pytestconfig.rootpath / "docs/cuda.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    onnx.save(dense_layer(), "model.onnx")
    # The library is registered already.
    monkeypatch.setattr(onnxruntime, "register_execution_provider_library", lambda *_: None)
    names = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)), names)
    [expected] = open_on_cpu(dense_layer()).run({"x": names["x"]})
    for output in ("y", "result"):
        np.testing.assert_allclose(names[output], expected, atol=1e-5)
