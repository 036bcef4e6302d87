"""Collect, merge and document the operators that a reduced build keeps."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from epforge.base import outputs
from epforge.base.errors import UsageError
from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.base.text import plural, printable, suggest
from epforge.build.built import examine_built
from epforge.build.ops.config import Config, format_config, unite
from epforge.build.ops.pages import config_page, libraries_page
from epforge.build.ops.parser import read_config
from epforge.cli import arguments, model_flags
from epforge.cli.inputs import files_read


def main(argv: Sequence[str]) -> int:
    actions: dict[str, Callable[[arguments.Parser, Sequence[str]], None]] = {
        "collect": _collect,
        "merge": _merge,
        "docs": _docs,
    }
    if argv and argv[0] in ("-h", "--help"):
        print(f"usage: epforge ops ACTION [--help] ...\n\n{__doc__}\n\nactions:")
        for name, action in actions.items():
            print(f"  {name:9} {action.__doc__}")
        return 0
    if not argv or argv[0] not in actions:
        problem = f"Unknown action {argv[0]!r}." if argv else "No action was given."
        raise UsageError(problem, suggest("".join(argv[:1]), actions, "actions"))
    parser = arguments.Parser(f"ops {argv[0]}", actions[argv[0]].__doc__)
    parser.add_argument(
        "-o",
        "--output",
        type=parse_path,
        metavar="FILE",
        help="the file to write (default: standard output)",
    )
    actions[argv[0]](parser, argv[1:])
    return 0


def _collect(parser: arguments.Parser, argv: Sequence[str]) -> None:
    """Write the configuration that some models need."""
    parser.add_argument(
        "models", nargs="+", type=parse_path, metavar="MODEL_OR_FOLDER", help="ONNX files"
    )
    parser.add_argument("--types", action="store_true", help="also list each operator's types")
    model_flags.add_custom_ops_flag(parser)
    options = parser.parse(argv)

    from epforge.build.ops.collect import collect, find_models  # Slow.
    from epforge.models.user.file import load_custom_ops

    models = find_models(options.models)
    outputs.check_file(options.output, "--output", files_read(options, models))
    for library in options.custom_ops:
        load_custom_ops(library)
    config = unite([collect(model, with_types=options.types, warn=_warn) for model in models])
    comment = f"The operators of {plural(len(models), 'model')}, by `epforge ops collect`."
    _write(options, format_config(config, comment), config)


def _merge(parser: arguments.Parser, argv: Sequence[str]) -> None:
    """Unite configurations, with their types."""
    parser.add_argument("configs", nargs="+", type=parse_path, metavar="CONFIG")
    options = parser.parse(argv)
    outputs.check_file(options.output, "--output", files_read(options))
    parts = [read_config(path) for path in options.configs]
    config = unite(parts)
    limited = {operator for part in parts for operator in part.limits}
    if config.allowed_types is None and any(part.allowed_types for part in parts):
        _warn("Not every file has globally allowed types, so the result has none.")
    elif lifted := len(limited - config.limits.keys()):
        _warn(f"Any type is allowed for {plural(lifted, 'operator')} that one file does not limit.")
    comment = f"The union of {plural(len(parts), 'configuration')}, by `epforge ops merge`."
    _write(options, format_config(config, comment), config)


def _docs(parser: arguments.Parser, argv: Sequence[str]) -> None:
    """Write a Markdown page of a configuration, or of the built providers."""
    parser.add_argument("source", nargs="?", type=parse_path, metavar="CONFIG")
    arguments.add_tree_flags(parser)
    arguments.add_selection_flags(parser)
    options = parser.parse(argv)
    if bool(options.source) == bool(options.providers):
        raise UsageError(
            "`epforge ops docs` takes either a configuration or --providers.",
            "--providers all means all that are built.",
        )
    outputs.check_file(options.output, "--output", files_read(options))
    if options.source:
        _write(options, config_page(read_config(options.source)))
        return
    with redirect_stdout(sys.stderr):  # What a provider's sdk.py prints is not the result.
        report = examine_built(arguments.chosen_tree(options), options.providers, {}, Progress())
    _write(options, libraries_page({each.component.name: each.library for each in report.outcomes}))


def _write(options: argparse.Namespace, text: str, config: Config | None = None) -> None:
    path: Path | None = options.output
    if path is None:
        sys.stdout.write(text)
        return
    outputs.write_file(path, text)
    count = f", with {plural(len(config.opsets), 'operator')}" if config and config.opsets else ""
    print(f"Wrote {path}{count}", file=sys.stderr)


def _warn(message: str) -> None:
    print(f"epforge: warning: {printable(message)}", file=sys.stderr)
