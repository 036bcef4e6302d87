"""Shows a release to people."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epforge.base.tables import print_table
from epforge.base.text import short_path
from epforge.runtime.libraries import label


def print_summary(manifest: dict[str, Any], out: Path) -> None:
    artifacts = manifest["artifacts"]
    print_table(
        ["File", "Kind", "Size"],
        [[each["file"], each["kind"], f"{each['size'] / 1e6:.2f} MB"] for each in artifacts],
    )
    print()
    print_table(
        ["Provider", "Target", "ORT", "Ran on", "Smoke"],
        [
            [name, wheel["target"], test["onnxruntime"], _where(test), test["status"]]
            for wheel in artifacts
            if wheel["kind"] == "wheel"
            for name, test in _tests(wheel)
        ],
    )
    print(f"\nRelease {manifest['version']} is in {short_path(out)}")


def _tests(wheel: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for test in wheel["tests"]:
        yield wheel["provider"], test
    for test in wheel.get("onnxifi", {}).get("tests", ()):
        yield label(wheel["provider"], "onnxifi"), test


def _where(test: dict[str, Any]) -> str:
    device = "-" if test["ran_on"] == "none" else f"{test['ran_on']} {test['device']}"
    if test["wine"]:
        return f"{device}, under Wine {test['wine']}"
    return f"{device}, under QEMU" if test["qemu"] else device
