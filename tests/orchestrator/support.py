"""Runs epforge as a user does, on copies of the tiny provider."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TINY = Path(__file__).with_name("tiny")
EPFORGE = (sys.executable, "-P", "-m", "epforge")

#: Only reached when a test is failing.
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    def ok(self):
        assert self.status == 0, self.stdout + self.stderr
        return self

    def json(self):
        return json.loads(self.stdout)

    def fails(self, status, *words):
        """A failure is its exit status, and a short message that has `words`."""
        assert self.status == status, self.stdout + self.stderr
        assert "Traceback" not in self.stderr
        _, found, message = self.stderr.partition("error: ")
        assert found, self.stderr
        assert not message.startswith("Unexpected"), message
        assert len(message.splitlines()) <= 10, message
        for word in words:
            assert str(word) in message
        return self


class Process:
    """A command in a process group of its own, as a shell starts it."""

    def __init__(self, command, cwd, environment):
        self._files = contextlib.ExitStack()
        self._folder = Path(self._files.enter_context(tempfile.TemporaryDirectory()))
        with (self._folder / "out").open("wb") as out, (self._folder / "err").open("wb") as err:
            self.popen = subprocess.Popen(
                command,
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.popen.poll() is None:
            self.signal_group(signal.SIGKILL)
            self.popen.wait()
        self._files.close()

    def signal_group(self, number):
        os.killpg(self.popen.pid, number)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self.popen.poll() is None, f"It ended too soon: {self._read('err')}"
            assert time.monotonic() < deadline, self._read("err")
            time.sleep(0.02)

    def wait_for(self, words):
        self.wait_until(lambda: words in self._read("err"))

    def finish(self, timeout=PATIENCE_SECONDS):
        return Result(self.popen.wait(timeout), self._read("out"), self._read("err"))

    def _read(self, name):
        return (self._folder / name).read_text(encoding="utf-8", errors="replace")


class Workspace:
    """A user's folder, with the provider `tiny` and a download cache of its own."""

    def __init__(self, folder, headers, model):
        self.folder, self.headers, self._model = folder, headers, model
        self.tree = folder / "out 输出"
        self.library = self.tree / "lib/libepforge_tiny.so"
        foreign = ("EPFORGE_", "ASCEND_", "CMAKE_", "FORCE_COLOR")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.environment["EPFORGE_CACHE_DIR"] = str(folder / "cache")
        self.provider = self.add_provider("tiny")

    def add_provider(self, name):
        provider = self.folder / "providers" / name
        shutil.copytree(TINY, provider, ignore=shutil.ignore_patterns("__pycache__"))
        (provider / "model.onnx").write_bytes(self._model)
        replace(provider / "provider.toml", '"tiny"', f'"{name}"')
        replace(provider / "provider.toml", '"Tiny', f'"{name.title()}')
        return provider

    def start(self, *command, **variables):
        environment = self.environment | {name: str(value) for name, value in variables.items()}
        return Process(command, self.folder, environment)

    def run(self, *command, **variables):
        with self.start(*command, **variables) as process:
            return process.finish()

    def epforge(self, *arguments, **variables):
        return self.run(*EPFORGE, *arguments, **variables)

    def flags(self, providers="tiny"):
        return ["--provider-path", "providers", "--providers", providers, "--build-dir", self.tree]

    def build_flags(self, providers="tiny"):
        return [*self.flags(providers), "--ort-include", self.headers]

    def start_build(self, *flags, providers="tiny", **variables):
        return self.start(*EPFORGE, "build", *self.build_flags(providers), *flags, **variables)

    def build(self, *flags, providers="tiny", **variables):
        return self.epforge("build", *self.build_flags(providers), *flags, **variables)

    def smoke(self, *flags, providers="tiny", **variables):
        return self.epforge("smoke", *self.flags(providers), *flags, **variables)

    def report(self):
        return json.loads((self.tree / "report.json").read_bytes())

    def log(self):
        return (self.tree / "build.log").read_text(encoding="utf-8")

    def compiled(self):
        """The sources that the last build compiled."""
        return {Path(path).name for path in re.findall(r"Building CXX object (.+)\.o", self.log())}

    def edit(self):
        """Change the provider. Returns bytes that only a library with this change has."""
        source = self.provider / "edition.cc"
        edition = f"edition: {time.time_ns()}"
        source.write_text(re.sub(r"edition: \w+", edition, source.read_text()))
        return edition.encode()


def replace(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


@contextlib.contextmanager
def appended(path, text):
    original = path.read_text(encoding="utf-8")
    path.write_text(f"{original}{text}\n", encoding="utf-8")
    try:
        yield
    finally:
        path.write_text(original, encoding="utf-8")


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n", encoding="utf-8")
    path.chmod(0o755)
    return path


def cmake_setting(tree, name):
    cache = Path(tree, "CMakeCache.txt").read_text(encoding="utf-8")
    return re.search(rf"^{name}:\w+=(.+)", cache, re.MULTILINE)[1]


def with_absolute_includes(tree):
    """Through a compiler cache, such a path would reach the builds of other checkouts."""
    generated = [path for path in tree.rglob("*") if path.suffix in {".cc", ".cxx", ".h"}]
    assert generated
    return [path for path in generated if b'#include "/' in path.read_bytes()]


def copy_checkout(folder):
    """A copy of the project, to be changed or packaged."""
    generated = shutil.ignore_patterns("__pycache__")
    for name in ("clients", "cmake", "docs", "providers", "src", "tools"):
        shutil.copytree(ROOT / name, folder / name, ignore=generated)
    for path in ROOT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, folder)
    return folder


def write_tests(workspace, text):
    shutil.copy(ROOT / "tests/conftest.py", workspace.folder)
    (workspace.folder / "pytest.ini").write_text("[pytest]\nmarkers = native\n")
    (workspace.folder / "test_inner.py").write_text(text)
    return workspace.folder / "test_inner.py"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def needs(program):
    """A mark that skips without `program`, except in CI, which installs it."""
    missing = not shutil.which(program) and not os.environ.get("CI")
    return pytest.mark.skipif(missing, reason=f"needs {program}")
