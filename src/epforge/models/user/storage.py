"""Which files hold a model or a set of inputs."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import uses_external_data

from epforge.models.user.graphs import stored_tensors


def model_files(path: Path) -> Iterator[Path]:
    """The model and its external data. What is wrong with them is for its reader to say."""
    yield path
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError):
        return
    yield from _external_data(stored_tensors(model), path.parent)


def data_set_files(path: Path) -> Iterator[Path]:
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
            yield from _external_data([tensor], folder)


def data_set_folders(folder: Path) -> list[Path]:
    return _numbered(folder, r"test_data_set_(\d+)") or [folder]


def tensor_files(folder: Path, kind: str) -> list[Path]:
    """`kind` is "input" or "output"."""
    return _numbered(folder, rf"{kind}_(\d+)\.pb")


def _numbered(folder: Path, pattern: str) -> list[Path]:
    matches = ((re.fullmatch(pattern, path.name), path) for path in folder.iterdir())
    return [path for _, path in sorted((int(found[1]), path) for found, path in matches if found)]


def _external_data(tensors: Iterable[onnx.TensorProto], folder: Path) -> set[Path]:
    entries = (
        entry for each in filter(uses_external_data, tensors) for entry in each.external_data
    )
    return {folder / os.fsdecode(entry.value) for entry in entries if entry.key == "location"}
