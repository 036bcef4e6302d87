"""Which files hold a model or a set of inputs."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data

from epforge.base.errors import UsageError
from epforge.models.user.graphs import stored_tensors


def model_files(path: Path, *, confined: bool = False) -> Iterator[Path]:
    """The model and its external data. What is wrong with them is for its reader to say.

    `confined` is for files that go elsewhere before they are read: it refuses data from outside.
    """
    yield path
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError):
        return
    yield from _external_data(stored_tensors(model), path, confined)


def data_set_files(path: Path, *, confined: bool = False) -> Iterator[Path]:
    """What is read for --inputs."""
    if not path.is_dir():
        yield path
        return
    for folder in data_set_folders(path):
        for file in (*tensor_files(folder, "input"), *tensor_files(folder, "output")):
            yield file
            try:
                tensor = onnx.load_tensor(file, format="protobuf")
            except (DecodeError, OSError):
                continue
            yield from _external_data([tensor], file, confined)


def data_set_folders(folder: Path) -> list[Path]:
    return _numbered(folder, r"test_data_set_(\d+)") or [folder]


def tensor_files(folder: Path, kind: str) -> list[Path]:
    """`kind` is "input" or "output"."""
    return _numbered(folder, rf"{kind}_(\d+)\.pb")


def _numbered(folder: Path, pattern: str) -> list[Path]:
    matches = ((re.fullmatch(pattern, path.name), path) for path in folder.iterdir())
    return [path for _, path in sorted((int(found[1]), path) for found, path in matches if found)]


def leaves_folder(location: str) -> bool:
    return Path(location).is_absolute() or ".." in Path(location).parts


def _is_linked_out(data: Path, owner: Path) -> bool:
    # In a download cache, a model and its data are both links into one other folder.
    folders = (owner.parent.resolve(), owner.resolve().parent)
    return data.is_file() and not any(map(data.resolve().is_relative_to, folders))


def _external_data(tensors: Iterable[onnx.TensorProto], owner: Path, confined: bool) -> set[Path]:
    entries = (
        entry for each in filter(uses_external_data, tensors) for entry in each.external_data
    )
    locations = {os.fsdecode(entry.value) for entry in entries if entry.key == "location"}
    for location in sorted(locations) if confined else ():
        if leaves_folder(location) or _is_linked_out(owner.parent / location, owner):
            raise UsageError(
                f"The external data {location!r} of {owner} lies outside that file's folder, "
                "which ONNX forbids.",
                "Download or export it again.",
            )
    return {owner.parent / location for location in locations}
