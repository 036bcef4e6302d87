"""Reads provider.toml, in which a provider states its facts."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

from epforge import __version__
from epforge.base.errors import UsageError
from epforge.base.text import suggest
from epforge.build.built_in import BuiltIn, read_built_in
from epforge.models import NAMES as MODEL_NAMES
from epforge.runtime.libraries import FOLDER_KINDS, Kind

FILE_NAME = "provider.toml"
SCHEMA = 1
#: epforge's own, and so that of the core in every library.
CORE_LICENSE = "MIT"
PLATFORMS = tuple(
    f"{system}-{machine}"
    for system in ("linux", "macos", "windows")
    for machine in ("x86_64", "aarch64")
)

_SIZE_LIMIT = 64 * 1024
_NAME_LIMIT = 40
_NO_BUILT_IN = BuiltIn()
_VERSIONS = r" *(?:[<>]=?|[=!~]=) *\d[\w.*]*"
_REQUIREMENT = rf"[A-Za-z0-9][\w.-]*(?:\[[\w., -]+\])?(?:{_VERSIONS}(?: *,{_VERSIONS})*)?(?: *;.+)?"
# A library of custom operators has none of these.
_PROVIDER_KEYS = ("provider_name", "smoke_models", "stands_in_for")
# epforge_core and the like are CMake targets, and epforge_symbols is a Python package.
_RESERVED_NAMES = re.compile(r"all|common|symbols|core(_.*)?")


@dataclass(frozen=True)
class Manifest:
    name: str
    #: The name by which ONNX Runtime knows the provider.
    provider_name: str
    description: str
    platforms: tuple[str, ...]
    smoke_models: tuple[str, ...]
    #: Why it has no other platforms, for whoever asks for one.
    platforms_reason: str = ""
    #: Whether commands select it when --providers is not given.
    default: bool = True
    #: Requirements, as pip spells them, of its wheel.
    wheel_dependencies: tuple[str, ...] = ()
    kind: Kind = "provider"
    #: Of its libraries and its releases.
    version: str = __version__
    #: Of the folder's own code, as an SPDX expression.
    license: str = CORE_LICENSE
    #: The provider in ORT's own sources that applications may ask for, and get this one.
    stands_in_for: BuiltIn = _NO_BUILT_IN

    @property
    def release_license(self) -> str:
        """A release has epforge's code too."""
        if self.license == CORE_LICENSE:
            return CORE_LICENSE
        return f"({self.license}) AND {CORE_LICENSE}"


def name_problem(name: str) -> tuple[str, str] | None:
    """Why `name` cannot name a folder, a CMake target and a wheel, and what to try."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        return (
            f"the name {name!r} is not usable",
            "Use lower-case letters, digits and _ between them, and start with a letter.",
        )
    if len(name) > _NAME_LIMIT:
        return f"the name has more than {_NAME_LIMIT} characters", "Choose a shorter one."
    if _RESERVED_NAMES.fullmatch(name):
        return f"the name {name!r} is reserved", "Choose another."
    return None


def read_manifest(path: Path) -> Manifest:
    table = _Table(path)
    table.check_keys(["schema", *(field.name for field in fields(Manifest))])
    kind = table.kind()
    is_provider = kind == "provider"
    left_out = () if is_provider else _PROVIDER_KEYS
    required = [field.name for field in fields(Manifest) if field.default is MISSING]
    table.require(["schema", *(key for key in required if key not in left_out)])
    for key in filter(table.__contains__, left_out):
        table.refuse(f"{key} has no meaning for the kind {kind}", "Remove it.")
    name = table.text("name")
    if problem := name_problem(name):
        table.refuse(*problem)
    if name != path.parent.name:
        table.refuse(
            f"the name is {name!r}, but the folder is {path.parent.name!r}", "Make them the same."
        )
    return Manifest(
        name=name,
        provider_name=table.identifier("provider_name") if is_provider else "",
        description=table.text("description"),
        platforms=table.choices("platforms", PLATFORMS),
        smoke_models=table.choices("smoke_models", MODEL_NAMES) if is_provider else (),
        platforms_reason=table.text("platforms_reason") if "platforms_reason" in table else "",
        default=table.flag("default", otherwise=True),
        wheel_dependencies=table.requirements("wheel_dependencies"),
        kind=kind,
        version=table.version("version") if "version" in table else __version__,
        license=table.license("license") if "license" in table else CORE_LICENSE,
        stands_in_for=table.built_in("stands_in_for"),
    )


class _Table:
    """The keys of one file, read by type."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            self.refuse("it is not a regular file", "Is it the right file?")
        if path.stat().st_size > _SIZE_LIMIT:
            self.refuse(f"it is larger than {_SIZE_LIMIT // 1024} KiB", "Is it the right file?")
        try:
            self.values: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            self.refuse("it is not UTF-8 text", "Save it as UTF-8.")
        except (ValueError, RecursionError) as error:
            self.refuse(f"it is not valid TOML: {error}", 'Write each line as key = "value".')

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def refuse(self, problem: str, hint: str) -> NoReturn:
        raise UsageError(f"{self.path}: {problem}.", hint)

    def check_keys(self, known: Collection[str]) -> None:
        # The schema comes first, because a later one may have keys that this one lacks.
        schema = self.values.get("schema", SCHEMA)
        if type(schema) is not int or schema != SCHEMA:
            newer = type(schema) is int and schema > SCHEMA
            self.refuse(
                f"its schema is {schema!r}, and this epforge reads schema {SCHEMA}",
                "Upgrade epforge." if newer else f"Write `schema = {SCHEMA}`.",
            )
        for key in self.values:
            if key not in known:
                self.refuse(f"unknown key {key!r}", suggest(key, known, "keys"))

    def require(self, keys: Collection[str]) -> None:
        if missing := [key for key in keys if key not in self]:
            self.refuse(f"it lacks {', '.join(missing)}", "`epforge new` writes an example.")

    def kind(self) -> Kind:
        given = self.text("kind").lower() if "kind" in self else FOLDER_KINDS[0]
        if given not in FOLDER_KINDS:
            self.refuse(f"kind is {given!r}", suggest(given, FOLDER_KINDS, "kinds"))
        return given

    def text(self, key: str) -> str:
        value = self.values[key]
        if not isinstance(value, str) or not value.strip():
            self.refuse(f"{key} is {value!r}, not a text", f'Write `{key} = "..."`.')
        return value.strip()

    def flag(self, key: str, *, otherwise: bool) -> bool:
        value = self.values.get(key, otherwise)
        if not isinstance(value, bool):
            self.refuse(f"{key} is {value!r}", f"Write `{key} = true` or `{key} = false`.")
        return value

    def requirements(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key, [])
        example = f'Write, for example, `{key} = ["numpy>=2"]`.'
        if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            self.refuse(f"{key} is {value!r}, not a list of texts", example)
        for item in value:
            # Importing `packaging` for all of PEP 508 would slow every command.
            if not re.fullmatch(_REQUIREMENT, item.strip(), re.ASCII):
                self.refuse(f"{key} has {item!r}, which is not a name with versions", example)
        return tuple(item.strip() for item in value)

    def version(self, key: str) -> str:
        # pip, CMake and ONNX Runtime each have further forms, but share only this one.
        value = self.text(key)
        if not re.fullmatch(r"(0|[1-9]\d{0,8})(\.(0|[1-9]\d{0,8})){2}", value, re.ASCII):
            self.refuse(f"{key} is {value!r}", f'Write three numbers, such as `{key} = "1.0.0"`.')
        return value

    def license(self, key: str) -> str:
        from packaging import licenses  # Slow to import, and most files lack the key.

        try:
            return licenses.canonicalize_license_expression(self.text(key))
        except licenses.InvalidLicenseExpression:
            self.refuse(
                f"{key} is {self.values[key]!r}, not an SPDX expression",
                'Write, for example, "Apache-2.0" or "LicenseRef-Proprietary".',
            )

    def built_in(self, key: str) -> BuiltIn:
        return read_built_in(self.values[key], self.refuse) if key in self else _NO_BUILT_IN

    def identifier(self, key: str) -> str:
        value = self.text(key)
        if not re.fullmatch(r"[A-Za-z]\w*", value, re.ASCII):
            self.refuse(
                f"{key} is {value!r}", "Use letters, digits and _, and start with a letter."
            )
        return value

    def choices(self, key: str, known: Collection[str]) -> tuple[str, ...]:
        value = self.values[key]
        if not (value and isinstance(value, list) and all(isinstance(v, str) for v in value)):
            self.refuse(
                f"{key} is {value!r}, not a list of one or more texts",
                f'Write, for example, `{key} = ["{next(iter(known))}"]`.',
            )
        chosen = tuple(dict.fromkeys(item.strip().lower() for item in value))
        for item in chosen:
            if item not in known:
                self.refuse(f"{key} has the unknown value {item!r}", suggest(item, known, "values"))
        return chosen
