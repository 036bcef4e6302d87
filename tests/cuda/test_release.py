"""The real wheel, installed with its dependencies as a user installs it."""

import email
import os
import sys
import zipfile

import pytest
from orchestrator.support import EPFORGE, Process

from epforge.base.locations import host_platform

pytestmark = [
    pytest.mark.release,
    pytest.mark.skipif(host_platform() != "linux-x86_64", reason="cuda is for x86_64 alone"),
]

RELEASE_SECONDS = 3600


def test_the_wheel_depends_on_nvidias_and_bundles_none(tmp_path):
    def run(*command):
        with Process(command, tmp_path, os.environ) as process:
            return process.finish(RELEASE_SECONDS).ok()

    run(*EPFORGE, "package", "--providers", "cuda", "--cuda-sdk", "wheels")
    [wheel] = (tmp_path / "dist").glob("epforge_cuda-*-py3-none-manylinux_2_17_x86_64.whl")
    assert wheel.stat().st_size < 4_000_000
    with zipfile.ZipFile(wheel) as archive:
        [name] = (name for name in archive.namelist() if name.endswith("/METADATA"))
        needs = email.message_from_bytes(archive.read(name)).get_all("Requires-Dist")
    assert [need.partition("<")[0] for need in needs] == ["nvidia-cublas", "nvidia-cudnn-cu13"]

    run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", "site", wheel)
    for library in ("cu13/lib/libcublasLt.so.13", "cudnn/lib/libcudnn.so.9"):
        assert (tmp_path / "site/epforge_cuda/../nvidia" / library).is_file()
