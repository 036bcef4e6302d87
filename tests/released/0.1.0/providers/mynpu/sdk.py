"""Finds the SDK to compile against and the device to run on: see epforge.sdk.SdkModule."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from epforge.sdk import Check, Runtime, Sdk


def add_arguments(parser: ArgumentParser) -> None:
    """Add flags such as --mynpu-home. The functions below find them in `options`."""


def find_sdk(options: Namespace) -> Sdk:
    return Sdk("none")


def find_runtime(options: Namespace, sdk: Sdk, build_dir: Path) -> Runtime:
    return Runtime("emulated", "The kernels run on the CPU")


def diagnose(options: Namespace) -> list[Check]:
    return [Check("device", "warning", "The kernels run on the CPU")]
