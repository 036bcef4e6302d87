# mypy: disable-error-code="import-not-found"
"""The provider against PyTorch, eager and as a CUDA graph. Every side goes from host to host."""

import importlib.util
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx

from epforge.base.arrays import Array, Feeds
from epforge.base.child import Child, announce
from epforge.base.errors import CheckError, EpforgeError
from epforge.bench.catalog import MODELS
from epforge.bench.child import take_turns
from epforge.bench.inference import Method
from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import load_plugin, open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

Run = Callable[[], list[Array]]

# TF32 has float16's ten bits.
_TOLERANCES = {"fp32": NETWORK_TOLERANCE["fp32"], "tf32": NETWORK_TOLERANCE["fp16"]}
_WARM_UP_RUNS = 3


def compare_with_pytorch(
    provider: BuiltProvider, name: str, file: Path, tf32_option: str, method: Method
) -> dict[str, Any]:
    if not tf32_option:
        return {"status": "skipped", "message": "it does not run on this provider's devices"}
    if importlib.util.find_spec("torch") is None:
        return {"status": "skipped", "message": "it is not installed"}
    try:
        # PyTorch must load its own cuDNN before the provider loads one.
        return dict(Child().call(_compare, provider, name, file, tf32_option, method).result())
    except (EpforgeError, OSError) as error:
        return {"status": "failed", "message": str(error)}


def _compare(
    provider: BuiltProvider, name: str, file: Path, tf32_option: str, method: Method
) -> dict[str, Any]:
    import torch

    if not torch.cuda.is_available():
        return {"status": "skipped", "message": f"{torch.__version__} sees no GPU"}
    with torch.inference_mode():
        latency = {
            each: _race(provider, name, file, tf32_option, each, method) for each in _TOLERANCES
        }
    return {"status": "passed", "version": str(torch.__version__), "latency": latency}


def _race(
    provider: BuiltProvider, name: str, file: Path, tf32_option: str, precision: str, method: Method
) -> dict[str, Any]:
    import torch

    from epforge.bench import torch_models

    tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = True
    feeds = MODELS[name].feeds(0)
    forward = getattr(torch_models, name)(onnx.load(file).graph, "cuda")
    theirs = {"eager": eager(forward, feeds, "cuda"), "graph": _graphed(forward, feeds)}
    plugin = load_plugin(provider.library, provider.provider_name)
    session = plugin.open(file, options={tf32_option: str(int(tf32))})
    announce(f"timing {precision}")
    runs = {"provider": lambda: session.run(feeds), **theirs}

    expected = open_on_cpu(file).run(feeds)
    for side, run in runs.items():
        if not (error := network_error(run(), expected)) <= _TOLERANCES[precision]:
            raise CheckError(f"the {side} run in {precision} is off the CPU's by {error:.2g}")
    latencies = take_turns(list(runs.values()), method.seconds)
    return dict(zip(runs, map(asdict, latencies), strict=True))


def eager(forward: Callable[..., Any], feeds: Feeds, device: str) -> Run:
    import torch

    def run() -> list[Array]:
        inputs = {name: torch.from_numpy(array).to(device) for name, array in feeds.items()}
        return [forward(inputs).cpu().numpy()]

    return run


def _graphed(forward: Callable[..., Any], feeds: Feeds) -> Run:
    import torch

    inputs = {name: torch.from_numpy(array).cuda() for name, array in feeds.items()}
    # PyTorch asks for the warm-up to be on a stream of its own.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP_RUNS):
            forward(inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = forward(inputs)

    def run() -> list[Array]:
        for name, array in feeds.items():
            inputs[name].copy_(torch.from_numpy(array))
        graph.replay()
        return [output.cpu().numpy()]

    return run
