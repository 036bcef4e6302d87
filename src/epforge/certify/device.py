"""Asks a library what it runs on, and decides whether that is hardware."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from epforge.base.child import Child, ChildError
from epforge.base.errors import CheckError, HostError, UsageError
from epforge.build.providers import Provider, load_sdk
from epforge.certify.order import Order
from epforge.runtime.built import BuiltProvider
from epforge.runtime.libraries import build_info
from epforge.sdk import Certification

_EMULATOR = re.compile(rb"/libepforge_\w+_emulator\.so")
_STAND_IN = re.compile(r"\b(?:double|emulat|simulat)", re.IGNORECASE)


@dataclass(frozen=True)
class Device:
    chip: str
    ort_version: str
    #: Whether one of epforge's emulators was loaded, or the chip's name admits as much.
    is_stand_in: bool
    operators: tuple[str, ...]


def certification_of(provider: Provider) -> Certification:
    find = getattr(load_sdk(provider), "find_certification", None)
    return find() if find else Certification()


def open_device(order: Order, certification: Certification) -> tuple[BuiltProvider, Device]:
    """The provider's runtime is `hardware` only if nothing speaks against that."""
    provider, runtime = order.provider, order.runtime
    names = provider.name, provider.manifest.provider_name
    built = BuiltProvider(*names, provider.directory, order.library, runtime, order.sanitize)
    child = Child(built.environment, order.timeout, shuts_down=False)
    try:
        device: Device = child.call(_ask, built).result()
    except ChildError as error:
        raise CheckError(f"{order.library} {error.message}.", "Is the file whole?") from None

    is_listed = certification.chips is None or device.chip in certification.chips
    if runtime.kind == "hardware" and is_listed and not device.is_stand_in:
        return built, device
    if runtime.kind != "emulated":
        runtime = replace(runtime, kind="emulated", description=f"a stand-in for {device.chip}")
    if order.require_device:
        raise HostError(
            f"--require-device was given, but {provider.name} runs on {runtime.description}",
            "Run `epforge doctor` to see what is missing.",
        )
    return replace(built, runtime=runtime), device


def _ask(provider: BuiltProvider) -> Device:
    from epforge.conformance.reach import operators_of
    from epforge.smoke.plugin import ORT_VERSION, NoDeviceError, load_plugin

    try:
        plugin = load_plugin(provider.library, provider.provider_name)
    except NoDeviceError as error:
        reason = None
        with suppress(AttributeError):  # A provider need not be built on the core.
            reason = build_info(provider.library.resolve()).get("no_device_reason")
        raise HostError(f"{error.message}: {reason or 'is it the right library?'}") from None
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise UsageError(f"{provider.library} does not load: {error}") from None
    mapped = Path("/proc/self/maps").read_bytes()
    is_stand_in = bool(_EMULATOR.search(mapped) or _STAND_IN.search(plugin.chip))
    return Device(plugin.chip, ORT_VERSION, is_stand_in, tuple(operators_of(plugin)))
