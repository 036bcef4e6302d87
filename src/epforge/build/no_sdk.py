"""Stands in for the sdk.py of a library of custom operators that has none."""

import argparse
from pathlib import Path

from epforge.sdk import Check, Runtime, Sdk


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def find_sdk(options: argparse.Namespace) -> Sdk:
    return Sdk("none")


def find_runtime(options: argparse.Namespace, sdk: Sdk, build_dir: Path) -> Runtime:
    return Runtime("hardware", "The CPU")


def diagnose(options: argparse.Namespace) -> list[Check]:
    return []
