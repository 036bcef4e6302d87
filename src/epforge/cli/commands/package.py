"""Build wheels, sdists and tarballs, test them, and write them out as one release."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.base.resources import default_jobs
from epforge.base.targets import parse_targets
from epforge.build.ownership import check_outside
from epforge.build.proof import SmokeSettings
from epforge.build.providers import select_for_targets
from epforge.build.tree import DEFAULT_PARENT, BuildTree
from epforge.cli import arguments, changed
from epforge.fetch.sources import Sources
from epforge.release.pipeline import Order, make_release
from epforge.release.summary import print_summary


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("package", __doc__)
    arguments.add_targets_flag(parser, "the platforms to release for")
    parser.add_argument(
        "--out",
        type=parse_path,
        default="dist",
        metavar="DIR",
        help="the release's folder (default: %(default)s)",
    )
    parser.add_argument(
        "--previous",
        type=parse_path,
        metavar="DIR",
        help="an earlier release, whose exports this one must keep",
    )
    parser.add_argument(
        "--build-dir",
        type=parse_path,
        default=DEFAULT_PARENT / "package",
        metavar="DIR",
        help="where to work (default: %(default)s)",
    )
    arguments.add_jobs_flag(parser)
    arguments.add_reduction_flag(parser)
    arguments.add_channel_flag(parser)
    arguments.add_onnxifi_flag(parser)
    arguments.add_smoke_flags(parser)
    arguments.add_json_flag(parser)
    changed.add_flag(parser)
    available = arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)

    targets = parse_targets(options.target)
    builds = select_for_targets(available, changed.candidates(options), targets)
    if not changed.narrow(options, available, targets):
        return 0
    if options.changed_since:  # An affected provider may support only some of the targets.
        builds = [pair for pair in builds if pair[0].name in options.providers]
    order = Order(
        builds=builds,
        provider_options=options.provider_options,
        tree=BuildTree.at(options.build_dir),
        out=options.out,
        onnxifi=options.onnxifi,
        previous=options.previous,
        jobs=options.jobs or default_jobs(),
        reduction=arguments.chosen_reduction(options),
    )
    check_outside(order.tree, [options.ops_config])
    sources = Sources(options.conda_channel)
    settings = SmokeSettings(
        options.require_device, options.smoke_timeout, reuse=False, sources=sources
    )
    with redirect_stdout(sys.stderr):  # What a provider's sdk.py prints is not the result.
        manifest = make_release(order, settings, Progress(verbose=options.verbose))
    if options.json:
        print(json.dumps(manifest, indent=2))
    else:
        print_summary(manifest, options.out)
    return 0
