"""Reads a model's files, and names what is wrong with one that cannot be used."""

import re
import struct
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from epforge.base.child import announce
from epforge.base.errors import CheckError, EpforgeError, UsageError
from epforge.base.text import printable
from epforge.models.user.graphs import stored_tensors
from epforge.models.user.storage import leaves_folder
from epforge.models.user.subject import Subject, check_model_file
from epforge.smoke.plugin import register_custom_ops

_LFS_POINTER = b"version https://git-lfs"
#: The place and size of the table of sections, with which a library ends.
_ELF_HEADER = struct.Struct("<40xQ10xHH2x")
_PROTOBUF_LIMIT = 2**31
_AGAIN = "Download or export it again."
_NEW_LIBRARY = "`epforge new NAME --kind custom-ops` starts such a library."

_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:")
_SOURCE_PLACE = re.compile(r"\S+\.(?:cc|h):\d+ (?:.*? was false\. |.*?\)(?: const)? (?=[A-Z]))?")
_NEWEST_OPSET = re.compile(r"support for domain (\S*) is till opset (\d+)")
_NEWEST_IR = re.compile(r"max supported IR version: (\d+)")
_INVALID = re.compile(r"Load model from|INVALID_GRAPH|INVALID_PROTOBUF|Failed to load model")


class TooNewError(UsageError):
    """The model's opset or IR version is beyond what ORT reads."""


def open_subject(subject: Subject) -> onnx.ModelProto:
    """Its custom operators stay loaded, so this is for a process that serves one subject."""
    for library in subject.custom_ops:
        announce(f"loading {printable(str(library))}")
        load_custom_ops(library)
    announce("reading the model")
    return load_model(subject.path)


def load_model(path: Path) -> onnx.ModelProto:
    """External data is checked, and left in its files."""
    check_model_file(path)
    start = _start_of(path, f"The model {path}")
    if start[4:8] == b"ORTM":
        raise UsageError(f"The model {path} is in ORT's own format.", "Give the .onnx original.")
    if path.stat().st_size >= _PROTOBUF_LIMIT:
        raise UsageError(
            f"The model {path} has 2 GB or more in one file, which ONNX cannot read.",
            "Export it with external data.",
        )
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    # The opsets come last, so a file that ends between two fields lacks them.
    if not model.HasField("graph") or not model.opset_import:
        size = path.stat().st_size
        raise UsageError(
            f"The model {path} is truncated, or is not an ONNX model: it has {size:,} bytes.",
            _AGAIN,
        )
    _check_external_data(model, path)
    return model


def load_custom_ops(library: Path) -> None:
    subject = f"The library {library} of --custom-ops"
    header = _start_of(library, subject)
    if len(header) < _ELF_HEADER.size or not header.startswith(b"\x7fELF\x02"):
        raise UsageError(f"{subject} is not a shared library for 64-bit Linux.", _NEW_LIBRARY)
    # The loader would crash on it.
    offset, entry_size, entries = _ELF_HEADER.unpack(header)
    if library.stat().st_size < offset + entry_size * entries:
        raise UsageError(f"{subject} is truncated.", "Copy or build it again.")
    try:
        register_custom_ops(library)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        message = ort_message(error)
        if "undefined symbol: RegisterCustomOps" in message:
            raise UsageError(
                f"{subject} does not export RegisterCustomOps.", _NEW_LIBRARY
            ) from None
        raise UsageError(f"{subject} did not load: {message}") from None


def _start_of(path: Path, subject: str) -> bytes:
    with path.open("rb") as file:
        start = file.read(_ELF_HEADER.size)
    if start.startswith(_LFS_POINTER):
        raise UsageError(
            f"{subject} is a Git LFS pointer, and not the file itself.",
            "Run `git lfs install` and `git lfs pull` in its repository.",
        )
    return start


def _check_external_data(model: onnx.ModelProto, path: Path) -> None:
    ends: dict[str, int] = {}
    for tensor in filter(uses_external_data, stored_tensors(model)):
        place = ExternalDataInfo(tensor)
        end = (place.offset or 0) + (place.length or 0)
        ends[place.location] = max(end, ends.get(place.location, 0))
    for location, end in ends.items():
        data = path.parent / location
        subject = f"The external data {data} of the model {path}"
        if leaves_folder(location):
            raise UsageError(
                f"{subject} lies outside the model's folder, which ONNX forbids.", _AGAIN
            )
        if not data.is_file():
            raise UsageError(f"{subject} is missing.", "Put it beside the model, under that name.")
        _start_of(data, subject)
        if (size := data.stat().st_size) < end:
            raise UsageError(f"{subject} is truncated: it has {size:,} of {end:,} bytes.", _AGAIN)


def ort_message(error: Exception) -> str:
    """Without the status codes and the places in ORT's source."""
    return " ".join(_SOURCE_PLACE.sub("", _STATUS.sub("", str(error))).split())


def opening_error(path: Path, error: Exception) -> EpforgeError:
    """What to tell the user when ORT fails to open a model that `load_model` has read."""
    message = ort_message(error)
    if too_new := _NEWEST_OPSET.search(message) or _NEWEST_IR.search(message):
        model = load_model(path)
        opsets = {each.domain or "ai.onnx": each.version for each in model.opset_import}
        if too_new.re is _NEWEST_OPSET:
            domain = too_new[1] or "ai.onnx"
            version = f"opset {opsets.get(domain)} of {domain}"
        else:
            version = f"IR version {model.ir_version} (with opset {opsets.get('ai.onnx')})"
        return TooNewError(
            f"The model {path} has {version}, which is too new: "
            f"ONNX Runtime reads up to {too_new.groups()[-1]}.",
            "Export it for an older one.",
        )
    if "The provider option" in message:
        return UsageError(message[message.index("The provider option") :], "Check --option.")
    if _INVALID.search(str(error)):
        unknown = "is not a registered function/op" in message
        hint = "If that is a custom operator, give its library with --custom-ops." * unknown
        return UsageError(f"ONNX Runtime rejects the model {path}: {message}", hint)
    return CheckError(f"ONNX Runtime cannot open the model {path}: {message}")
