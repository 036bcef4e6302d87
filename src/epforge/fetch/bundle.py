"""Reads an offline bundle. It runs before anything is installed, on the standard library alone.

bundle.json            what it was gathered for
wheels/                Python packages
conda/<subdir>/        conda-forge packages, laid out as a channel
sdk/<provider>/        what the provider's sdk.py would download
python/<target>.tar.gz conda-forge's Python, if it carries one
SHA256SUMS             all of the above, with bundle.json last
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from epforge.base import checksums
from epforge.base.errors import UsageError

SCHEMA = 1
INDEX = "bundle.json"
FOLDERS = ("conda", "python", "sdk", "wheels")

_GATHER_AGAIN = "Make a new bundle with `epforge fetch`"


@dataclass(frozen=True)
class Bundle:
    root: Path
    providers: tuple[str, ...]
    targets: tuple[str, ...]
    #: Such as "3.11".
    python: str
    has_compiler: bool

    @property
    def channel(self) -> str:
        return str(self.root / "conda")

    def pip_arguments(self) -> list[str]:
        # As a URL, because pip splits a path at its spaces.
        return ["--no-index", "--find-links", (self.root / "wheels").as_uri()]

    def require(self, *, host: str, providers: Iterable[str] = ()) -> None:
        for wanted, present, flag in (
            ([host], self.targets, "--target"),
            (providers, self.providers, "--providers"),
        ):
            if missing := [each for each in wanted if each not in present]:
                raise UsageError(
                    f"The bundle {self.root} is for {', '.join(present)}, and not {missing[0]}.",
                    f"{_GATHER_AGAIN} {flag} {missing[0]}.",
                )

    def require_python(self, version: str) -> None:
        if version != self.python:
            raise UsageError(
                f"The bundle {self.root} is for Python {self.python}, and this is {version}.",
                f"Name a Python {self.python} in EPFORGE_PYTHON. Or: {_GATHER_AGAIN} "
                f"--python {version}, or --with-python.",
            )


def open_bundle(root: Path) -> Bundle:
    """Refuses a bundle that is not exactly what was gathered."""
    root = root.absolute()
    if not (root / checksums.FILE_NAME).is_file():
        raise UsageError(
            f"{root / checksums.FILE_NAME} is missing.",
            "Give --offline the whole folder that `epforge fetch` wrote.",
        )
    # File managers leave hidden files of their own, which nothing here reads.
    present = [path for name in FOLDERS for path in sorted((root / name).rglob("[!.]*"))]
    if problem := checksums.find_problem(root, [root / INDEX, *filter(Path.is_file, present)]):
        raise UsageError(
            f"The bundle cannot be used: {problem}.", "Copy the bundle again, or make a new one."
        )
    index = json.loads((root / INDEX).read_bytes())
    if index["schema"] != SCHEMA:
        raise UsageError(
            f"{root / INDEX} has schema {index['schema']}, and this epforge reads {SCHEMA}.",
            f"Use the epforge that made it, which is {index['epforge']}.",
        )
    return Bundle(
        root, tuple(index["providers"]), tuple(index["targets"]), index["python"], index["compiler"]
    )
