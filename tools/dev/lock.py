"""Solves the sets of conda-forge packages that epforge pins, and rewrites src/epforge/locks/."""

import asyncio
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

import rattler

from epforge.base.targets import WINDOWS
from epforge.cli import arguments
from epforge.cli.main import run_guarded
from epforge.fetch.downloads import DEFAULT_CHANNEL, channel_url
from epforge.fetch.prefixes import LOCKS

CONDA_PLATFORMS = {"linux-x86_64": "linux-64", "linux-aarch64": "linux-aarch64", WINDOWS: "win-64"}
# The oldest systems that ONNX Runtime's wheels run on.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
# What runs under QEMU brings its own C library.
_GUEST_LIBC = "sysroot_linux-aarch64 2.34.*"


def _compiler(target: str, version: str = "14.3") -> list[str]:
    subdir = CONDA_PLATFORMS[target]
    return [f"gxx_impl_{subdir} {version}.*", f"sysroot_{subdir} 2.17.*"]


_X86, _ARM, _ = CONDA_PLATFORMS

#: Each lock's name, the platform that its packages run on, and what is asked for.
SETS = {
    f"compiler-{_X86}-to-{_X86}": (_X86, _compiler(_X86)),
    f"compiler-{_X86}-to-{_ARM}": (_X86, _compiler(_ARM)),
    f"compiler-{_ARM}-to-{_ARM}": (_ARM, _compiler(_ARM, "13.4")),
    f"compiler-{_X86}-to-{WINDOWS}": (_X86, ["gxx_impl_win-64 14.3.*"]),
    f"qemu-{_X86}-to-{_ARM}": (_X86, ["qemu-execve-aarch64 ==10.2.2"]),
    f"guest-{_ARM}": (_ARM, ["python 3.11.*", "libstdcxx", _GUEST_LIBC]),
    f"guest-{WINDOWS}": (WINDOWS, ["python 3.11.*"]),
    **{
        f"python-{version}-{platform}": (platform, [f"python {version}.* *_cp*"])
        for version in ("3.11", "3.12", "3.13", "3.14")
        for platform in (_X86, _ARM)
    },
}


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the locks to renew (default: all)")
    parser.add_argument("--conda-channel", default=DEFAULT_CHANNEL, metavar="MIRROR")
    options = parser.parse(argv)
    for name in options.names or SETS:
        if name not in SETS:
            parser.error(f"{name!r} is not one of {', '.join(SETS)}")
        lines = asyncio.run(_solve(*SETS[name], options.conda_channel))
        (LOCKS / f"{name}.txt").write_text("".join(lines), encoding="utf-8")
    return 0


async def _solve(platform: str, specs: list[str], channel: str) -> list[str]:
    offered = _SYSTEM | ({"__glibc": "2.34"} if _GUEST_LIBC in specs else {})
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in ({"__win": "10"} if platform == WINDOWS else offered).items()
    ]
    records = await rattler.solve(
        [channel_url(channel)],
        specs,
        platforms=[rattler.Platform(CONDA_PLATFORMS[platform]), rattler.Platform("noarch")],
        virtual_packages=system,
    )
    return [
        f"{(record.sha256 or b'').hex()}  {record.subdir}/{record.file_name}\n"
        for record in sorted(records, key=lambda record: record.file_name)
    ]


def _exit_without_shutdown(main: Callable[[], int]) -> NoReturn:
    """Run `main` and exit, as a process must that awaits anything of rattler's.

    The thread that hands over the result may still be inside Python when the interpreter shuts
    down, and then crashes the process. There is no way to wait for it.
    """
    try:
        status = main()
        print(end="", flush=True)
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        status = 1
    os._exit(status)


if __name__ == "__main__":
    _exit_without_shutdown(lambda: run_guarded(main, sys.argv[1:]))
