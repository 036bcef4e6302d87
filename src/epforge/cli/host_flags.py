"""--host, which moves everything that loads a library to another machine."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.base.progress import Progress
from epforge.cli import arguments
from epforge.runtime.machine import HERE, Machine


def add_host_flags(parser: arguments.Parser) -> None:
    group = parser.add_argument_group("another machine")
    group.add_argument(
        "--host",
        type=_destination,
        metavar="DESTINATION",
        help="run the libraries on this machine, named as ssh takes it",
    )
    group.add_argument(
        "--host-dir",
        type=_folder,
        metavar="DIR",
        help="the folder there in which epforge keeps its own (default: ~/.cache)",
    )


def _destination(text: str) -> str:
    # An unset shell variable would otherwise mean this machine.
    if not text.strip():
        raise argparse.ArgumentTypeError("the destination is empty")
    if text.strip().startswith("-") or not text.strip().isprintable():
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a destination such as user@host. Put ssh's options in its config file"
        )
    return text.strip()


def _folder(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise argparse.ArgumentTypeError(f"{text!r} is not a path")
    # A relative path starts at the home there.
    return "." if text == "~" else text.removeprefix("~/") or "."


@contextmanager
def chosen_machine(options: argparse.Namespace, progress: Progress) -> Iterator[Machine]:
    """With --host, this sets the options that follow from it: the target and the compiler."""
    if options.host is None:
        if options.host_dir:
            raise UsageError("--host-dir needs --host.")
        yield HERE
        return
    if options.sanitize:
        raise UsageError("--sanitize needs this machine's own compiler.", "Leave out --host.")

    from epforge.runtime.ssh.startup import connect  # Most runs need none of this.

    sources = arguments.chosen_sources(options)
    with connect(options.host, options.host_dir, sources, progress) as machine:
        if options.target not in (None, machine.platform):
            raise UsageError(
                f"--target is {options.target}, but {options.host} is {machine.platform}.",
                "Leave out --target.",
            )
        options.target = machine.platform
        # What this machine's own compiler makes needs this machine's C and C++ libraries.
        if "defines" in options:
            names = {name.partition(":")[0] for name, _ in options.defines}
            options.pinned_compiler |= "CMAKE_CXX_COMPILER" not in names
        yield machine


def model_files(options: argparse.Namespace, *models: Path | None) -> Iterator[Path]:
    """What another machine needs to run `models` with the command's flags."""
    from epforge.models.user import storage  # It imports ONNX.

    for model in filter(None, models):
        yield from storage.model_files(model, confined=options.host is not None)
    yield from getattr(options, "custom_ops", ())
    if inputs := getattr(options, "inputs", None):
        yield from storage.data_set_files(inputs, confined=options.host is not None)
