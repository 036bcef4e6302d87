"""Fixtures for the built providers, and the rules that keep a test run's claims honest."""

import functools
import os
from pathlib import Path

import pytest

from epforge.runtime.built import read_built_providers

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

REQUIRE_DEVICE = bool(os.environ.get("EPFORGE_TEST_REQUIRE_DEVICE"))
NO_BUILD = "This test needs built providers. Run it with: ./nox -s tests -- PYTEST_ARGUMENTS"


def find_build_dir():
    folder = os.environ.get("EPFORGE_TEST_BUILD_DIR")
    return Path(folder).absolute() if folder else None


@functools.cache
def built_providers():
    folder = find_build_dir()
    return read_built_providers(folder) if folder and (folder / "report.json").exists() else {}


@pytest.fixture(scope="session")
def build_dir():
    return find_build_dir() or pytest.fail(NO_BUILD, pytrace=False)


@pytest.fixture(scope="session", params=list(built_providers()) or ["unbuilt"])
def provider(request):
    """Each built provider in turn."""
    return built_providers().get(request.param) or pytest.fail(NO_BUILD, pytrace=False)


@pytest.fixture(scope="session")
def plugin(provider):
    """Each built provider in turn, loaded into this process."""
    from epforge.smoke.plugin import load_plugin

    if provider.runtime.kind == "none":
        pytest.skip(f"compiled only: {provider.runtime.description}")
    os.environ.update(provider.runtime.environment)
    return load_plugin(provider.library, provider.provider_name)


def pytest_addoption(parser):
    parser.addoption(
        "--record-accepted",
        action="store_true",
        help="write the conformance suite's accepted counts instead of checking them",
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "emulated: always runs on an emulator, so --require-device leaves it out"
    )
    if not REQUIRE_DEVICE:
        return
    if not built_providers():
        raise pytest.UsageError("A device is required, but no provider has been built.")
    for built in built_providers().values():
        if built.runtime.kind != "hardware":
            raise pytest.UsageError(f"A device is required, but {describe(built)}.")


def pytest_collection_modifyitems(config, items):
    if REQUIRE_DEVICE:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("emulated")])
        items[:] = [item for item in items if not item.get_closest_marker("emulated")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A run that certifies hardware must not skip anything that involves a provider."""
    report = yield
    involves_provider = item.get_closest_marker("native") or "provider" in item.fixturenames
    if REQUIRE_DEVICE and report.skipped and involves_provider and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A device is required, so this may not skip. {report.longrepr[2]}"
    return report


def describe(built):
    where = {"hardware": "runs on hardware", "emulated": "is EMULATED", "none": "is compiled only"}
    return f"{built.name} {where[built.runtime.kind]} ({built.runtime.description})"


def pytest_report_header():
    return [f"provider {describe(built)}" for built in built_providers().values()]


def pytest_terminal_summary(terminalreporter):
    for line in pytest_report_header():
        terminalreporter.write_line(line, bold=True)
