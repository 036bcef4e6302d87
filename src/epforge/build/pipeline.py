"""Puts the stages in order, and keeps report.json true at every moment."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from epforge.base.errors import EpforgeError
from epforge.base.progress import Progress
from epforge.base.replacement import write_if_changed, write_json
from epforge.base.targets import is_foreign, is_windows
from epforge.build import hosts, proof
from epforge.build.built import read_chosen
from epforge.build.cmake import compile_providers, configure
from epforge.build.ownership import recording
from epforge.build.plan import Plan, Request, make_plan
from epforge.build.prepare import prepare_sdk
from epforge.build.proof import SmokeSettings
from epforge.build.record import Record, forget_record, no_build, write_record
from epforge.build.report import Report, document, failure_document
from epforge.build.tree import BuildTree
from epforge.fetch.downloads import fetch
from epforge.fetch.prefixes import install
from epforge.runtime.interpreters import find_qemu
from epforge.runtime.libraries import kinds_built
from epforge.sdk import Preparation
from epforge.sdk.ninja import wait_for_orphans


def build(
    request: Request, settings: SmokeSettings, progress: Progress, *, run_smoke: bool
) -> Report:
    machine = settings.machine
    request = hosts.request_for(request, machine, progress)
    plan = make_plan(request, require_device=settings.require_device)
    tree = plan.tree
    if settings.require_device:  # Say so now, and not after a minute of compiling.
        for component in plan.components:
            proof.find_runtime(
                component, tree, request.target, require_device=True, machine=machine
            )
    needs_qemu = is_foreign(request.target) and not is_windows(request.target)
    if run_smoke and not machine.destination and needs_qemu:
        find_qemu(request.target)
    settings_of_sdks = fetch_downloads(plan, request, progress)
    plan = replace(plan, configure_command=[*plan.configure_command, *settings_of_sdks])

    with tree.claim(progress), recording(tree), _reporting(tree):
        progress.start_log(tree.root / "build.log")
        forget_record(tree)
        wait_for_orphans(tree.root, progress)
        if request.reduction:
            write_if_changed(tree.kept, request.reduction.source)
        configure(plan, progress)
        compile_providers(plan, progress)
        record = Record(
            request.target, request.config, request.sanitize, plan.components, request.onnxifi
        )
        write_record(tree, record)
        return _prove(tree, record, settings, progress, run_smoke=run_smoke)


def fetch_downloads(plan: Plan, request: Request, progress: Progress) -> list[str]:
    """Returns the arguments of CMake by which providers find the SDKs that they prepared."""
    sources = request.sources
    for pin in plan.downloads:
        fetch(pin, sources.channel_with([pin]), progress)
    if plan.toolchain.prefix:
        install(plan.toolchain.prefix, sources, progress)
    job = Preparation(request.target, plan.toolchain, sources, request.jobs, progress)
    prepared = [prepare_sdk(part, job) for part in plan.components]
    return [f"-D{name}={value}" for each in prepared for name, value in each.cmake_defines.items()]


def smoke(
    tree: BuildTree,
    providers: Sequence[str] | None,
    overrides: Mapping[str, Mapping[str, Any]],
    settings: SmokeSettings,
    progress: Progress,
) -> Report:
    """Prove what is already built. `overrides` has, by provider, flags that replace the build's."""
    if not tree.is_marked():
        raise no_build(tree)
    with tree.claim(progress):
        chosen = read_chosen(
            tree,
            providers,
            overrides,
            progress,
            require_device=settings.require_device,
            machine=settings.machine,
        )
        with _reporting(tree):
            progress.start_log(tree.root / "smoke.log")
            return _prove(tree, chosen, settings, progress, run_smoke=True)


@contextmanager
def _reporting(tree: BuildTree) -> Iterator[None]:
    """The last report goes before anything changes, because a kill leaves no time to correct it."""
    tree.report.unlink(missing_ok=True)
    try:
        yield
    except EpforgeError as error:
        write_json(tree.report, failure_document(error))
        raise


def _prove(
    tree: BuildTree, record: Record, settings: SmokeSettings, progress: Progress, *, run_smoke: bool
) -> Report:
    required, machine = settings.require_device, settings.machine
    outcomes = [
        proof.examine(
            part, tree, record.target, require_device=required, kind=kind, machine=machine
        )
        for part in record.components
        for kind in kinds_built(part.provider.manifest.kind, onnxifi=record.onnxifi)
    ]
    if run_smoke:
        outcomes = [proof.smoke(outcome, tree, record, settings, progress) for outcome in outcomes]
    report = Report(record.target, record.config, record.sanitize, outcomes, machine)
    write_json(tree.report, document(report))
    return report
