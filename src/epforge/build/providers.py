"""Finds, selects and loads providers. A provider is a directory with a provider.toml."""

import argparse
import importlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from epforge.base.child import mount_package
from epforge.base.errors import HostError, UsageError
from epforge.base.files import fingerprint
from epforge.base.locations import SOURCE_ROOT, host_platform
from epforge.base.text import split_list, suggest
from epforge.build import no_sdk
from epforge.build.manifest import FILE_NAME, Manifest, read_manifest
from epforge.custom_ops import CASES_FILE
from epforge.sdk import SdkModule

#: Where `epforge new` writes, and every command looks.
LOCAL_FOLDER = Path("providers")

_BUILT_IN_FOLDER = SOURCE_ROOT / "providers"
_MANIFESTS = f"[!.]*/{FILE_NAME}"
_SDK_FUNCTIONS = [name for name in vars(SdkModule) if not name.startswith("_")]


@dataclass(frozen=True)
class Provider:
    directory: Path
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.manifest.name


def open_provider(directory: Path) -> Provider:
    _require_file(directory, FILE_NAME)
    manifest = read_manifest(directory / FILE_NAME)
    _require_file(directory, "sdk.py" if manifest.kind == "provider" else CASES_FILE)
    _require_file(directory, "CMakeLists.txt")
    return Provider(directory, manifest)


def _require_file(directory: Path, name: str) -> None:
    if not (directory / name).is_file():
        raise UsageError(
            f"The provider in {directory} has no {name}.", "`epforge new` writes an example."
        )


def discover(search_path: Iterable[Path] = ()) -> dict[str, Provider]:
    """epforge's own providers, those in ./providers, and those in or under `search_path`.

    A later of these three replaces an earlier, so that an installed epforge works in a checkout.
    """
    directories = {
        path.parent.name: path.parent
        for folder in (_BUILT_IN_FOLDER, LOCAL_FOLDER.resolve())
        for path in folder.glob(_MANIFESTS)
    }
    named: dict[str, Path] = {}
    for folder in search_path:
        for directory in _provider_directories(folder.resolve()):
            other = named.setdefault(directory.name, directory)
            if not other.samefile(directory):
                raise UsageError(
                    f"Both {other} and {directory} are the provider {directory.name}.",
                    "Rename one of them.",
                )
    return {name: open_provider(path) for name, path in sorted((directories | named).items())}


def _provider_directories(folder: Path) -> list[Path]:
    manifests = list(folder.glob(FILE_NAME)) or sorted(folder.glob(_MANIFESTS))
    if not manifests:
        problem = "has no provider" if folder.is_dir() else "is not a folder"
        raise UsageError(
            f"{folder} {problem}.",
            f"Give --provider-path the folder that has a {FILE_NAME}, or the one above it.",
        )
    return [path.parent for path in manifests]


def select(
    available: Mapping[str, Provider], words: Sequence[str] | None, target: str | None = None
) -> list[Provider]:
    """The providers that --providers names, by name. `all` means all that suit the target."""
    pairs = select_for_targets(available, words, [target or host_platform()])
    return [provider for provider, _ in pairs]


def select_for_targets(
    available: Mapping[str, Provider], words: Sequence[str] | None, targets: Sequence[str]
) -> list[tuple[Provider, str]]:
    """Each provider that --providers names, with each of `targets` that it supports.

    Without the flag, `words` is None, which selects the default providers.
    """
    names = ["all"] if words is None else split_list(words)
    if not names:
        raise UsageError("--providers names no provider.", suggest("", available, "providers"))
    for name in names:
        if name == "all":
            continue
        if name not in available:
            raise _unknown(name, available)
        manifest = available[name].manifest
        if unsupported := [target for target in targets if target not in manifest.platforms]:
            raise HostError(
                f"The provider {name} {describe_refusal(manifest, unsupported[0])}.",
                f"Its platforms are: {', '.join(manifest.platforms)}.",
            )
    suited = [
        (provider, target)
        for name, provider in available.items()
        for target in targets
        if (name in names or "all" in names) and target in provider.manifest.platforms
    ]
    if not suited:
        raise HostError(f"No provider supports {' or '.join(targets)}.", "Use Linux.")
    chosen = [
        (provider, target)
        for provider, target in suited
        if words is not None or (provider.manifest.default and is_meant(provider, available))
    ]
    if not chosen:
        raise UsageError(
            f"No provider for {' or '.join(targets)} is selected by default.",
            f"Give --providers. {suggest('', {each.name: each for each, _ in suited}, 'choices')}",
        )
    return chosen


def is_meant(provider: Provider, available: Mapping[str, Provider]) -> bool:
    """A team with its own ./providers does not mean to build, or to release, epforge's too."""
    local = LOCAL_FOLDER.resolve()
    is_epforges = provider.directory.parent == _BUILT_IN_FOLDER != local
    return not (is_epforges and any(each.directory.parent == local for each in available.values()))


def named(available: Mapping[str, Provider], words: Sequence[str] | None) -> list[Provider]:
    """The providers that --providers names, whatever their platforms."""
    names = split_list(words or ["all"])
    for name in names:
        if name not in (*available, "all"):
            raise _unknown(name, available)
    return [provider for name, provider in available.items() if name in names or "all" in names]


def describe_refusal(manifest: Manifest, target: str) -> str:
    reason = " ".join(manifest.platforms_reason.split()).rstrip(".")
    return f"does not support {target}" + (reason and f": {reason}")


def _unknown(name: str, available: Mapping[str, Provider]) -> UsageError:
    from epforge_symbols.ort_layout import EXCLUDED_PROVIDERS  # Only failures need it.

    if name in EXCLUDED_PROVIDERS:
        return UsageError(
            f"epforge has no provider {name}. Only its symbol generator, `epforge symbols`, knows "
            "that name, as a part of ONNX Runtime's source tree.",
            f"`epforge new {name}` starts such a provider. {suggest('', available, 'providers')}",
        )
    return UsageError(f"Unknown provider {name!r}.", suggest(name, available, "providers"))


def load_sdk(provider: Provider) -> SdkModule:
    """Import the provider's sdk.py, in a package of its own so that it can import its siblings."""
    path = provider.directory / "sdk.py"
    if not path.exists():
        return no_sdk
    package = f"_epforge_{provider.name}_{fingerprint(provider.directory)[:8]}"
    mount_package(package, [str(provider.directory)])
    try:
        module = importlib.import_module(f"{package}.sdk")
    except Exception as error:
        raise UsageError(
            f"{path} cannot be imported: {type(error).__name__}: {error}",
            "Set EPFORGE_TRACEBACK=1 to see where.",
        ) from error
    if missing := [name for name in _SDK_FUNCTIONS if not hasattr(module, name)]:
        raise UsageError(
            f"{path} lacks {', '.join(missing)}.", "epforge.sdk.SdkModule describes its functions."
        )
    return module


def sdk_options(
    provider: Provider, given: Mapping[str, object], *, require_device: bool
) -> argparse.Namespace:
    """What the functions of sdk.py are handed: the flags in `given`, and defaults for the rest."""
    parser = argparse.ArgumentParser(add_help=False)
    load_sdk(provider).add_arguments(parser)
    # As defaults, values that were stored as text get their flag's type again.
    parser.set_defaults(**given, require_device=require_device)
    return parser.parse_args([])
