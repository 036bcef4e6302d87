"""The libraries of a finished build, for commands that use them and change nothing in the tree."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from epforge.base.child import Child
from epforge.base.errors import HostError, UsageError
from epforge.base.progress import Progress
from epforge.base.targets import is_foreign
from epforge.base.text import split_list, suggest
from epforge.build import hosts, proof
from epforge.build.plan import Component
from epforge.build.providers import load_sdk
from epforge.build.record import Record, no_build, read_record
from epforge.build.report import Outcome, Report, describe_sdk
from epforge.build.tree import BuildTree
from epforge.fetch.sources import Sources
from epforge.runtime.built import BuiltProvider
from epforge.runtime.interpreters import newest_ort, prepare_interpreter
from epforge.runtime.machine import HERE, Machine

Overrides = Mapping[str, Mapping[str, Any]]


def read_chosen(
    tree: BuildTree,
    providers: Sequence[str] | None,
    overrides: Overrides,
    progress: Progress,
    *,
    require_device: bool,
    machine: Machine,
) -> Record:
    """`overrides` has, by provider, flags that replace the build's. The tree must be claimed."""
    record = read_record(tree)
    if machine.destination and (record.target != machine.platform or record.sanitize):
        raise UsageError(
            f"The libraries in {tree.root} were not built for {machine.destination}.",
            "Run `epforge build` with the same --host.",
        )
    components = []
    for part in _choose(record, providers, tree):
        given = {**part.options, **overrides.get(part.name, {})}
        options = hosts.options_for(part.provider, given, machine, progress)
        components.append(replace(part, options=options))
    for component in components:
        _check_same_sdk(component, require_device)
    return replace(record, components=components)


def examine_built(
    tree: BuildTree,
    providers: Sequence[str] | None,
    overrides: Overrides,
    progress: Progress,
    *,
    require_device: bool = False,
    machine: Machine = HERE,
    allow_foreign: bool = False,
) -> Report:
    """The libraries, and where each would run. By default `machine` must be able to load them."""
    if not tree.is_marked():
        raise no_build(tree)
    with tree.claim(progress):
        record = read_chosen(
            tree, providers, overrides, progress, require_device=require_device, machine=machine
        )
        if not (machine.destination or allow_foreign) and is_foreign(record.target):
            raise UsageError(
                f"The libraries in {tree.root} are for {record.target}, which this host is not.",
                "Build them for this host too.",
            )
        outcomes = [
            proof.examine(
                component, tree, record.target, require_device=require_device, machine=machine
            )
            for component in record.components
            if component.provider.manifest.kind == "provider"
        ]
    if not outcomes:
        raise UsageError(f"None of the chosen libraries in {tree.root} is a provider.")
    return Report(record.target, record.config, record.sanitize, outcomes, machine)


def runnable(report: Report, providers: Sequence[str] | None, progress: Progress) -> list[Outcome]:
    """Leave out those that have nothing to run on, which is an error if they were asked for."""
    found = [outcome for outcome in report.outcomes if outcome.runtime.kind != "none"]
    for outcome in report.outcomes:
        if outcome.runtime.kind == "none":
            name = outcome.component.name
            message = f"{name} has nothing to run on: {outcome.runtime.description}"
            if not found or name in split_list(providers or []):
                raise HostError(message, "Run `epforge doctor` to see what is missing.")
            progress.say(f"Left out, because {message}")
    return found


def loadable(outcome: Outcome, report: Report) -> BuiltProvider:
    provider = outcome.component.provider
    names = provider.name, provider.manifest.provider_name
    return BuiltProvider(
        *names,
        provider.directory,
        outcome.library,
        outcome.runtime,
        report.sanitize,
        report.machine,
    )


def for_target(child: Child, report: Report, sources: Sources, progress: Progress) -> Child:
    """`child`, under QEMU or Wine if the report's libraries need that."""
    if not is_foreign(report.target):
        return child
    return prepare_interpreter(report.target, newest_ort(), sources, progress).running(child)


def _choose(record: Record, providers: Sequence[str] | None, tree: BuildTree) -> list[Component]:
    built = {part.name: part for part in record.components}
    names = split_list(providers or ["all"])
    for name in names:
        if name not in (*built, "all"):
            raise UsageError(
                f"The last build in {tree.root} did not include {name!r}.",
                suggest(name, built, "built providers"),
            )
    if not names:
        raise UsageError("--providers names no provider.", suggest("", built, "built providers"))
    return [part for name, part in built.items() if name in names or "all" in names]


def _check_same_sdk(component: Component, require_device: bool) -> None:
    """A library that was compiled against one installation is not run on another's libraries."""
    if component.sdk.home is None:
        return
    options = component.sdk_options(require_device=require_device)
    now = load_sdk(component.provider).find_sdk(options)
    if now != component.sdk:
        raise UsageError(
            f"{component.name} was built with {describe_sdk(component.sdk)}, and the SDK has "
            f"changed since: it is {describe_sdk(now)}.",
            "Run `epforge build` again.",
        )
