# mypy: disable-error-code="import-not-found"
"""The provider against PyTorch, eager and as a CUDA graph. Every side goes from host to host."""

import importlib.util
from collections.abc import Callable
from typing import Any

import onnx

from epforge.base.arrays import Array, Feeds
from epforge.base.child import Child, announce
from epforge.base.errors import EpforgeError
from epforge.bench.contest import Contest, Run, Terms, tf32_options
from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import load_plugin

OTHER_DEVICES = "it does not run on this provider's devices"

_WARM_UP_RUNS = 3


def compare_with_pytorch(
    provider: BuiltProvider, network: str, tf32_option: str, terms: Terms
) -> dict[str, Any]:
    """`network` names a function of `torch_models`."""
    if not tf32_option:
        return {"status": "skipped", "message": OTHER_DEVICES}
    if importlib.util.find_spec("torch") is None:
        return {"status": "skipped", "message": "it is not installed"}
    task = provider, network, tf32_option, terms.precisions(tf32_option), terms.contest
    try:
        # PyTorch must load its own cuDNN before the provider loads one.
        return dict(Child().call(_compare, *task).result())
    except (EpforgeError, OSError) as error:
        return {"status": "failed", "message": str(error)}


def _compare(
    provider: BuiltProvider, network: str, tf32_option: str, precisions: list[str], contest: Contest
) -> dict[str, Any]:
    import torch

    if not torch.cuda.is_available():
        return {"status": "skipped", "message": f"{torch.__version__} sees no GPU"}
    with torch.inference_mode():
        latency = {
            each: _race(provider, network, tf32_option, each, contest) for each in precisions
        }
    return {"status": "passed", "version": str(torch.__version__), "latency": latency}


def _race(
    provider: BuiltProvider, network: str, tf32_option: str, precision: str, contest: Contest
) -> dict[str, Any]:
    import torch

    from epforge.bench import torch_models

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    # The provider sums float16 in float32.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    forward = getattr(torch_models, network)(onnx.load(contest.model).graph, "cuda")
    theirs = {"eager": eager(forward, "cuda"), "graph": _graphed(forward, contest.samples[0][0])}
    plugin = load_plugin(provider.library, provider.provider_name)
    session = plugin.open(contest.model, options=tf32_options(tf32_option, precision))
    announce(f"timing {precision}")
    sides: dict[str, Run] = {"provider": session.run, **theirs}
    for side, run in sides.items():
        contest.check(f"{side} run", run, precision)
    return contest.time(sides)


def eager(forward: Callable[..., Any], device: str) -> Run:
    import torch

    def run(feeds: Feeds) -> list[Array]:
        inputs = {name: torch.from_numpy(array).to(device) for name, array in feeds.items()}
        return [forward(inputs).cpu().numpy()]

    return run


def _graphed(forward: Callable[..., Any], first_feeds: Feeds) -> Run:
    import torch

    inputs = {name: torch.from_numpy(array).cuda() for name, array in first_feeds.items()}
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

    def run(feeds: Feeds) -> list[Array]:
        for name, array in feeds.items():
            inputs[name].copy_(torch.from_numpy(array))
        graph.replay()
        return [output.cpu().numpy()]

    return run
