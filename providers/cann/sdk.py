"""Finds the CANN toolkit to compile against, and the device or emulator to run on."""

import argparse
from pathlib import Path

from epforge.sdk import Check, Runtime, Sdk

from .ascend.chips import parse_soc
from .ascend.discovery import select_toolkit
from .ascend.host import Host
from .ascend.runtime import choose_runtime, emulator_of, require_toolkit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("CANN")
    group.add_argument(
        "--cann-home",
        metavar="DIR",
        help="the toolkit: its prefix, ascend-toolkit, latest or a version's folder (default: "
        "ASCEND_HOME_PATH, ASCEND_TOOLKIT_HOME, ~/Ascend, /usr/local/Ascend)",
    )
    group.add_argument(
        "--cann-sdk",
        type=str.lower,
        choices=("auto", "toolkit", "stub"),
        default="auto",
        help="the headers to compile against (default: the toolkit's if there is one)",
    )
    group.add_argument(
        "--soc",
        type=parse_soc,
        metavar="CHIP",
        help="the emulator's chip: 910B (default), A3, 310P, 310B, 910A or a full name such as "
        "Ascend910B4",
    )


def find_sdk(options: argparse.Namespace, host: Host | None = None) -> Sdk:
    stub = Sdk("stub", cmake_defines={"EPFORGE_CANN_INCLUDE_DIRS": ""})
    selection = select_toolkit(options, host or Host.current())
    required = options.cann_sdk == "toolkit" or bool(selection.named_by)
    if options.cann_sdk == "stub" or (selection.toolkit is None and not required):
        return stub

    toolkit = require_toolkit(selection)
    if problem := toolkit.header_problem():
        if required:
            raise problem
        return stub
    defines = {
        "EPFORGE_CANN_INCLUDE_DIRS": ";".join(map(str, toolkit.include_dirs())),
        "EPFORGE_CANN_TOOLKIT_STAMP": toolkit.stamp(),
    }
    return Sdk("toolkit", toolkit.home, toolkit.version, defines)


def find_runtime(
    options: argparse.Namespace, sdk: Sdk, build_dir: Path, host: Host | None = None
) -> Runtime:
    host = host or Host.current()
    return choose_runtime(select_toolkit(options, host), options.soc, build_dir, host)


def find_foreign_runtime(options: argparse.Namespace, sdk: Sdk, build_dir: Path) -> Runtime:
    return emulator_of(build_dir, options.soc, "CANN is not run under QEMU.", Host.current())


def diagnose(options: argparse.Namespace, host: Host | None = None) -> list[Check]:
    from .ascend.checks import examine  # A build never needs it.

    return examine(options, host or Host.current())
