"""The driver's libraries and its device nodes."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from epforge.sdk import HostError

from .files import children, exists, resolve
from .host import Host
from .info import read_value

DRIVER_LIBRARY = "libascend_hal.so"

_MANAGER_NODE = "davinci_manager"
# Not every product has these, but where they exist the runtime opens them.
_OPTIONAL_NODES = ("devmm_svm", "hisi_hdc")


@dataclass(frozen=True)
class Driver:
    library: Path
    library_dirs: tuple[Path, ...]
    version: str | None = None


def is_link_only(folder: Path) -> bool:
    """Whether `folder` has CANN's empty stand-ins, which load but reach no device."""
    # They lie in devlib or stub, or up to two levels below, as in devlib/linux/aarch64.
    if not {"devlib", "stub"} & {*folder.parts[-3:], *resolve(folder).parts[-3:]}:
        return False
    names = (DRIVER_LIBRARY, "libascendcl.so", "libacl_rt.so", "libnnopbase.so", "libruntime.so")
    return any(exists(folder / name) for name in names)


def find_driver(host: Host) -> Driver | None:
    prefixes = [host.system_prefix]
    with suppress(HostError):  # Containers often lack the record, and only root may read some.
        if recorded := read_value(host.driver_record, "Driver_Install_Path_Param"):
            prefixes.insert(0, Path(recorded))
    for prefix in prefixes:
        libraries = prefix / "driver/lib64"
        folders = (libraries, libraries / "common", libraries / "driver")
        for folder in folders:
            if exists(folder / DRIVER_LIBRARY):
                return Driver(folder / DRIVER_LIBRARY, folders, _version(prefix))
    for folder in map(Path, host.search_path("LD_LIBRARY_PATH")):
        if exists(folder / DRIVER_LIBRARY) and not is_link_only(folder):
            return Driver(folder / DRIVER_LIBRARY, (folder,))
    return None


def missing_driver(host: Host) -> HostError:
    return HostError(
        f"The Ascend driver ({DRIVER_LIBRARY}) was not found.",
        f"Install the driver. In a container, mount the host's {host.system_prefix}/driver.",
    )


def device_nodes(host: Host) -> list[Path]:
    return [node for node in children(host.devices) if re.fullmatch(r"davinci[0-9]+", node.name)]


def require_access(host: Host) -> list[Path]:
    """The device nodes that this user may open, or a `HostError` if no device can be reached."""
    nodes = device_nodes(host)
    manager = host.devices / _MANAGER_NODE
    if not nodes or not exists(manager):
        missing = manager if nodes else host.devices / "davinci<N>"
        raise HostError(
            f"There is no {missing}.",
            "Check that `npu-smi info` lists a device. Start a container with --device for each of "
            f"davinci<N>, {_MANAGER_NODE}, {' and '.join(_OPTIONAL_NODES)} in {host.devices}.",
        )
    usable = [node for node in nodes if _may_open(node)]
    shared = [manager, *(host.devices / name for name in _OPTIONAL_NODES)]
    closed = [
        node for node in (shared if usable else nodes) if exists(node) and not _may_open(node)
    ]
    if closed:
        raise HostError(
            f"This user may not read and write {', '.join(map(str, closed))}.",
            _access_remedy(closed[0]),
        )
    return usable


def _may_open(node: Path) -> bool:
    return os.access(node, os.R_OK | os.W_OK)


def _access_remedy(node: Path) -> str:
    status = node.stat()
    if status.st_gid == 0 or status.st_mode & 0o060 != 0o060:
        return "Ask an administrator to open the nodes to the driver's group, and join that group."
    try:
        group = node.group()
    except KeyError:
        return f"Join the group {status.st_gid}; for a container, --group-add {status.st_gid}."
    return f"Run `sudo usermod -aG {group} $USER` and log in again."


def _version(prefix: Path) -> str | None:
    with suppress(HostError):  # Containers often mount the libraries alone.
        return read_value(prefix / "driver/version.info", "Version")
    return None
