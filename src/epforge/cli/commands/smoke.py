"""Run inference on the providers that are already built, with their own models or with yours."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial

from epforge.base import outputs
from epforge.base.errors import EpforgeError, UsageError
from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.build import built, pipeline
from epforge.build.proof import SmokeSettings
from epforge.build.report import Report
from epforge.build.summary import conclude
from epforge.cli import arguments, host_flags, model_flags
from epforge.cli.inputs import files_read
from epforge.models.user.subject import check_model_file
from epforge.runtime.machine import Machine
from epforge.runtime.worker import Worker
from epforge.verify.junit import render_junit
from epforge.verify.result import SmokeResult
from epforge.verify.trial import Trial, run_trial


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("smoke", __doc__)
    arguments.add_tree_flags(parser)
    arguments.add_source_flags(parser)
    arguments.add_smoke_flags(parser)
    arguments.add_json_flag(parser)
    parser.add_argument("--junit", type=parse_path, metavar="FILE", help="also write JUnit XML")
    host_flags.add_host_flags(parser)
    actions = _add_model_flags(parser)
    arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)
    trial = _chosen_trial(options, actions)
    outputs.check_file(
        options.junit, "--junit", files_read(options, [options.model, options.original])
    )

    progress = Progress(verbose=options.verbose)
    try:
        with redirect_stdout(sys.stderr), host_flags.chosen_machine(options, progress) as machine:
            if options.host:  # Only now is it known which tree is read.
                outputs.check_file(options.junit, "--junit", files_read(options))
            if trial:
                report = _try_model(options, trial, machine, progress)
            else:
                report = _smoke(options, machine, progress)
    except EpforgeError as error:
        # CI would otherwise show the last run's results as this one's.
        if options.junit and not isinstance(error, UsageError):
            failure = SmokeResult("failed", "none", message=error.message)
            outputs.write_file(options.junit, render_junit({"epforge": failure}))
        raise
    if options.junit:
        results = {each.label: each.smoke for each in report.outcomes if each.smoke}
        outputs.write_file(options.junit, render_junit(results))
    return conclude(report, progress.log, as_json=options.json)


def _add_model_flags(parser: arguments.Parser) -> list[argparse.Action]:
    """Returns those that need --model."""
    group = parser.add_argument_group("your own model")
    group.add_argument(
        "--model", type=parse_path, metavar="FILE", help="run this ONNX model instead"
    )
    group.add_argument(
        "--reproducer",
        type=parse_path,
        metavar="DIR",
        help="where a mismatch leaves a small model, in a folder for each provider "
        "(default: reproducers in the build tree)",
    )
    group.add_argument(
        "--original",
        type=parse_path,
        metavar="FILE",
        help="the float model that a quantised --model was made from, to judge its outputs by",
    )
    group.add_argument(
        "--by-node", action="store_true", help="judge each node too, even if the outputs agree"
    )
    model_flags.add_trial_flags(group)
    return group._group_actions[1:]


def _chosen_trial(options: argparse.Namespace, actions: list[argparse.Action]) -> Trial | None:
    model_flags.check_trial_flags(options, actions)
    outputs.check_folder(options.reproducer, "--reproducer")
    if not options.model:
        return None
    if options.original:
        check_model_file(options.original)
    trial = model_flags.chosen_trial(options, options.model)
    return replace(trial, original=options.original, by_node=options.by_node)


def _smoke(options: argparse.Namespace, machine: Machine, progress: Progress) -> Report:
    sources = arguments.chosen_sources(options)
    settings = SmokeSettings(
        options.require_device, options.smoke_timeout, reuse=False, sources=sources, machine=machine
    )
    tree = arguments.chosen_tree(options)
    return pipeline.smoke(tree, options.providers, options.provider_options, settings, progress)


def _try_model(
    options: argparse.Namespace, trial: Trial, machine: Machine, progress: Progress
) -> Report:
    """This says nothing of the build, so the tree's report.json stays."""
    tree, providers = arguments.chosen_tree(options), options.providers
    report = built.examine_built(
        tree,
        providers,
        options.provider_options,
        progress,
        require_device=options.require_device,
        machine=machine,
    )
    progress.start_log(tree.root / "smoke.log")
    machine.send(host_flags.model_files(options, options.model, options.original))
    outcomes = []
    for outcome in built.runnable(report, providers, progress):
        name = outcome.component.name
        worker = Worker(built.loadable(outcome, report), progress, options.smoke_timeout)
        folder = (options.reproducer or tree.root / "reproducers") / name
        inputs = partial(files_read, options, [options.model, options.original])
        with progress.step(f"Running {trial.subject.path.name} on {name}"):
            result = run_trial(worker, trial, outcome.runtime.kind, folder, inputs)
        outcomes.append(replace(outcome, smoke=result))
    return replace(report, outcomes=outcomes)
