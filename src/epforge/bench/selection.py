"""Turns the flags of `bench` into the models to run and the libraries to run them on."""

import argparse
import os
from pathlib import Path

from epforge.base.errors import HostError, UsageError
from epforge.base.locations import expand_home
from epforge.base.progress import Progress
from epforge.base.text import split_list, suggest
from epforge.bench.catalog import MODELS
from epforge.bench.inference import Workload
from epforge.bench.results import Steps
from epforge.build import hosts, pipeline
from epforge.build.plan import Request, find_component
from epforge.build.proof import SmokeSettings, find_runtime
from epforge.runtime.built import BuiltProvider
from epforge.runtime.machine import Machine

#: For a decoder, unless the flags give others.
PROMPT_TOKENS, CACHED_TOKENS, NEW_TOKENS = 512, (32, 1000), 16


def choose_workloads(
    options: argparse.Namespace, progress: Progress
) -> tuple[list[Workload], dict[str, str]]:
    """With them come the reasons for the default models that this host cannot get."""
    files, names = [], []
    for word in options.model or ():
        if expand_home(word).is_file():
            files.append(expand_home(word))
            continue
        for name in split_list([word]) or [word]:
            if name not in MODELS:
                hint = suggest(name, MODELS, "built-in models")
                raise UsageError(f"{word!r} is neither a file nor a built-in model.", hint)
            names.append(name)
    if options.dim and not files:
        raise UsageError("--dim is for a --model that is a file.", "Leave it out.")
    if options.inputs and (len(files) != 1 or options.dim):
        raise UsageError(
            "--inputs is for one --model that is a file, and sets all of its sizes.",
            "Use --model MODEL.onnx --inputs INPUTS.npz, without --dim.",
        )
    if options.original and not (len(files) == 1 and options.original.is_file()):
        raise UsageError(
            f"--original names {options.original}, which must be the float form of one file.",
            "Use --model QUANTISED.onnx --original FLOAT.onnx.",
        )

    if options.offline:
        os.environ["HF_HUB_OFFLINE"] = "1"
    # Exporters call every file model.onnx.
    are_distinct = len({path.name for path in files}) == len(files)
    titles = {path: path.name if are_distinct else str(path) for path in files}
    workloads = [each for path in files for each in _from_file(path, titles[path], options)]
    counts = options.prompt_tokens, options.cached_tokens, options.new_tokens
    if any(counts) and not any(workload.steps for workload in workloads):
        raise UsageError(
            "--prompt-tokens, --cached-tokens and --new-tokens are for a decoder with a cache.",
            "Give a --model with input_ids, past_key_values and logits, and no --dim or --inputs.",
        )
    skipped = {}
    for name in dict.fromkeys(names) if options.model else MODELS:
        entry = MODELS[name]
        try:
            original = MODELS[entry.original].file(progress) if entry.original else None
            model = entry.file(progress)
        except HostError as error:
            if options.model:
                raise
            skipped[name] = error.message
        else:
            workloads.append(Workload(name, entry.title, model, original, entry.feeds))
    return workloads, skipped


def _from_file(path: Path, title: str, options: argparse.Namespace) -> list[Workload]:
    """A decoder has several, unless the flags say what its one run is."""
    # These import NumPy and ONNX.
    from epforge.bench.decoders import texts_for, weight_bytes
    from epforge.bench.inputs import feeds_for, read_model, stored_feeds
    from epforge.models.decoder_layout import find_layout

    name, original = str(path), options.original
    if options.inputs:
        return [Workload(name, title, path, original, stored_feeds(path, options.inputs))]
    if options.dim or not (layout := find_layout(model := read_model(path))):
        return [Workload(name, title, path, original, feeds_for(path, dict(options.dim)))]

    size, length = weight_bytes(model.graph), options.prompt_tokens or PROMPT_TOKENS
    runs = {f"prompt of {length}": Steps("prompt", 0, length, layout, size)}
    for cached in options.cached_tokens or CACHED_TOKENS:
        new = options.new_tokens or NEW_TOKENS
        runs[f"{cached} cached"] = Steps("decoding", cached, new, layout, size)
    return [
        Workload(name, f"{title}, {words}", path, original, texts_for(steps), steps)
        for words, steps in runs.items()
    ]


def choose_providers(
    options: argparse.Namespace, request: Request, machine: Machine, progress: Progress
) -> list[BuiltProvider]:
    if request.sanitize or request.target != machine.platform:
        raise UsageError(
            "Times under a sanitizer or under QEMU would mean nothing.",
            "Leave out --sanitize and --target.",
        )
    required = options.require_device
    if options.library:
        if len(request.providers) != 1 or not options.library.is_file():
            raise UsageError(
                f"--library names {options.library}, which must be one provider's library.",
                "Check the path, and name that provider with --providers.",
            )
        request = hosts.request_for(request, machine, progress)
        part = find_component(request.providers[0], request.provider_options, required)
        runtime = find_runtime(
            part, request.tree, request.target, require_device=required, machine=machine
        )
        machine.send([options.library])
        found = [(part.provider, options.library, runtime)]
    else:
        settings = SmokeSettings(required, options.smoke_timeout, True, request.sources, machine)
        report = pipeline.build(request, settings, progress, run_smoke=False)
        found = [(each.component.provider, each.library, each.runtime) for each in report.outcomes]

    for provider, _, runtime in found:
        if runtime.kind == "none":
            raise HostError(
                f"{provider.name} has nothing to run on: {runtime.description}",
                "Leave it out of --providers, or see `epforge doctor`.",
            )
    return [
        BuiltProvider(
            each.name,
            each.manifest.provider_name,
            each.directory,
            library,
            runtime,
            machine=machine,
        )
        for each, library, runtime in found
    ]
