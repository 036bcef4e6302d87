"""The smoke test of an ONNXIFI backend: its provider's models, as a host would run them."""

import ctypes
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from epforge.base.arrays import Array
from epforge.base.child import announce
from epforge.base.errors import CheckError
from epforge.models import generate
from epforge.runtime.libraries import LOADING, build_info, file_name
from epforge.smoke.plugin import ORT_VERSION, NoDeviceError, load_plugin, open_on_cpu, unload_plugin
from epforge.verify.compare import NETWORK_TOLERANCE, network_error
from epforge.verify.job import Job, run_models
from epforge.verify.onnxifi.host import Library
from epforge.verify.result import ModelResult, SmokeResult


def run_job(job: Job) -> Iterator[SmokeResult]:
    result = SmokeResult("failed", "none", ort_version=ORT_VERSION)
    yield result
    announce(LOADING)
    tolerance = NETWORK_TOLERANCE[_precision(job)]
    library = Library(Path(job.library))
    ids = library.backend_ids()
    if job.runs_on == "none":
        yield replace(result, status="compiled only")
    elif not ids:
        yield replace(result, message="it offers no backend")
    else:
        result = replace(result, ran_on=job.runs_on, device=library.text(ids[0], "device"))
        reduced = build_info(_plugin_of(job)).get("reduced", False)
        yield from run_models(
            result, job.models, lambda name: _run_model(library, ids[0], name, tolerance, reduced)
        )


def _plugin_of(job: Job) -> Path:
    return Path(job.library).with_name(file_name(Path(job.directory).name, "provider"))


def _precision(job: Job) -> str:
    """ONNXIFI has no key for it, so the plugin is asked, in Python's own copy of ORT.

    A plugin serves one ORT at a time, and so is unregistered again.
    """
    path = _plugin_of(job)
    try:
        return load_plugin(path, job.provider_name).precision
    except NoDeviceError:
        return "fp32"
    finally:
        unload_plugin(path, job.provider_name)


def without_weights(model: onnx.ModelProto) -> tuple[bytes, dict[str, Array]]:
    """As a host passes it: each weight is an input, and its values go in a descriptor."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.initializer[:]
    weights = {}
    for weight in model.graph.initializer:
        weights[weight.name] = numpy_helper.to_array(weight)
        bare.graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    return bare.SerializeToString(), weights


def _run_model(
    library: Library, backend_id: ctypes.c_void_p, name: str, tolerance: float, reduced: bool
) -> ModelResult | None:
    """None if a reduced build does not take the model."""
    network = generate(name)
    reference = open_on_cpu(network.model)
    names = [output.name for output in network.model.graph.output]
    model, weights = without_weights(network.model)
    result = ModelResult(name, False, 0, 0, None, tolerance)
    errors = []
    try:
        library.call("onnxGetBackendCompatibility", backend_id, ctypes.c_size_t(len(model)), model)
    except CheckError as failure:
        return None if reduced else replace(result, message=failure.message)
    try:
        with library.graph(backend_id, model, weights) as graph:
            for batch, run in enumerate([graph.run, graph.run_at_once], start=1):
                feeds = network.feeds(batch=batch, seed=batch)
                expected = reference.run(feeds)
                outputs = [np.full_like(each, np.nan) for each in expected]
                run(feeds, dict(zip(names, outputs, strict=True)))
                errors.append(network_error(outputs, expected))
    except CheckError as failure:
        return replace(result, message=failure.message)
    # A backend takes a graph whole or not at all.
    return replace(result, provider_nodes=len(reference.placement.cpu_nodes)).judged(max(errors))
