"""Downloading the SDK, with real pip and a small wheel in a local folder."""

import os
import zipfile

import pytest

from epforge.base.errors import HostError
from epforge.base.files import sha256
from epforge.base.progress import Progress
from epforge.fetch.bundle import Bundle
from epforge.fetch.sources import Sources
from epforge.sdk import Preparation
from providers.cuda.toolkit import wheels

TARGET = "linux-x86_64"


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The one wheel that pip can find."""
    path = tmp_path / "index/small-1.0-py3-none-any.whl"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("nvidia/cudnn/include/cudnn.h", "")
        metadata = "Metadata-Version: 2.1\nName: small\nVersion: 1.0\nRequires-Dist: absent\n"
        wheel.writestr("small-1.0.dist-info/METADATA", metadata)
        wheel.writestr("small-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("small-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("EPFORGE_CACHE_DIR", str(tmp_path / "缓 存"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", path.parent.as_uri())
    return path


def pin(digest, size=7_000_000):
    return wheels.WheelSet("cudnn", (wheels.Wheel("small", "1.0", size, digest),))


def install(pinned, sources=Sources(), bundled=None):  # noqa: B008
    wheels.install([pinned], Preparation(TARGET, None, sources, 1, Progress(), bundled))


def test_the_size_is_announced_first_and_only_once(index, capsys):
    pinned = pin(sha256(index))
    install(pinned)
    assert "downloads 1 of NVIDIA's wheels (7 MB)" in capsys.readouterr().err.splitlines()[0]
    assert (pinned.home / "include/cudnn.h").is_file()
    index.unlink()
    install(pinned)
    assert capsys.readouterr().err == ""


def test_a_wheel_with_another_hash_is_not_kept(index):
    pinned = pin("0" * 64)
    with pytest.raises(HostError, match="pip cannot get"):
        install(pinned)
    assert not pinned.location.exists()


def test_a_download_that_cannot_fit_is_not_started(index):
    with pytest.raises(HostError, match="MB free"):
        install(pin(sha256(index), size=10**18))


def test_a_bundle_carries_the_wheels(index, tmp_path, monkeypatch):
    pinned, root = pin(sha256(index)), tmp_path / "离线 包"
    monkeypatch.setattr(wheels, "read_pins", lambda: {"cudnn": pinned})
    for folder in ("sdk/cuda", "wheels"):
        (root / folder).mkdir(parents=True)
    wheels.gather(root / "sdk/cuda", TARGET, Sources(), Progress())
    index.unlink()
    bundle = Bundle(root, ("cuda",), (TARGET,), "3.11", has_compiler=False)
    install(pinned, Sources(bundle=bundle), root / "sdk/cuda")
    assert (pinned.home / "include/cudnn.h").is_file()
