"""The files that a command reads, which none of its outputs may replace."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from epforge.base import checksums
from epforge.build.manifest import FILE_NAME
from epforge.build.ownership import built_files
from epforge.build.providers import discover
from epforge.cli import arguments
from epforge.fetch import bundle

_FILE_OPTIONS = ("from_json", "library", "ops_config", "source")
_LIST_OPTIONS = ("configs", "custom_ops")
_PROVIDER_SOURCES = (FILE_NAME, "CMakeLists.txt", "symbols.txt", "*.py", "*.cc", "*.h", "*.cmake")


def files_read(options: argparse.Namespace, models: Iterable[Path | None] = ()) -> Iterator[Path]:
    """For `models`, and for whichever of the shared flags the command has."""
    given = {name: value for name, value in vars(options).items() if value}
    yield from (given[name] for name in _FILE_OPTIONS if name in given)
    yield from (path for name in _LIST_OPTIONS for path in given.get(name, ()))
    if offline := given.get("offline"):
        yield from (offline / bundle.INDEX, offline / checksums.FILE_NAME)
        yield from (path for name in bundle.FOLDERS for path in (offline / name).rglob("*"))
    if headers := given.get("ort_include"):
        yield from headers.rglob("*.h")
    if "build_dir" in options:
        yield from built_files(arguments.chosen_tree(options))
        for provider in discover(options.provider_path).values():
            yield from (
                p for pattern in _PROVIDER_SOURCES for p in provider.directory.rglob(pattern)
            )

    for model in filter(None, models):
        from epforge.models.user import storage  # It imports ONNX.

        yield from storage.model_files(model)
        if "inputs" in given:
            yield from storage.data_set_files(given["inputs"])
