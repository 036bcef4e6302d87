"""Check the compiler, ONNX Runtime, SDKs and devices, and say how to mend what is wrong."""

from collections.abc import Sequence

from epforge.base.locations import host_platform, parse_path
from epforge.build.doctor.render import print_report
from epforge.build.doctor.report import examine
from epforge.build.providers import load_sdk, select
from epforge.cli import arguments
from epforge.fetch.bundle import open_bundle


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("doctor", __doc__)
    parser.add_argument(
        "--require-device", action="store_true", help="count missing hardware as a failure"
    )
    parser.add_argument(
        "--offline", type=parse_path, metavar="BUNDLE", help="check this offline bundle too"
    )
    arguments.add_json_flag(parser)
    available = arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)
    if options.offline:
        open_bundle(options.offline).require(host=host_platform())

    modules = {each.name: load_sdk(each) for each in select(available, options.providers)}
    return print_report(examine(modules, options), as_json=options.json)
