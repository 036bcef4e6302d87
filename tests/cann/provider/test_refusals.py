"""What the installed CANN refuses costs speed, and never a run."""

import numpy as np
import pytest
from cann.provider.decoding import Text
from cann.provider.support import CAPTURE, counting, kernels
from sessions.support import with_weights
from support.checks import Checked, check_network, error_of, open_with_report
from support.models import dense_layer, floats, parse

from epforge.models import NAMES, generate
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

pytestmark = [pytest.mark.native, pytest.mark.emulated]


def asked_about(counts):
    phase = "GetWorkspaceSize"
    return sorted(name[len("calls.") : -len(phase)] for name in counts if name.endswith(phase))


def refuse_each_operator(emulator, use):
    """Calls `use` as it is, and then once with each operator refused that it asked about."""
    with counting(emulator) as counts:
        use()
    operators = asked_about(counts)
    assert operators
    for operator in operators:
        with emulator.settings(refuse=operator), counting(emulator) as counts:
            try:
                use()
            except Exception as error:
                error.add_note(f"{operator} was refused")
                raise
        assert counts[f"calls.{operator}GetWorkspaceSize"] > 0 == counts[f"calls.{operator}"]


def use_network(cann, network):
    session = cann.open(network.model, allow_cpu=True)
    for batch in (1, 2):
        check_network(cann, session, network, network.feeds(batch=batch, seed=batch))


@pytest.mark.parametrize("name", NAMES)
def test_a_network_is_right_whichever_operator_is_refused(cann, emulator, name):
    network = generate(name)
    refuse_each_operator(emulator, lambda: use_network(cann, network))


def test_so_it_is_on_a_chip_that_multiplies_in_parts(host, emulator):
    cann = host.load(soc="Ascend310P3")
    for network in map(generate, ["matmul", "distilbert"]):
        refuse_each_operator(emulator, lambda network=network: use_network(cann, network))


@pytest.mark.parametrize("mode", ["must_keep_origin_dtype", "allow_fp32_to_fp16", "force_fp16"])
def test_so_are_packed_products_at_sizes_that_were_not_asked_about(host, emulator, mode):
    cann = host.load(soc="Ascend310P3")
    text = """(float[m, 128] x, float[1, 16, h, h] image) => (y, z) {
        y = Gemm(x, w, b)
        z = Conv(image, f)
    }"""
    model = with_weights(text, w=floats(128, 128), b=floats(128), f=floats(32, 16, 3, 3))
    runs = [{"x": floats(m, 128), "image": floats(1, 16, h, h)} for m, h in [(3, 4), (256, 40)]]
    expected = [open_on_cpu(model).run(feeds) for feeds in runs]

    def use():
        session = cann.open(model, options={"precision_mode": mode}, allow_cpu=True)
        for feeds, outputs in zip(runs, expected, strict=True):
            assert network_error(session.run(feeds), outputs) <= NETWORK_TOLERANCE["fp16"]

    refuse_each_operator(emulator, use)


def test_one_nodes_refusal_does_not_change_how_another_runs(a2, emulator):
    text = """(float[1, 8, 16, 16] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w)
        y = Conv<pads = [0, 0, 1, 1]>(a, w)
    }"""
    model = with_weights(text, w=floats(8, 8, 3, 3) / 8)
    with emulator.settings(refuse="aclnnConstantPadNd"), counting(emulator) as counts:
        Checked(a2, model, allow_cpu=True).run(x=floats(1, 8, 16, 16))
    assert kernels(counts) == {"Convolution": 1}


@pytest.mark.parametrize("options", [{}, CAPTURE], ids=["launched", "captured"])
def test_so_is_a_decoder_whose_cache_is_on_the_device(cann, emulator, options):
    network = generate("decoder", "float16")

    def use():
        session = cann.open(network.model, options=options, allow_cpu=True)
        text = Text(cann, network, capacity=16, session=session)
        text.skip(0)
        text.step(3)
        text.steps(4)

    refuse_each_operator(emulator, use)


@pytest.mark.parametrize("shape", ["[2, 3]", "[n, m]", ""], ids=["known", "varying", "no rank"])
def test_the_report_gives_canns_own_message(cann, emulator, tmp_path, capfd, shape):
    model = parse(f"(float{shape or '[]'} x) => (y) {{ a = Neg(x) b = Tanh(a) y = Tanh(b) }}")
    with emulator.settings(refuse="aclnnTanh"):
        checked, report = open_with_report(cann, model, tmp_path)
        checked.run(x=floats(2, 3))
    assert [refusal["op_type"] for refusal in report["refusals"]] == ["Tanh", "Tanh"]
    assert len(report["partitions"]) == 1
    refusal = report["refusals"][0]
    assert refusal["code"] == "library"
    for part in ("aclnnTanhGetWorkspaceSize", "161002", "it is set to be refused"):
        assert part in refusal["reason"]
    assert capfd.readouterr().err.count("This CANN refuses a call") == 1


@pytest.mark.parametrize(
    ("operator", "node"),
    [
        ("RmsNorm", "RMSNormalization(x, w)"),
        ("GeluV2", "Gelu(x)"),
        ("Mish", "Mish(x)"),
    ],
)
def test_a_refused_kind_that_has_parts_stays_on_the_device(cann, emulator, operator, node):
    model = parse(f"(float[n, 2] x) => (y) <float[2] w = {{0.5, 2.0}}> {{ y = {node} }}", opset=23)
    with emulator.settings(refuse=f"aclnn{operator}"), counting(emulator) as counts:
        Checked(cann, model).run(x=floats(3, 2))
    assert len(kernels(counts)) > 1
    assert operator not in kernels(counts)


def test_asking_launches_nothing_and_leaves_nothing(cann, emulator):
    with counting(emulator) as counts:
        session = cann.open(generate("bert").model)
    assert asked_about(counts)
    assert counts["launches"] == counts["live.executors"] == counts["live.tensors"] == 0
    del session


def test_equal_layers_are_asked_about_once(cann, emulator):
    def questions(layers):
        body = " ".join(f"v{i + 1} = Tanh(v{i})" for i in range(layers))
        with counting(emulator) as counts:
            cann.open(parse(f"(float[n, 8] v0) => (v{layers}) {{ {body} }}"))
        return counts["calls.aclnnTanhGetWorkspaceSize"]

    assert questions(30) == questions(3) > 0


@pytest.mark.parametrize(("kernels", "code"), [("missing", 561112), ("other_chip", 561003)])
def test_a_cann_without_kernels_does_not_send_the_model_to_the_cpu(cann, emulator, kernels, code):
    with emulator.settings(kernels=kernels):
        session = cann.open(dense_layer())
        assert str(code) in error_of(session.run, {"x": np.ones((2, 16), np.float32)})
