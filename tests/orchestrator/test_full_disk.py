"""A full disk is reported as one, however CMake puts it."""

import subprocess

import pytest
from orchestrator.support import EPFORGE, script

PRIVATE_MOUNTS = ("unshare", "--map-root-user", "--mount")
ON_A_SMALL_DISK = 'mount -t tmpfs -o "$1" tmpfs "$2" && shift 2 && exec "$@"'


@pytest.mark.parametrize("limit", ["size=16k", "size=48k", "size=100k", "nr_inodes=12"])
def test_while_configuring(workspace, limit):
    workspace.tree.mkdir()
    start = [*PRIVATE_MOUNTS, "sh", "-c", ON_A_SMALL_DISK, "sh", limit, workspace.tree]
    if subprocess.call([*start, "true"]) != 0:
        pytest.skip("this host lets no user mount a file system")
    done = workspace.run(*start, *EPFORGE, "build", *workspace.build_flags())
    done.fails(3, "No space left")
    assert "Configuring" in done.stderr
    assert "compiler" not in done.stderr.splitlines()[-1]


def test_the_cause_is_found_far_below_cmakes_own_guess(workspace):
    compiler = script(
        workspace.folder / "c++",
        'case "$*" in *-o*) seq 20; echo "as: Disk quota exceeded"; exit 1;; esac; exec c++ "$@"',
    )
    workspace.build(CXX=compiler).fails(3, "a disk is full", "Disk quota exceeded")
