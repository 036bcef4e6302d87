"""--host for another architecture: a shell here that claims aarch64, and runs it under QEMU."""

import os
import shlex

import lief
import pytest
from orchestrator.support import EPFORGE, script
from release.support import MACHINE, run_long

from epforge.base.progress import Progress
from epforge.fetch.sources import Sources
from epforge.runtime.interpreters import newest_ort, prepare_interpreter

pytestmark = [pytest.mark.release, pytest.mark.skipif(MACHINE != "x86_64", reason="needs x86_64")]


def test_an_aarch64_host_gets_its_own_python_and_library(user):
    for name in ("bin", "far"):
        (user.folder / name).mkdir()
    script(user.folder / "bin/uname", "echo Linux aarch64")
    script(user.folder / "bin/ssh", 'cd far && exec env -i "PATH=$PATH" "HOME=$PWD" sh')
    user.environment["PATH"] = f"{user.folder / 'bin'}:{os.environ['PATH']}"
    build = [*EPFORGE, "build", *user.build_flags(), "--host", "atlas", "--json"]
    run_long(user, *build).fails(3, "while starting Python", "Exec format error")

    qemu = prepare_interpreter("linux-aarch64", newest_ort(), Sources(), Progress())
    [python] = user.folder.glob("far/.cache/epforge/remote/runtime-*/bin/python3")
    program, _, cpu, _, sysroot, _ = qemu.command
    # As variables, the settings also hold for the programs that this Python starts.
    settings = {"QEMU_EXECVE": program, "QEMU_CPU": cpu, "QEMU_LD_PREFIX": sysroot}
    words = shlex.join(["env", *map("=".join, (settings | qemu.environment).items()), program])
    real = shlex.quote(str(python.resolve()))
    python.unlink()
    script(python, f'exec {words} {real} "$@"')
    report = run_long(user, *build).ok().json()
    assert (report["target"], report["status"]) == ("linux-aarch64", "passed")
    assert lief.ELF.parse(str(user.library)).header.machine_type == lief.ELF.ARCH.AARCH64
