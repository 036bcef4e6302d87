"""The smoke test proper: each model on the provider, against ORT's CPU provider."""

import json
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from epforge.base.text import short
from epforge.models import generate
from epforge.smoke.plugin import (
    ORT_VERSION,
    Model,
    NoDeviceError,
    Placement,
    PlacementError,
    Plugin,
    Session,
    is_custom,
    load_plugin,
    load_wheel,
    open_on_cpu,
)
from epforge.verify.compare import NETWORK_TOLERANCE, network_error
from epforge.verify.job import Job, run_models
from epforge.verify.result import ModelResult, SmokeResult


def run_job(job: Job) -> Iterator[SmokeResult]:
    """Yield the result after every step, so that a crash loses none of the earlier ones."""
    result = SmokeResult("failed", "none", ort_version=ORT_VERSION)
    yield result
    try:
        if job.module:
            plugin = load_wheel(job.module, Path(job.library), job.provider_name)
        else:
            plugin = load_plugin(Path(job.library), job.provider_name)
    except NoDeviceError as error:
        if job.runs_on != "none":
            yield replace(result, message=error.message)
            return
    except Exception as error:
        traceback.print_exc()
        yield replace(result, message=f"the library did not load: {error}")
        return
    if job.runs_on == "none":
        yield replace(result, status="compiled only")
        return

    result = replace(
        result, ran_on=job.runs_on, device=plugin.chip, speed_hint=plugin.speed_hint({})
    )
    yield from run_models(
        result, job.models, lambda name: _run_model(plugin, name, Path(job.folder, f"{name}.json"))
    )


def _run_model(plugin: Plugin, name: str, report_file: Path) -> ModelResult | None:
    """None if the build has left out all of the model's operators."""
    network = generate(name)
    reference = open_on_cpu(network.model)
    tolerance = NETWORK_TOLERANCE[plugin.precision]
    result = ModelResult(name, False, 0, 0, None, tolerance)
    try:
        session = _open(plugin, network.model, report_file)
        if not session.placement.partitions:
            return None
        nodes = len(session.placement.provider_nodes), len(session.placement.cpu_nodes)
        result = replace(result, provider_nodes=nodes[0], cpu_nodes=nodes[1])
        # The second run shows a provider that keeps its first inputs, outputs or shapes.
        runs = [network.feeds(batch=1, seed=1), network.feeds(batch=2, seed=2)]
        error = max(network_error(session.run(feeds), reference.run(feeds)) for feeds in runs)
    except PlacementError as failure:
        return replace(
            result,
            provider_nodes=len(failure.placement.provider_nodes),
            cpu_nodes=len(failure.placement.cpu_nodes),
            message=short(failure.message + first_refusal(report_file, failure.placement)),
        )
    except Exception as failure:  # ORT's exceptions have no base class of their own.
        traceback.print_exc()
        return replace(result, message=short(str(failure)))
    return result.judged(error)


def _open(plugin: Plugin, model: Model, report_file: Path) -> Session:
    """Only a reduced build may leave nodes to the CPU."""
    try:
        return plugin.open(model, options={"report_file": str(report_file)})
    except PlacementError:
        if not any(each.get("code") == "left_out" for each in _refusals(report_file)):
            raise
    return plugin.open(model, allow_cpu=True)


def _refusals(report_file: Path) -> list[dict[str, str]]:
    if not report_file.exists():
        return []
    return list(json.loads(report_file.read_text(encoding="utf-8", errors="replace"))["refusals"])


def first_refusal(report_file: Path, placement: Placement) -> str:
    """The report also has the functions that ORT replaced by their parts."""
    fallen = [
        each
        for each in _refusals(report_file)
        if each["op_type"] in placement.cpu_nodes and not is_custom(each["domain"])
    ]
    return "".join(f"; {each['op_type']}: {each['reason']}" for each in fallen[:1])
