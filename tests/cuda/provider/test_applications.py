"""An application that was written for ORT's built-in CUDA provider."""

import os
import subprocess
import sys

import onnx
import pytest
from cuda.support import LIBRARY_PATH
from support.models import parse

from epforge.build.providers import discover
from epforge.release.python_package import write_module

pytestmark = pytest.mark.native

APPLICATION = """
import numpy as np, onnxruntime as ort
CUDA = "CUDAExecutionProvider"
assert ort.get_device() == "GPU" and ort.get_available_providers()[0] == CUDA

# What `get_provider_options()` gives for the built-in provider, which applications pass back.
options = {
    "device_id": "0", "has_user_compute_stream": "0", "user_compute_stream": "0",
    "gpu_mem_limit": "18446744073709551615", "gpu_external_alloc": "0", "gpu_external_free": "0",
    "gpu_external_empty_cache": "0", "arena_extend_strategy": "kNextPowerOfTwo",
    "cudnn_conv_algo_search": "EXHAUSTIVE", "do_copy_in_default_stream": "1",
    "cudnn_conv_use_max_workspace": "1", "enable_cuda_graph": "0", "cudnn_conv1d_pad_to_nc1d": "0",
    "tunable_op_enable": "0", "tunable_op_tuning_enable": "0", "use_tf32": "1", "sdpa_kernel": "0",
    "tunable_op_max_tuning_duration_ms": "0", "enable_skip_layer_norm_strict_mode": "0",
    "prefer_nhwc": "0", "use_ep_level_unified_stream": "0", "fuse_conv_bias": "0",
}
settings = ort.SessionOptions()
settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
providers = ["TensorrtExecutionProvider", (CUDA, options), "CPUExecutionProvider"]
session = ort.InferenceSession("relu.onnx", settings, providers)
[part] = session.get_provider_graph_assignment_info()
assert (part.ep_name, session.get_providers()[0]) == ("EpforgeCudaExecutionProvider", CUDA)

x = ort.OrtValue.ortvalue_from_numpy(np.float32([1, 1]), "cuda", 0)
x.update_inplace(np.float32([-1, 2]))
binding = session.io_binding()
binding.bind_input("x", x.device_name(), 0, np.float32, x.shape(), x.data_ptr())
binding.bind_output("y", "cuda")
session.run_with_iobinding(binding)
[y] = binding.get_outputs()
print(y.device_name(), y.numpy().tolist())

for wrong in ({"user_compute_stream": 1234}, {"cuda_mem_limit": "much"}):
    try:
        ort.InferenceSession("relu.onnx", providers=[(CUDA, wrong)])
    except Exception as error:
        print(str(error).strip())
"""


def test_it_runs_unedited(built, loaded, tmp_path):
    write_module(discover()["cuda"], tmp_path / "epforge_cuda", built.library)
    onnx.save(parse("(float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "relu.onnx")
    (tmp_path / "app.py").write_text(APPLICATION)
    _, double = loaded
    variables = {LIBRARY_PATH: str(double.folder)} if double else built.runtime.environment
    command = [sys.executable, "-m", "epforge_cuda", "app.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "epforge_cuda: relu.onnx: 1 of 1 node on " in done.stderr
    result, stream, limit = done.stdout.splitlines()
    assert result == "cuda [0.0, 2.0]"
    assert "cannot honour the option user_compute_stream" in stream
    assert "gpu_mem_limit is 'much'" in limit
