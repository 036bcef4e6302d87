"""`epforge certify` for a provider's own certify.py, with the flags that such a script takes.

It runs on a host that may have only NumPy, ONNX and ONNX Runtime, and no build tree.
"""

import argparse
import faulthandler
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from epforge.base.progress import Progress
from epforge.build.manifest import FILE_NAME
from epforge.build.providers import Provider, open_provider
from epforge.certify.order import MOST_SECONDS, Order
from epforge.certify.publish import check_out, conclude
from epforge.certify.run import certify
from epforge.cli import arguments
from epforge.cli.main import run_guarded
from epforge.conformance import accepted
from epforge.conformance.groups import ALL_GROUPS
from epforge.models.user.storage import model_files
from epforge.runtime.machine import own_identity
from epforge.sdk import Runtime

# A vendor's sanitizer, which this script is run under, slows a case down a hundredfold.
_TIMEOUT_SECONDS = 3600


def main(argv: Sequence[str]) -> int:
    """The provider's folder comes first."""
    faulthandler.enable()
    provider, options = open_provider(Path(argv[0])), _parse(argv[1:])
    inputs = partial(_inputs, provider, options)
    check_out(options.out, inputs())
    # The library finds its own driver. It counts as hardware if `find_certification` lists it.
    runtime = Runtime("hardware", "the device that the library finds")
    seconds = None if options.no_bench else options.seconds
    order = Order(
        provider,
        options.library.resolve(),
        runtime,
        options.groups,
        _TIMEOUT_SECONDS,
        seconds,
        minilm=options.minilm,
    )
    with tempfile.TemporaryDirectory(prefix="epforge-certify-") as folder:
        # Finding the user's cache takes a package that the host may lack.
        os.environ.setdefault("EPFORGE_CACHE_DIR", folder)
        (reproducers := Path(folder, "reproducers")).mkdir()
        report = certify(order, reproducers, _PlainProgress())
        return conclude(report, [own_identity()], reproducers, options.out, inputs)


class _PlainProgress(Progress):
    """The live line needs rich."""

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self.say(title)
        yield


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = arguments.Parser(description="Certify a library on this host's device, and time it.")
    parser.prog = "certify.py"
    parser.add_argument("library", type=Path, help="the provider's library")
    parser.add_argument(
        "--minilm", type=Path, metavar="FILE", help="onnx/model.onnx of Xenova/all-MiniLM-L6-v2"
    )
    parser.add_argument(
        "--groups",
        nargs="+",
        choices=ALL_GROUPS,
        default=ALL_GROUPS,
        metavar="GROUP",
        help=f"operators, or {', '.join(n for n in ALL_GROUPS if n.islower())} (default: all)",
    )
    parser.add_argument("--no-bench", action="store_true", help="stop after the conformance suite")
    parser.add_argument("--seconds", type=float, default=3, help="for each latency (default: 3)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the results as JSON")
    options = parser.parse(argv)
    for path in filter(None, (options.library, options.minilm)):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if options.out and (options.out.is_dir() or not options.out.absolute().parent.is_dir()):
        parser.error(f"{options.out} cannot be written")
    if not 0 < options.seconds <= MOST_SECONDS:
        parser.error(f"--seconds must be above 0, and at most {MOST_SECONDS}")
    return options


def _inputs(provider: Provider, options: argparse.Namespace) -> Iterator[Path]:
    yield from (
        options.library,
        *(provider.directory / name for name in (FILE_NAME, accepted.FILE_NAME)),
    )
    if options.minilm:
        yield from model_files(options.minilm)


if __name__ == "__main__":
    sys.exit(run_guarded(main, sys.argv[1:]))
