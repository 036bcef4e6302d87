"""What may go to a host, and what a host may decide here."""

import argparse
import io
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import onnx
import pytest
from onnx import helper
from orchestrator.support import script
from orchestrator.test_inputs_stay import external

from epforge.base.errors import HostError, UsageError
from epforge.base.progress import Progress
from epforge.build import hosts
from epforge.build.providers import open_provider
from epforge.cli.host_flags import model_files
from epforge.runtime.machine import Machine
from epforge.runtime.ssh import startup


def files_to_send(folder, kind, location):
    """`location` is in a model, or in a tensor of --inputs."""
    options = argparse.Namespace(host="atlas", inputs=folder if kind == "inputs" else None)
    if kind == "inputs":
        onnx.save_tensor(external(location), folder / "input_0.pb")
        return list(model_files(options))
    model = helper.make_model(helper.make_graph([], "g", [], [], [external(location)]))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return list(model_files(options, folder / "model.onnx"))


@pytest.mark.parametrize("kind", ["model", "inputs"])
@pytest.mark.parametrize("location", ["../notes.txt", "{}/notes.txt", "link", "up/notes.txt"])
def test_data_from_outside_the_folder_is_not_sent(tmp_path, kind, location):
    (tmp_path / "notes.txt").write_text("Private")
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to("../notes.txt")
    (folder / "up").symlink_to("..")
    with pytest.raises(UsageError, match="lies outside"):
        files_to_send(folder, kind, location.format(tmp_path))


def test_a_model_whose_files_are_links_into_a_cache_is_sent(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    for name in ("model.onnx", "weights"):
        (tmp_path / "blobs" / name).touch()
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert tmp_path / "snapshot/weights" in files_to_send(tmp_path / "snapshot", "model", "weights")


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Asks a host that answers as it is told to, and that has one header."""
    monkeypatch.setenv("EPFORGE_CACHE_DIR", str(tmp_path / "cache"))

    def ask(options, digest):
        class Told(Machine):
            destination = "atlas"

            def call(self, function, *arguments, fills=None):
                return (fills / "a.h").write_text("int a;") if fills else (options, digest)

        cuda = open_provider(Path(__file__).parents[2] / "providers/cuda")
        return hosts.options_for(cuda, {}, Told(), Progress())

    return ask


@pytest.mark.parametrize(
    ("options", "digest"),
    [
        *(({}, digest) for digest in ("a/../../../out", "0" * 12 + "\n", ["a"], "0" * 12)),
        *(({key: "/usr"}, "") for key in ("cuda_home", "host_files", "require_device")),
    ],
)
def test_a_host_chooses_no_path_and_no_other_option(ask, tmp_path, options, digest):
    with pytest.raises(HostError, match="atlas"):
        ask(options, digest)
    assert not list(tmp_path.rglob("a.h"))


def test_a_host_gives_its_sdk_and_the_declared_options(ask, tmp_path):
    (tmp_path / "a.h").write_text("int a;")
    options = ask({"cuda_arch": "86"}, hosts._digest({"./a.h": tmp_path / "a.h"}))
    assert options["cuda_arch"] == "86"
    assert Path(options["host_files"], "a.h").read_text() == "int a;"


@pytest.mark.parametrize("damage", ["no program", "dangling link", "no module"])
def test_a_python_that_cannot_start_the_agent_is_taken_anew(tmp_path, damage):
    (python := tmp_path / "runtime/bin/python3").parent.mkdir(parents=True)
    if damage == "dangling link":
        python.symlink_to("python3.12")
    elif damage == "no module":
        script(python, f'exec {shlex.quote(sys.executable)} "$@"')
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("runtime/new"))
    text = f"root={shlex.quote(str(tmp_path))}" + startup._start_script("runtime", b"import gone")
    subprocess.run(["sh", "-c", text], input=archive.getvalue(), check=True)
    assert [path.name for path in (tmp_path / "runtime").iterdir()] == ["new"]
