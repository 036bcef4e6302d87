"""The core by itself, through a program that reads and prints a graph's text."""

import subprocess
import textwrap

import pytest
from filelock import FileLock


class Core:
    def __init__(self, program):
        self.program = program

    def attempt(self, text, steps):
        command = [self.program, *steps.split()]
        return subprocess.run(command, input=text.encode(), capture_output=True)

    def __call__(self, text, steps):
        done = self.attempt(text, steps)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def ops(self, text, steps):
        """The lines of the operations that the steps leave."""
        return [line for line in self(text, f"{steps} print").splitlines() if line[0] == "%"]

    def kinds(self, text, steps):
        return " ".join(op.split(" = ")[1].partition("(")[0] for op in self.ops(text, steps))

    def becomes(self, text, steps, expected):
        assert self.ops(text, steps) == textwrap.dedent(expected).strip().splitlines()

    def failure(self, text, steps):
        done = self.attempt(text, steps)
        assert done.returncode == 1, done
        return done.stderr.decode()


@pytest.fixture(scope="session")
def core(build_dir):
    with FileLock(build_dir / ".epforge/core-driver.lock"):
        command = ["cmake", "--build", build_dir, "--target", "core_driver"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return Core(build_dir / "providers/core-tests/core_driver")
