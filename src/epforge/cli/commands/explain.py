"""Show which nodes of a model run on a provider, and why the others do not."""

import argparse
import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

from epforge import __version__
from epforge.base import outputs
from epforge.base.errors import CheckError, UsageError
from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.build import built
from epforge.cli import arguments, host_flags, model_flags
from epforge.cli.inputs import files_read
from epforge.explain.markdown import render_markdown
from epforge.explain.text import print_explanation
from epforge.explain.words import is_counted
from epforge.models.user.subject import Subject
from epforge.runtime.machine import Machine
from epforge.runtime.worker import Worker

SCHEMA = 1


def main(argv: Sequence[str]) -> int:
    parser = _make_parser()
    arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)
    if options.json and options.markdown:
        parser.error("--json and --markdown both take standard output, so give only one")
    subject = model_flags.chosen_subject(options, _chosen_model(options))
    progress = Progress(verbose=options.verbose)
    # What a provider's sdk.py prints is not the result.
    with redirect_stdout(sys.stderr), host_flags.chosen_machine(options, progress) as machine:
        _check_outputs(options, subject.path)
        results = _explain(options, subject, machine, progress)
    failures = [
        f"{name} takes {shortfall}, and --min-coverage asks for {options.min_coverage:g}%."
        for name, result in results.items()
        if (shortfall := _shortfall(result, options.min_coverage))
    ]
    if options.markdown:
        print(
            "\n\n".join(render_markdown(name, subject.path.name, r) for name, r in results.items())
        )
    elif options.json:
        document = {
            "schema": SCHEMA,
            "epforge": __version__,
            "status": "failed" if failures else "passed",
            "model": str(subject.path),
            "providers": results,
        }
        print(json.dumps(document, indent=2))
    else:
        for index, (name, result) in enumerate(results.items()):
            print(end="\n" * bool(index))
            print_explanation(name, result)
    sys.stdout.flush()
    for failure in failures:
        print(f"epforge: error: {failure}", file=sys.stderr)
    return CheckError.exit_status if failures else 0


def _make_parser() -> arguments.Parser:
    parser = arguments.Parser("explain", __doc__)
    parser.add_argument("model", nargs="?", type=parse_path, metavar="MODEL", help="an ONNX file")
    model_flags.add_model_flags(parser)
    parser.add_argument(
        "--min-coverage",
        type=_percentage,
        default=0,
        metavar="PERCENT",
        help="fail unless this share of the nodes, and of the estimated work, is offloaded",
    )
    parser.add_argument(
        "--dump",
        type=parse_path,
        metavar="DIR",
        help="write each partition as a model, and the whole with a function for each",
    )
    parser.add_argument(
        "--html", type=parse_path, metavar="FILE", help="write a page that draws the graph"
    )
    parser.add_argument("--markdown", action="store_true", help="print the result as Markdown")
    arguments.add_json_flag(parser)
    arguments.add_verbose_flag(parser)
    arguments.add_tree_flags(parser)
    arguments.add_source_flags(parser)
    host_flags.add_host_flags(parser)
    return parser


def _percentage(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?%?", text) or float(text.rstrip("%")) > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 100")
    return float(text.rstrip("%"))


def _chosen_model(options: argparse.Namespace) -> Path:
    # --providers takes all the words that follow it.
    if options.model is None and len(options.providers or ()) > 1:
        options.model = parse_path(options.providers.pop())
    if options.model is None:
        raise UsageError("No model was given.", "Run `epforge explain MODEL`.")
    return Path(options.model)


def _check_outputs(options: argparse.Namespace, model: Path) -> None:
    outputs.check_file(options.html, "--html", files_read(options, [model]))
    outputs.check_folder(options.dump, "--dump")
    if options.dump:
        outputs.check_not_inputs(_dump(options).earlier(), "--dump", files_read(options, [model]))


def _dump(options: argparse.Namespace) -> outputs.Results:
    return outputs.Results(options.dump, "dump")


def _explain(
    options: argparse.Namespace, subject: Subject, machine: Machine, progress: Progress
) -> dict[str, dict[str, Any]]:
    tree = arguments.chosen_tree(options)
    report = built.examine_built(
        tree, options.providers, options.provider_options, progress, machine=machine
    )
    outcomes = built.runnable(report, options.providers, progress)
    names = [outcome.component.name for outcome in outcomes]
    if len(names) > 1 and (options.dump or options.html):
        raise UsageError(
            "--dump and --html are for one provider.",
            f"Choose one of {', '.join(names)} with --providers.",
        )
    machine.send(host_flags.model_files(options, subject.path))
    results = {}
    for name, outcome in zip(names, outcomes, strict=True):
        with ExitStack() as stack:
            draft = options.dump and stack.enter_context(_dump(options).publishing())
            task = (subject, outcome.runtime.kind, draft, bool(options.html))
            try:
                worker = Worker(built.loadable(outcome, report), progress)
                results[name], page = worker.call(
                    "epforge.explain.task:explain", *task, fills=draft
                )
            except CheckError as error:
                raise CheckError(f"Asking {name} failed: {error.message}", error.hint) from None
            if options.html:
                outputs.write_file(options.html, page)
    return results


def _shortfall(result: Mapping[str, Any], least: float) -> str:
    """The shares that are below `least` per cent, or may be, in words."""
    shares = []
    for key, noun in (("nodes", "the nodes"), ("work", "the estimated work")):
        share = result["coverage"][key]
        exact = 100 * share["offloaded"] / share["total"] if share["total"] else share["percent"]
        if key == "work" and not is_counted(result):
            # Uncounted work on the provider could only raise the share.
            if exact < least or (least and result["uncounted"]["on_cpu"]):
                shares.append("an unknown share of the work")
        elif exact < least:
            shares.append(f"{share['percent']:g}% of {noun}")
    return " and ".join(shares)
