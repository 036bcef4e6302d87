"""How arguments go to the other machine, and how answers come back.

Arguments are pickled. Answers are JSON, so that a host cannot make this machine run anything.
"""

import io
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path, PurePath
from typing import Any

from epforge.base.progress import Progress
from epforge.runtime.machine import HERE, Machine

#: The modules whose classes an answer may hold. They are plain data.
_DATA_MODULES = {
    "epforge.runtime.machine",
    "epforge.sdk.contract",
    "epforge.verify.result",
    "epforge.verify.trial",
    "epforge.verify.verdict",
}


def name_of(path: PurePath) -> str:
    """The path that a file of ours has below the other machine's folder of files."""
    return "/" + os.path.abspath(path).lstrip("/")  # noqa: PTH100 (links stay as they are)


def pack(value: object) -> bytes:
    class Packer(pickle.Pickler):
        def persistent_id(self, each: object) -> tuple[str, str] | None:
            if isinstance(each, PurePath):
                return "path", name_of(each)
            if isinstance(each, Progress | Machine):
                return "progress" if isinstance(each, Progress) else "machine", ""
            return None

    Packer(file := io.BytesIO()).dump(value)
    return file.getvalue()


def unpack(content: bytes, files: str, progress: Progress) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, identity: tuple[str, str]) -> object:
            kind, name = identity
            return {"path": Path(files + name), "progress": progress, "machine": HERE}[kind]

    return Unpacker(io.BytesIO(content)).load()


def to_json(value: Any) -> Any:
    """Everything but a list and a scalar becomes an object whose one key is its kind."""
    if is_dataclass(value) and not isinstance(value, type):
        members = {each.name: to_json(getattr(value, each.name)) for each in fields(value)}
        return {f"{type(value).__module__}:{type(value).__name__}": members}
    if isinstance(value, dict):
        return {"dict": [[to_json(key), to_json(each)] for key, each in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": list(map(to_json, value))}
    if isinstance(value, PurePath):
        return {"path": str(value)}
    if isinstance(value, list):
        return list(map(to_json, value))
    # NumPy's scalars have this.
    return value.item() if hasattr(value, "item") else value


def from_json(value: Any, translate: Callable[[str], str]) -> Any:
    """Each text goes through `translate`."""
    if isinstance(value, list):
        return [from_json(each, translate) for each in value]
    if not isinstance(value, dict):
        return translate(value) if isinstance(value, str) else value
    [(kind, content)] = value.items()
    if build := {"dict": dict, "tuple": tuple, "path": Path}.get(kind):
        return build(from_json(content, translate))
    module, _, name = kind.partition(":")
    found = getattr(sys.modules.get(module), name, None) if module in _DATA_MODULES else None
    if not (isinstance(found, type) and is_dataclass(found) and found.__module__ == module):
        raise ValueError(f"an answer may not hold a {kind}")
    return found(**{key: from_json(each, translate) for key, each in content.items()})
