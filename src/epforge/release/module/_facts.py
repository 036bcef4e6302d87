"""What differs between providers. epforge writes facts.json from the provider's provider.toml."""

import json
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
PACKAGE = FOLDER.name


@dataclass(frozen=True)
class BuiltIn:
    """The provider in ONNX Runtime's own sources that this one stands in for."""

    #: Empty if there is none.
    name: str
    device: str
    memory: str
    ignored_options: list[str]
    unsupported_options: list[str]
    translated_options: dict[str, str]


@dataclass(frozen=True)
class Facts:
    version: str
    ep_name: str
    oldest_ort: str
    built_in: BuiltIn
    #: After `epforge develop`: the library in the build tree, and the variables that it runs with.
    library: str
    environment: dict[str, str]


_stored = json.loads((FOLDER / "facts.json").read_bytes())
FACTS = Facts(**_stored | {"built_in": BuiltIn(**_stored["built_in"])})
#: The names by which a session can ask for this provider.
NAMES = [name for name in (FACTS.built_in.name, FACTS.ep_name) if name]
