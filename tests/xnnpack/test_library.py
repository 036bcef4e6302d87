"""The library as a whole: what it offers, what it hides, and its neighbours."""

import os
import subprocess

import onnxruntime
import pytest
from support.checks import check_network

from epforge.models import generate
from epforge.runtime.built import read_built_providers
from epforge.smoke.plugin import load_plugin, open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error


@pytest.mark.native
def test_it_has_the_operators_of_common_networks(xnnpack):
    info = xnnpack.build_info()
    assert info["sdk"] == {"kind": "source", "version": "20241108.4ea82e5"}
    assert len(info["operators"]) >= 45
    common = "Conv ConvTranspose Gemm MatMul MaxPool AveragePool Resize Softmax QuantizeLinear"
    assert set(common.split()) <= set(info["operators"])


def test_it_neither_shows_nor_seeks_another_xnnpack(built):
    """PyTorch and TensorFlow bring their own, with other numbers for the same names."""
    listing = subprocess.check_output(
        ["readelf", "-W", "--dyn-syms", "-d", built.library], text=True
    )
    assert "CreateEpFactories" in listing
    for prefix in ("xnn_", "XNNPACK", "pthreadpool", "cpuinfo"):
        assert prefix not in listing


@pytest.mark.native
def test_it_shares_a_process_and_a_session_with_cann(build_dir, xnnpack):
    other = read_built_providers(build_dir).get("cann")
    if other is None or other.runtime.kind == "none":
        pytest.skip("needs cann, and something to run it on")
    os.environ.update(other.runtime.environment)
    cann = load_plugin(other.library, other.provider_name)
    network = generate("resnet")
    sessions = [(plugin, plugin.open(network.model)) for plugin in (cann, xnnpack)]
    for seed, (plugin, session) in enumerate(sessions * 2):
        check_network(plugin, session, network, network.feeds(seed=seed))

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings.add_provider_for_devices([cann.devices[0]], {"exclude_ops": "MaxPool,Gemm"})
    settings.add_provider_for_devices([xnnpack.devices[0]], {})
    both = onnxruntime.InferenceSession(
        network.model.SerializeToString(), settings, enable_fallback=0
    )
    used = {part.ep_name for part in both.get_provider_graph_assignment_info()}
    assert used == {cann.provider_name, xnnpack.provider_name}
    feeds = dict(network.feeds(batch=2))
    error = network_error(both.run(None, feeds), open_on_cpu(network.model).run(feeds))
    assert error <= NETWORK_TOLERANCE[cann.precision]
