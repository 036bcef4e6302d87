"""The provider against the one of ORT's own that it stands in for, plain and with graph capture."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime  # noqa: TID251

from epforge.base.arrays import Array, Feeds
from epforge.base.child import Child, announce
from epforge.base.errors import CheckError, HostError
from epforge.base.text import short
from epforge.bench.contest import Contest, Run, Terms, tf32_options
from epforge.build.built_in import BuiltIn
from epforge.runtime.built import BuiltProvider
from epforge.sdk import Certification
from epforge.smoke.plugin import PlacementError, Session, load_plugin

_OPENING = "opening the peer"


@dataclass(frozen=True)
class _Setup:
    built_in: BuiltIn
    precision: str
    #: For both sides.
    options: Mapping[str, str]
    #: Empty for a plain run.
    capture_option: str


def compare_with_built_in(
    built: BuiltProvider, built_in: BuiltIn, certification: Certification, terms: Terms
) -> dict[str, dict[str, Any]]:
    """A result for each precision and each way to run the peer, by its title."""
    title = f"ORT's {built_in.name}"
    if built_in.name not in onnxruntime.get_available_providers():
        message = "this build of ONNX Runtime lacks it. Install one that has it"
        return {title: {"status": "skipped", "message": message}}
    ways = {"plain": ""}
    if certification.capture_option and built_in.memory:
        ways["captured"] = certification.capture_option
    results = {}
    for precision in terms.precisions(certification.tf32_option):
        options = tf32_options(certification.tf32_option, precision)
        for way, capture_option in ways.items():
            setup = _Setup(built_in, precision, options, capture_option)
            results[f"{title}, {way}, {precision}"] = _compare(built, setup, terms)
    return results


def _compare(built: BuiltProvider, setup: _Setup, terms: Terms) -> dict[str, Any]:
    """Each has its own process, because a failed capture can leave the device unusable there."""
    # The SDK's environment is left out, so that both sides share the libraries that the peer loads.
    child = Child(timeout=terms.timeout + terms.seconds, shuts_down=False)
    reply = child.call(_race, built, setup, terms.contest)
    if reply.error is None:
        return {"status": "passed", "peer_nodes": reply.answers[0], "latency": reply.answers[1]}
    message = getattr(reply.error, "message", str(reply.error))
    if reply.answers:
        status = "skipped" if isinstance(reply.error, HostError) else "failed"
        return {"status": status, "message": message}
    if isinstance(reply.error, HostError):  # ORT only logs why a provider did not load.
        message += "".join(f" {short(line)}" for line in reply.printed_since(_OPENING)[-2:])
    # Our library was not loaded yet, so the fault is not ours.
    return {"status": "skipped", "message": message}


def _race(built: BuiltProvider, setup: _Setup, contest: Contest) -> Iterator[object]:
    """Yields the number of the peer's nodes once it has proved right, and then the latencies."""
    announce(_OPENING)
    theirs = _open(setup, contest)
    peer = _bound(theirs, setup.built_in.memory, contest) if setup.capture_option else theirs.run
    announce("running the peer")
    contest.check("peer", peer, setup.precision)
    yield len(theirs.placement.provider_nodes)

    plugin = load_plugin(built.library, built.provider_name)
    announce("running the provider")
    ours = plugin.open(contest.model, options=setup.options, allow_cpu=True, timed_threads=1)
    contest.check("provider", ours.run, setup.precision)
    announce("timing both sides")
    yield contest.time({"provider": ours.run, "peer": peer})


def _open(setup: _Setup, contest: Contest) -> Session:
    name = setup.built_in.name
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # With fixed sizes ORT folds the arithmetic on shapes, which it would leave to the CPU.
    for dimension, size in _free_sizes(contest).items():
        settings.add_free_dimension_override_by_name(dimension, size)
    options = {**setup.options, **({setup.capture_option: "1"} if setup.capture_option else {})}
    onnxruntime.preload_dlls()  # Its loader does not look in the vendor's wheels by itself.
    ort = onnxruntime.InferenceSession(
        contest.model, settings, providers=[(name, options)], enable_fallback=0
    )
    # Even without fallback, ORT goes on with its CPU provider if the other does not load.
    if name not in ort.get_providers():
        raise HostError("it did not load. Check that the libraries it needs are installed.")
    session = Session(ort, name)
    if session.placement.cpu_nodes or not session.placement.partitions:
        raise CheckError(PlacementError(session.placement).message)
    return session


def _free_sizes(contest: Contest) -> dict[str, int]:
    feeds = contest.samples[0][0]
    return {
        dimension.dim_param: size
        for value in onnx.load(contest.model, load_external_data=False).graph.input
        if value.name in feeds
        for dimension, size in zip(
            value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=False
        )
        if dimension.dim_param
    }


def _bound(session: Session, memory: str, contest: Contest) -> Run:
    """A captured graph reads and writes fixed addresses, so each run copies to and from those."""

    def buffer(like: Array) -> Any:
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros_like(like), memory, 0)

    first_feeds, expected = contest.samples[0]
    inputs = {name: buffer(array) for name, array in first_feeds.items()}
    outputs = list(map(buffer, expected))
    binding = session.ort.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for output, value in zip(session.ort.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(output.name, value)

    def run(feeds: Feeds) -> list[Array]:
        for name, array in feeds.items():
            inputs[name].update_inplace(array)
        session.ort.run_with_iobinding(binding)
        return [value.numpy() for value in outputs]

    return run
