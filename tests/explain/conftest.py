import pytest
from explain.support import epforge

from epforge.runtime.built import read_built_providers

FAULT = "EPFORGE_CANN_EMULATOR_WRONG_RESULT"


@pytest.fixture(scope="session")
def first(build_dir):
    """For what is the same on every provider, and takes a process to test."""
    built = read_built_providers(build_dir).values()
    runnable = [each for each in built if each.runtime.kind != "none"]
    return runnable[0] if runnable else pytest.skip("every provider is compiled only")


@pytest.fixture
def run(first, build_dir, tmp_path):
    """Runs a command on that provider, in the test's folder."""

    def run(command, *words, **variables):
        flags = ["--build-dir", build_dir, "--providers", first.name]
        return epforge(command, *words, *flags, cwd=tmp_path, **variables)

    return run


@pytest.fixture
def emulated(build_dir, tmp_path):
    """Runs smoke on the CANN emulator, with one of its operators made wrong."""
    built = read_built_providers(build_dir).get("cann") or pytest.skip("cann was not built")
    library_dir = str(build_dir / "emulator/cann")

    def smoke(fault, *words):
        flags = ["--build-dir", build_dir, "--providers", built.name, "--reproducer", "found"]
        variables = {FAULT: fault, "EPFORGE_CANN_LIBRARY_DIR": library_dir}
        return epforge("smoke", *words, *flags, "--json", cwd=tmp_path, **variables)

    return smoke
