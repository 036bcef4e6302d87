"""A bundle that is not what was gathered is refused, naming the file."""

import os
import random
import sys

import pytest
from orchestrator.support import copy_checkout
from release.bundles import FILES, PYTHON, write_bundle

from epforge.base.errors import UsageError
from epforge.base.locations import host_platform
from epforge.fetch.bundle import open_bundle


@pytest.fixture
def bundle(workspace):
    return write_bundle(workspace.folder / "离线 包")


def refusal(bundle):
    with pytest.raises(UsageError) as caught:
        open_bundle(bundle)
    return caught.value.message


@pytest.mark.parametrize("name", [*FILES, "bundle.json", "SHA256SUMS"])
def test_a_missing_file(bundle, name):
    (bundle / name).unlink()
    assert f"{bundle / name} is missing" in refusal(bundle)


def test_any_changed_or_lost_byte(bundle):
    draw = random.Random(1)
    for _ in range(300):
        path = bundle / draw.choice([*FILES, "bundle.json", "SHA256SUMS"])
        whole = path.read_bytes()
        place = draw.choice([i for i, byte in enumerate(whole) if not chr(byte).isspace()])
        changed = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        path.write_bytes(draw.choice([whole[:place], changed]))
        assert str(bundle if path.name == "SHA256SUMS" else path) in refusal(bundle)
        path.write_bytes(whole)
    assert open_bundle(bundle).python == PYTHON


def test_a_package_that_was_slipped_in(bundle):
    (bundle / "wheels/nox-99-py3-none-any.whl").touch()
    assert "nox-99-py3-none-any.whl is not listed" in refusal(bundle)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        lambda text: text.replace("  ", " *").rstrip(),
    ],
    ids=["crlf", "bom", "blank-lines", "binary-mode"],
)
def test_a_journey_through_other_systems_does_no_harm(bundle, resave):
    expected = open_bundle(bundle)
    listing = bundle / "SHA256SUMS"
    listing.write_bytes(resave(listing.read_text()).encode())
    (bundle / "wheels/.DS_Store").touch()
    (bundle / "notes.txt").touch()
    assert open_bundle(bundle) == expected


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"schema": 2, "epforge": "9.0"}, ["schema 2", "9.0"]),
        ({"targets": ["linux-riscv64"]}, ["linux-riscv64", f"--target {host_platform()}"]),
        ({"providers": ["other"]}, ["--providers tiny"]),
        ({}, ["lacks conda/linux-64/onnxruntime-cpp"]),
    ],
)
def test_a_bundle_that_was_gathered_for_something_else(workspace, changes, words):
    bundle = write_bundle(workspace.folder / "bundle", **changes)
    workspace.epforge("build", *workspace.flags(), "--offline", bundle).fails(2, *words)
    assert not workspace.tree.exists()


@pytest.mark.parametrize("joined", [False, True])
def test_the_launcher_checks_it_before_installing_anything(workspace, bundle, joined):
    clone = copy_checkout(workspace.folder / "clone")
    flag = [f"--offline={bundle.name}"] if joined else ["--offline", bundle.name]
    command = [clone / "nox", "-s", "build", "--", *flag]
    python = os.path.realpath(sys.executable)

    (bundle / FILES[1]).write_text("altered")
    workspace.run(*command, EPFORGE_PYTHON=python).fails(2, bundle / FILES[1], "altered")
    write_bundle(bundle, python="3.99")
    workspace.run(*command, EPFORGE_PYTHON=python).fails(2, "Python 3.99", "--with-python")

    carried = f"python/{host_platform()}.tar.gz"
    write_bundle(bundle, [*FILES, carried])
    (bundle / carried).write_text("altered")
    workspace.run(*command).fails(2, carried)
    (bundle / carried).unlink()
    workspace.run(*command).fails(2, carried)
    assert not (clone / ".nox/env").exists()
