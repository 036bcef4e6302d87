"""Gather all that a build needs into a folder, for a host with no network."""

import argparse
import re
import sys
from collections.abc import Sequence

from epforge.base.errors import UsageError
from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.base.targets import LINUX_TARGETS, is_windows, parse_targets
from epforge.base.text import short_path
from epforge.build.gather import Order, gather
from epforge.build.providers import discover, select_for_targets
from epforge.cli import arguments
from epforge.fetch.sources import Sources

_OLDEST_PYTHON_MINOR = 11


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("fetch", __doc__)
    arguments.add_selection_flags(parser)
    arguments.add_targets_flag(parser, "the platforms of the offline hosts", LINUX_TARGETS)
    parser.add_argument(
        "--out", type=parse_path, required=True, metavar="BUNDLE", help="the folder to write"
    )
    parser.add_argument(
        "--python",
        type=_python_version,
        default="{}.{}".format(*sys.version_info),
        metavar="VERSION",
        help="the Python that the hosts will use (default: %(default)s, as here)",
    )
    parser.add_argument("--with-python", action="store_true", help="carry conda-forge's Python")
    parser.add_argument("--with-compiler", action="store_true", help="carry conda-forge's GCC")
    arguments.add_channel_flag(parser)
    arguments.add_verbose_flag(parser)
    options = parser.parse(argv)

    targets = parse_targets(options.target)
    if any(map(is_windows, targets)):
        raise UsageError(
            "A bundle is for a host that builds, and epforge builds only on Linux.",
            "For a Windows host, make a wheel with `epforge package --target windows-x86_64`.",
        )
    chosen = select_for_targets(discover(options.provider_path), options.providers, targets)
    names = sorted({provider.name for provider, _ in chosen})
    order = Order(chosen, targets, options.python, options.with_python, options.with_compiler)
    gather(order, options.out, Sources(options.conda_channel), Progress(verbose=options.verbose))

    size = sum(path.stat().st_size for path in options.out.rglob("*") if path.is_file())
    print(f"{short_path(options.out)}: {size / 1e6:.0f} MB, for Python {order.python} on ", end="")
    print(f"{' and '.join(targets)}. Copy it and this checkout to the host, and there run:")
    print(f"  ./nox -s build -- --providers {','.join(names)} --offline BUNDLE")
    return 0


def _python_version(text: str) -> str:
    match = re.fullmatch(r"3\.(\d{1,2})(\.\d+)?", text.strip(), re.ASCII)
    if match is None or int(match[1]) < _OLDEST_PYTHON_MINOR:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a version from 3.11 up. For a host with an older Python, leave it "
            "out and use --with-python"
        )
    return f"3.{int(match[1])}"
