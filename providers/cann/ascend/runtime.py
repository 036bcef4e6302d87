"""Deciding whether the provider runs on a device or on the emulator."""

from pathlib import Path
from typing import TYPE_CHECKING

from epforge.sdk import EpforgeError, HostError, Runtime, UsageError

from .chips import DEFAULT_CHIP
from .discovery import Selection
from .driver import device_nodes, find_driver, is_link_only, require_access
from .environment import LIBRARY_DIR_VARIABLE, hardware_environment, inherited_library_path
from .files import children, exists, resolve
from .host import Host
from .kernels import require_kernels
from .toolkit import Toolkit, enclosing_install, open_toolkit, runtime_library

if TYPE_CHECKING:
    from .query import Devices

_SOC_VARIABLE = "EPFORGE_CANN_EMULATOR_SOC"


def choose_runtime(selection: Selection, soc: str | None, build_dir: Path, host: Host) -> Runtime:
    if folder := own_library_dir(host):
        if is_emulator(folder):
            return _emulated(folder, soc, f"{LIBRARY_DIR_VARIABLE} names the emulator.", host)
        try:
            return _hardware(folder, toolkit_around(folder, host), host)
        except HostError as error:
            return Runtime("none", f"{LIBRARY_DIR_VARIABLE} names {folder}. {_tell(error)}")

    if not device_nodes(host):
        return emulator_of(build_dir, soc, _why_no_device(selection, host), host)
    try:
        toolkit = require_toolkit(selection)
        return _hardware(toolkit.library_dir, toolkit, host)
    except EpforgeError as error:
        reason = f"this machine's Ascend device CANNOT BE USED. {_tell(error)}"
        return emulator_of(build_dir, soc, reason, host)


def emulator_of(build_dir: Path, soc: str | None, reason: str, host: Host) -> Runtime:
    return _emulated(build_dir.absolute() / "emulator/cann", soc, reason, host)


def own_library_dir(host: Host) -> Path | None:
    """The folder of libraries that the user chose, which overrides the toolkit's."""
    value = host.environment.get(LIBRARY_DIR_VARIABLE)
    if not value:
        return None
    folder = Path(value).absolute()
    hint = "Name a toolkit's lib64 or a build's emulator/cann, or unset it."
    if runtime_library(folder) is None:
        raise UsageError(
            f"{LIBRARY_DIR_VARIABLE} names {folder}, which has no libascendcl.so or libacl_rt.so.",
            hint,
        )
    if is_link_only(folder):
        raise UsageError(
            f"{LIBRARY_DIR_VARIABLE} names {folder}, whose libraries are for linking only.", hint
        )
    return folder


def is_emulator(folder: Path) -> bool:
    """Also true of a folder of links to the emulator's libraries."""
    library = runtime_library(folder)
    return library is not None and any(
        exists(path.with_name("EMULATED")) for path in (library, resolve(library))
    )


def toolkit_around(folder: Path, host: Host) -> Toolkit | None:
    install = enclosing_install(folder)
    return open_toolkit(install, host.architecture) if install else None


def require_toolkit(selection: Selection) -> Toolkit:
    if selection.toolkit:
        return selection.toolkit
    if selection.skipped:
        raise selection.skipped[0]
    raise HostError(
        "No CANN toolkit was found.",
        "Install the toolkit and its kernels package, or name its folder with --cann-home.",
    )


def require_runtime_library(folder: Path, toolkit: Toolkit | None, host: Host) -> Path:
    if toolkit and toolkit.architecture != host.architecture:
        raise HostError(
            f"{toolkit} is for {toolkit.architecture}, and this machine is {host.architecture}.",
            f"Install the toolkit for {host.architecture}.",
        )
    library = runtime_library(folder)
    if library is None or not exists(folder / "libnnopbase.so"):
        missing = "libnnopbase.so" if library else "libascendcl.so or libacl_rt.so"
        raise HostError(f"{folder} has no {missing}.", "Reinstall the toolkit.")
    if is_emulator(folder):
        raise HostError(f"{folder} has the emulator's libraries.", "Name a real toolkit.")
    return library


def list_devices(folder: Path, toolkit: Toolkit | None, host: Host) -> "Devices":
    """What the runtime in `folder` reports. It is asked only if it could reach a device."""
    require_access(host)
    library = require_runtime_library(folder, toolkit, host)

    from .query import query_devices  # Most builds have no device, and need not import this.

    # A driver that was not found may yet be known to the loader, so the runtime has the last word.
    environment = hardware_environment(folder, toolkit, find_driver(host), host)
    return query_devices(library, environment, host)


def _hardware(folder: Path, toolkit: Toolkit | None, host: Host) -> Runtime:
    devices = list_devices(folder, toolkit, host)
    if toolkit:
        require_kernels(toolkit, devices.chip)
    driver = find_driver(host)
    return Runtime(
        "hardware",
        f"{devices}, with {toolkit or folder}",
        hardware_environment(folder, toolkit, driver, host),
        (*_libraries_in(folder), *([driver.library] if driver else [])),
    )


def _emulated(folder: Path, soc: str | None, reason: str, host: Host) -> Runtime:
    chip = soc or host.environment.get(_SOC_VARIABLE) or DEFAULT_CHIP
    environment = {LIBRARY_DIR_VARIABLE: str(folder), _SOC_VARIABLE: chip}
    # A sourced toolkit has libraries of the same names as the emulator's.
    library_path = inherited_library_path(None, host)
    if library_path != host.search_path("LD_LIBRARY_PATH"):
        environment["LD_LIBRARY_PATH"] = ":".join(library_path)
    return Runtime("emulated", f"emulated {chip}: {reason}", environment, _libraries_in(folder))


def _why_no_device(selection: Selection, host: Host) -> str:
    missing = "driver or device" if selection.toolkit and not find_driver(host) else "device"
    sentences = [f"there is no Ascend {missing} ({host.devices}/davinci<N>)."]
    # A toolkit that was passed over is told too, so that building on the stubs is no surprise.
    sentences += [error.message for error in selection.skipped]
    if selection.toolkit and (problem := selection.toolkit.header_problem()):
        sentences.append(problem.message)
    return " ".join(sentences)


def _libraries_in(folder: Path) -> tuple[Path, ...]:
    stems = ("libacl_rt", "libascendcl", "libnnopbase", "libopapi", "libepforge")
    return tuple(
        path
        for path in children(folder)
        if path.suffix == ".so" and path.name.startswith(stems) and exists(path)
    )


def _tell(error: EpforgeError) -> str:
    return f"{error.message} {error.hint}"
