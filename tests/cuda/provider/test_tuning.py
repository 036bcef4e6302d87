"""Tuning on the double, with planted times and planted faults. Any other launch takes 10 µs."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from compiled import archive
from compiled.support import compile_to, open_with, settings_for, side_file
from cuda.support import in_new_process
from onnx import numpy_helper
from support.checks import Checked, check_network
from support.models import floats, parse

from epforge.models import generate

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("no_choices")]

LAST_IS_OFF, ROUNDS_OPERANDS, LEAVES_LAST_OUT = 1, 2, 3
NOT_SUPPORTED, EXECUTION_FAILED = 3000, 5000
NO_GRAPH = {"enable_cuda_graph": "0"}
CONVOLUTIONS = [
    *("cudnn", "cudnn_fused", "cudnn_relu", "cudnn_implicit", "cudnn_explicit"),
    *("ConvolveTiles_F32x4", "Convolve_F32"),
]
PRODUCTS = [f"cublas_{kind}{place}" for kind in ("", "relu_") for place in (1, 2, 3, 4)]
CONV = "(float[1, 8, s, s] x) => (y) { c = Conv<pads=[1, 1, 1, 1]>(x, w, b) y = Relu(c) }"
POINTWISE = "(float[1, 8, s, s] x) => (y) { c = Conv(x, p, b) y = Relu(c) }"
DENSE = "(float[1, 8, s, 64] x) => (y) { y = MatMul(x, m) }"


def layer(text, seed=0):
    model = parse(text)
    shapes = {"w": (8, 8, 3, 3), "p": (8, 8, 1, 1), "b": (8,), "m": (64, 8)}
    for name, shape in shapes.items():
        weights = floats(*shape, seed=seed) / 8
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    return model


class Layer(Checked):
    def __init__(self, cuda, double, text, seed=0, **options):
        super().__init__(cuda, layer(text, seed), options=NO_GRAPH | options)
        self._double, self._is_dense = double, text == DENSE

    def calls(self, *names, size=6):
        x = floats(1, 8, size, 64 if self._is_dense else size)
        return self._double.calls_during(lambda: self.run(x=x), *names)

    def way(self, size=6):
        """What one run launches for the layer."""
        calls = self.calls(*CONVOLUTIONS, *PRODUCTS, "Multiply_F32", size=size)
        [name] = [name for name, count in calls.items() if count]
        return name

    def measurements(self, size=6):
        return self.calls("cuEventElapsedTime", size=size)["cuEventElapsedTime"]

    def tuned_way(self):
        assert self.measurements() == 0
        assert self.measurements() > 0
        return self.way()


def costs(**microseconds):
    slow = dict.fromkeys([*CONVOLUTIONS, *PRODUCTS, "Multiply_F32"], 100)
    return {f"COST_{name}": cost for name, cost in (slow | microseconds).items()}


@pytest.mark.parametrize(
    ("text", "fastest"),
    [
        *((CONV, name) for name in CONVOLUTIONS if name != "cudnn_relu"),
        (POINTWISE, "cublas_3"),
        *((DENSE, name) for name in ("cublas_1", "cublas_4", "Multiply_F32")),
    ],
)
def test_the_fastest_is_chosen(cuda, double, text, fastest):
    with double.set(**costs(**{fastest: 50})):
        assert Layer(cuda, double, text).tuned_way() == fastest


@pytest.mark.parametrize("fault", [LAST_IS_OFF, ROUNDS_OPERANDS, LEAVES_LAST_OUT])
@pytest.mark.parametrize(
    ("text", "wrong", "right"),
    [(CONV, "cudnn_implicit", "cudnn_explicit"), (DENSE, "cublas_2", "cublas_3")],
)
def test_a_wrong_candidate_loses_however_fast(cuda, double, capfd, text, wrong, right, fault):
    # Without the Relu, which would hide a fault in an element that is below zero.
    checked = Layer(cuda, double, text.replace("Relu", "Identity"))
    with double.set(**costs(**{wrong: 1, right: 50}), **{f"WRONG_{wrong}": fault}):
        assert checked.tuned_way() == right
    assert f"passes over {wrong.replace('_', '-')}" in capfd.readouterr().err


@pytest.mark.parametrize("keeps_nan", [0, 1])
@pytest.mark.parametrize(("text", "fused"), [(CONV, "cudnn_relu"), (POINTWISE, "cublas_relu_2")])
def test_a_librarys_relu_is_taken_only_if_it_keeps_nan(cuda, double, text, fused, keeps_nan):
    with double.set(**costs(**{fused: 1, "cudnn": 50}), RELU_KEEPS_NAN=keeps_nan):
        checked = Layer(cuda, double, text)
        assert checked.tuned_way() == (fused if keeps_nan else "cudnn")
        x = floats(1, 8, 6, 6)
        x[0, 0, 2, 2] = np.nan
        assert np.isnan(checked.session.run({"x": x})[0][0, :, 2, 2]).all()


def test_a_gain_within_the_noise_changes_nothing(cuda, double):
    with double.set(**costs(cublas_2=99)):
        assert Layer(cuda, double, DENSE).tuned_way() == "cublas_1"


@pytest.mark.parametrize("status", [NOT_SUPPORTED, EXECUTION_FAILED])
def test_a_candidate_that_fails_fails_no_run(cuda, double, status):
    with double.set(**costs(cudnn=1, Convolve_F32=50), cudnnConvolutionForward=status):
        assert Layer(cuda, double, CONV).tuned_way() == "Convolve_F32"


def test_a_choice_that_the_library_later_turns_down_gives_way(cuda, double):
    checked = Layer(cuda, double, CONV)
    with double.set(**costs(cudnn=1)):
        assert checked.tuned_way() == "cudnn"
    with double.set(cudnnConvolutionForward=NOT_SUPPORTED):
        assert checked.way() == "cudnn_fused"


def test_layers_of_one_shape_share_a_choice_across_sessions(cuda, double):
    with double.set(**costs(cudnn_implicit=1)):
        Layer(cuda, double, CONV).tuned_way()
    other = Layer(cuda, double, CONV, seed=1)
    assert other.way() == "cudnn_implicit"
    assert other.measurements() == 0
    assert other.way(size=7) == "cudnn_fused"
    for options in ({"use_tf32": "1"}, {"deterministic": "1"}):
        session = cuda.open(layer(CONV), options=NO_GRAPH | options)
        calls = double.calls_during(
            lambda s=session: s.run({"x": floats(1, 8, 6, 6)}), "cudnn_fused"
        )
        assert calls == {"cudnn_fused": 1}


@pytest.mark.parametrize("option", [{"deterministic": "1"}, {"tuning_budget_ms": "0"}])
def test_tuning_can_be_turned_off(cuda, double, option):
    checked = Layer(cuda, double, CONV, **option)
    with double.set(**costs(cudnn=1)):
        assert [checked.measurements() for _ in range(3)] == [0, 0, 0]
        assert checked.way() == "cudnn_fused"


def test_a_spent_budget_ends_the_search_and_shares_no_half_result(cuda, double, capfd):
    """Filling the trial's tensors alone takes the double longer than the budget."""
    with double.set(**costs(Convolve_F32=1)):
        hurried = Layer(cuda, double, CONV, tuning_budget_ms="1")
        assert [hurried.measurements(size) for size in (200, 200, 6, 6)] == [0, 4, 0, 0]
        assert capfd.readouterr().err.count("tuning_budget_ms") == 1
        patient = Layer(cuda, double, CONV)
        assert [patient.measurements(200) > 4 for _ in range(2)] == [False, True]


def least_memory(cuda, double, size):
    before = double.count("device bytes")
    checked = Layer(cuda, double, CONV, deterministic="1")
    checked.way(size)
    with_tensors = double.count("device bytes") - before
    del checked
    gc.collect()
    return with_tensors


@pytest.mark.parametrize(
    ("factor", "way"), [(1, "cudnn_fused"), (4, "cudnn"), (64, "cudnn_explicit")]
)
def test_tuning_stays_within_the_memory_limit(cuda, double, factor, way):
    """The explicit algorithm needs nine times its input, and a trial has three such tensors."""
    limit = least_memory(cuda, double, 64) * factor
    checked = Layer(cuda, double, CONV, gpu_mem_limit=str(limit))
    with double.set(**costs(cudnn_explicit=1, cudnn=50)):
        checked.way(64)
        checked.measurements(64)
        assert checked.way(64) == way


def test_a_choices_workspace_gives_way_to_a_larger_run(cuda, double):
    checked = Layer(cuda, double, CONV, gpu_mem_limit=str(least_memory(cuda, double, 48)))
    with double.set(**costs(cudnn_explicit=1)):
        checked.way(5), checked.measurements(5)
        assert checked.way(5) == "cudnn_explicit"
        assert checked.way(48) == "cudnn_fused"


def test_a_session_that_is_short_of_memory_shares_no_choice(cuda, double):
    with double.set(**costs(cudnn_explicit=1, cudnn=50)):
        for options, way in [({"gpu_mem_limit": "1000000"}, "cudnn"), ({}, "cudnn_explicit")]:
            checked = Layer(cuda, double, CONV, **options)
            checked.way(32), checked.measurements(32)
            assert checked.way(32) == way


def test_a_trial_takes_no_memory_from_another_threads_run(cuda, double):
    checked = Layer(cuda, double, CONV, gpu_mem_limit="420000")
    feeds, before = {"x": floats(1, 8, 48, 48)}, double.count("cuEventRecord")
    checked.run(**feeds)
    with ThreadPoolExecutor(1) as thread:
        tuning = thread.submit(checked.session.run, feeds)
        while double.count("cuEventRecord") == before and not tuning.done():
            pass
        checked.run(**feeds)
        checked.compare(tuning.result(), **feeds)
    assert double.count("cuEventRecord") > before


def test_the_fixed_rules_go_on_to_a_way_that_needs_less_memory(cuda, double, capfd):
    text = 'y = ConvTranspose<strides=[2, 2], auto_pad="SAME_UPPER">(x, w)'
    checked = Layer(
        cuda, double, f"(float[1, 8, s, s] x) => (y) {{ {text} }}", gpu_mem_limit="300000"
    )
    assert checked.way(32) == "Convolve_F32"
    assert "goes from cublas-1 to direct" in capfd.readouterr().err


SLOW_TILES = {f"COST_AttendTiles_{pack}": 1000 for pack in ("F32x4", "F16", "F16x8")}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_products_can_win_berts_attention(cuda, double, capfd, dtype):
    network = generate("bert", dtype)
    session, feeds = cuda.open(network.model, options=NO_GRAPH), network.feeds(batch=2)
    precision = "fp16" if dtype == "float16" else None
    with double.set(**SLOW_TILES):
        first, _, third = (
            double.calls_during(
                lambda: check_network(cuda, session, network, feeds, precision),
                "Weigh_F32",
                "Weigh_F16",
            )
            for _ in range(3)
        )
    assert (sum(first.values()), sum(third.values())) == (0, 2)
    assert "passes over" not in capfd.readouterr().err


@pytest.mark.parametrize("name", ["tiles", "cublas-1", "direct"])
@pytest.mark.parametrize(("mean", "spread"), [(8, 1), (0, 200)])
def test_no_candidate_rounds_scores_to_float16(cuda, double, name, mean, spread):
    model = parse("""(float16[2, 16, 8] q, float16[2, 8, 40] k, float16[2, 40, 8] v) => (y) {
        s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v) }""")
    q, k = ((mean + spread * floats(2, *shape)).astype("f2") for shape in [(16, 8), (8, 40)])
    v = floats(2, 40, 8).astype("f2")
    [y] = cuda.open(model, options={"force_candidate": name}).run({"q": q, "k": k, "v": v})
    scores = q.astype("d") @ k.astype("d")
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    np.testing.assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ v, atol=4e-3)


@pytest.mark.parametrize("graph", ["0", "1"])
@pytest.mark.parametrize("name", ["resnet", "bert", "vit"])
def test_a_warm_run_times_and_allocates_nothing(cuda, double, name, graph):
    network = generate(name)
    checked = Checked(cuda, network.model, optimize=True, options={"enable_cuda_graph": graph})
    names = [
        *("cuEventRecord", "cuMemAlloc", "cuStreamBeginCapture", "cuMemHostAlloc"),
        *("cublasLtMatmulAlgoGetHeuristic", "cudnnGetConvolutionForwardWorkspaceSize"),
    ]
    feeds = network.feeds(batch=1)
    first, second, third, fourth = (
        double.calls_during(lambda: checked.run(**feeds), *names) for _ in range(4)
    )
    assert first["cuEventRecord"] == 0 < second["cuEventRecord"]
    assert third == fourth == dict.fromkeys(names, 0)


def test_threads_that_tune_at_once_get_right_results(cuda, double):
    network = generate("resnet")
    checked, feeds = Checked(cuda, network.model, optimize=True), network.feeds(batch=1)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda _: checked.session.run(feeds), range(9)))
    for outputs in results:
        checked.compare(outputs, **feeds)


def test_a_profile_names_the_choice(cuda, double, tmp_path):
    settings = settings_for(cuda)
    settings.enable_profiling = True
    settings.profile_file_prefix = str(tmp_path / "profile")
    session = open_with(cuda, layer(DENSE).SerializeToString(), settings)
    with double.set(**costs(cublas_3=1)):
        for _ in range(3):
            session.run({"x": floats(1, 8, 6, 64)})
    events = json.loads(Path(session.ort.end_profiling()).read_bytes())
    chosen = [each["args"]["candidate"] for each in events if "candidate" in each.get("args", {})]
    assert chosen == ["cublas-1", "cublas-3", "cublas-3"]


def first_runs(cuda, double, path):
    session = cuda.open(Path(path), options=NO_GRAPH)
    names = "cudnn_implicit", "cudnn_fused", "cuEventRecord"
    x = floats(1, 8, 6, 6)
    return double.calls_during(lambda: [session.run({"x": x}) for _ in range(2)], *names)


def test_a_compiled_model_brings_its_choices_to_another_process(built, cuda, double, tmp_path):
    with double.set(**costs(cudnn_implicit=1)):
        Layer(cuda, double, CONV).tuned_way()
        Layer(cuda, double, DENSE).tuned_way()
    path = compile_to(tmp_path / "compiled.onnx", cuda, layer(CONV))
    [choices] = [
        body for tag, body in archive.split(side_file(path).read_bytes()) if tag == b"tune"
    ]
    assert b"cudnn-implicit" in choices
    assert b"MatMul" not in choices

    calls = in_new_process(built, double, first_runs, str(path))
    assert calls == {"cudnn_implicit": 2, "cudnn_fused": 0, "cuEventRecord": 0}
    with double.set(CUBLAS_VERSION=10**6):
        assert in_new_process(built, double, first_runs, str(path))["cuEventRecord"] > 0
