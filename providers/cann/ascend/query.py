"""Asking the runtime for devices, in a child process because a bad driver can crash or hang it."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from epforge.sdk import ChildError, HostError, announce, probe

from .driver import DRIVER_LIBRARY, missing_driver
from .host import Host

_REMEDY = (
    "Check that `npu-smi info` shows a healthy device that no other container holds, and that the "
    "driver's version suits the toolkit's. CANN's logs are in ~/ascend/log."
)


@dataclass(frozen=True)
class Devices:
    count: int
    #: Empty if the runtime does not tell.
    chip: str

    def __str__(self) -> str:
        return f"{self.count} x {self.chip or 'an unnamed Ascend chip'}"


def query_devices(library: Path, environment: Mapping[str, str], host: Host) -> Devices:
    """At least one device, or a `HostError` that says why there is none."""
    variables = {**host.environment, **environment}
    try:
        devices = probe(_ask, library, environment=variables, timeout=host.query_timeout)
    except ChildError as error:
        raise HostError(f"CANN's runtime {error.message}.", _REMEDY) from None
    except OSError as error:
        if f"{DRIVER_LIBRARY}: cannot open shared object file: No such file" in str(error):
            raise missing_driver(host) from None
        reason = " ".join(str(error).split())[:600]
        raise HostError(f"CANN's runtime could not list devices: {reason}", _remedy(host)) from None
    if devices.count == 0:
        raise HostError("CANN's runtime counts 0 devices.", _remedy(host))
    return devices


def _ask(library: Path) -> Devices:
    announce("listing devices")
    acl = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    acl.aclGetRecentErrMsg.restype = ctypes.c_char_p
    acl.aclrtGetSocName.restype = ctypes.c_char_p

    def call(name: str, argument: object) -> None:
        if status := getattr(acl, name)(argument):
            detail = (acl.aclGetRecentErrMsg() or b"").decode(errors="replace")
            raise OSError(f"{name} returned {status}. {detail}")

    count = ctypes.c_uint32()
    call("aclInit", None)
    call("aclrtGetDeviceCount", ctypes.byref(count))
    if count.value and not acl.aclrtGetSocName():
        call("aclrtSetDevice", 0)  # Slow, so only if the runtime cannot name the chip without it.
    return Devices(count.value, (acl.aclrtGetSocName() or b"").decode(errors="replace"))


def _remedy(host: Host) -> str:
    visible = host.environment.get("ASCEND_RT_VISIBLE_DEVICES")
    if visible is None:
        return _REMEDY
    return f"ASCEND_RT_VISIBLE_DEVICES is {visible!r}: correct or unset it. {_REMEDY}"
