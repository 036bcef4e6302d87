"""CANN's lines of `epforge doctor`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from epforge.sdk import Check, EpforgeError, HostError

from .discovery import HOME_VARIABLES, Selection, select_toolkit
from .driver import device_nodes, find_driver, is_link_only, missing_driver, require_access
from .environment import LIBRARY_DIR_VARIABLE
from .host import Host
from .kernels import package_name, require_kernels
from .runtime import (
    is_emulator,
    list_devices,
    own_library_dir,
    require_runtime_library,
    require_toolkit,
    toolkit_around,
)
from .toolkit import Toolkit, enclosing_install, home_of
from .versions import version_key

_OLDEST_SUPPORTED = "8.1"
_PATH_VARIABLES = (
    *HOME_VARIABLES,
    "ASCEND_OPP_PATH",
    "ASCEND_AICPU_PATH",
    "LD_LIBRARY_PATH",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
)


def examine(options: argparse.Namespace, host: Host) -> list[Check]:
    # What only a device needs is a failure only where there is one, or one was asked for.
    needed = options.require_device or bool(device_nodes(host))
    try:
        selection = select_toolkit(options, host)
    except EpforgeError as error:
        selection = Selection(None)
        checks = [_problem("toolkit", error, fatal=True)]
    else:
        checks = list(_toolkit_checks(selection, options.cann_sdk, needed))
    checks += _device_checks(selection.toolkit, host, needed, options.require_device)
    checks.append(_link_only_check(host))
    if selection.toolkit:
        checks.append(_mixture_check(selection.toolkit, host))
    return checks


def _problem(name: str, error: EpforgeError, *, fatal: bool) -> Check:
    return Check(name, "failed" if fatal else "warning", error.message, error.hint)


def _toolkit_checks(selection: Selection, cann_sdk: str, needed: bool) -> Iterator[Check]:
    required = cann_sdk == "toolkit"
    try:
        toolkit = require_toolkit(selection)
    except EpforgeError as error:
        if required or needed or selection.skipped:
            yield _problem("toolkit", error, fatal=required or needed)
        else:
            yield Check("toolkit", "ok", "None found: the build will use epforge's stub headers.")
        return

    found = f"{toolkit}, from {selection.named_by}" if selection.named_by else str(toolkit)
    if cann_sdk == "stub":
        yield Check("toolkit", "ok", f"{found}. The build will use the stub headers, as asked.")
    elif problem := toolkit.header_problem():
        if required or selection.named_by:
            yield _problem("toolkit", problem, fatal=True)
        else:
            detail = f"{problem.message} The build will use the stub headers."
            yield Check("toolkit", "warning", detail, problem.hint)
    elif version_key(toolkit.version)[:2] < version_key(_OLDEST_SUPPORTED)[:2]:
        remedy = f"Install CANN {_OLDEST_SUPPORTED} or later; this one lacks some operators."
        yield Check("toolkit", "warning", f"{found}. It is older than {_OLDEST_SUPPORTED}.", remedy)
    else:
        yield Check("toolkit", "ok", found)
    for skipped in selection.skipped:
        yield _problem("skipped toolkit", skipped, fatal=False)


def _device_checks(
    toolkit: Toolkit | None, host: Host, needed: bool, require_device: bool
) -> Iterator[Check]:
    """Follows the steps of `choose_runtime`, but goes on after a failure."""
    folder = toolkit.library_dir if toolkit else None
    try:
        if own := own_library_dir(host):
            if is_emulator(own):
                detail = f"{LIBRARY_DIR_VARIABLE} names the emulator, so no device will be used."
                override = HostError(detail, "Unset it to run on a device.")
                yield _problem("libraries", override, fatal=require_device)
            else:
                folder, toolkit, needed = own, toolkit_around(own, host), True
    except EpforgeError as error:
        yield _problem("libraries", error, fatal=True)

    if folder:
        try:
            yield Check("runtime", "ok", str(require_runtime_library(folder, toolkit, host)))
        except HostError as error:
            yield _problem("runtime", error, fatal=needed)
            folder = None

    nodes = _nodes_check(host, needed)
    chip = None
    chip_check = None
    if folder and device_nodes(host) and nodes.status == "ok":
        try:
            devices = list_devices(folder, toolkit, host)
            chip, chip_check = devices.chip, Check("chip", "ok", str(devices))
        except HostError as error:
            chip_check = _problem("chip", error, fatal=True)
    elif not needed:
        chip_check = Check("chip", "ok", "None: models will run on the emulator.")

    if toolkit:
        yield _kernels_check(toolkit, chip, needed)
    yield _driver_check(host, needed, answered=chip is not None)
    yield nodes
    yield chip_check or Check(
        "chip", "warning", "Unknown: the runtime cannot be asked.", "Mend the failures above."
    )


def _kernels_check(toolkit: Toolkit, chip: str | None, needed: bool) -> Check:
    try:
        kernels = require_kernels(toolkit, chip)
    except HostError as error:
        return _problem("kernels", error, fatal=needed)
    if kernels.version not in (None, toolkit.version):
        family = kernels.families[0] if kernels.families else None
        return Check(
            "kernels",
            "warning",
            f"Version {kernels.version}, but the toolkit is {toolkit.version}.",
            f"Install {package_name(toolkit, family)} {toolkit.version}.",
        )
    return Check("kernels", "ok", f"For {' and '.join(kernels.families) or 'an unstated chip'}")


def _driver_check(host: Host, needed: bool, *, answered: bool) -> Check:
    if driver := find_driver(host):
        return Check("driver", "ok", f"{driver.version or 'Unknown version'}, {driver.library}")
    if answered:
        return Check("driver", "ok", "Found by the system's loader")
    if needed:
        return _problem("driver", missing_driver(host), fatal=True)
    return Check("driver", "ok", "None found, and none is needed to build.")


def _nodes_check(host: Host, needed: bool) -> Check:
    try:
        return Check("device nodes", "ok", ", ".join(map(str, require_access(host))))
    except HostError as error:
        if needed or find_driver(host):
            return _problem("device nodes", error, fatal=needed)
        return Check("device nodes", "ok", f"None in {host.devices}")


def _link_only_check(host: Host) -> Check:
    folders = [entry for entry in host.search_path("LD_LIBRARY_PATH") if is_link_only(Path(entry))]
    if not folders:
        return Check("library path", "ok", "No link-only libraries")
    return Check(
        "library path",
        "warning",
        f"LD_LIBRARY_PATH has link-only libraries, which reach no device: {', '.join(folders)}",
        "Take them out of LD_LIBRARY_PATH for your own programs; epforge does so for its runs.",
    )


def _mixture_check(toolkit: Toolkit, host: Host) -> Check:
    strays = []
    for variable in _PATH_VARIABLES:
        for entry in host.search_path(variable):
            install = enclosing_install(Path(entry))
            if install and (home := home_of(install)) != toolkit.home:
                strays.append(f"{variable} ({home})")
    if not strays:
        return Check("environment", "ok", "No variable leads into another toolkit")
    return Check(
        "environment",
        "warning",
        f"Another toolkit is in {', '.join(dict.fromkeys(strays))}.",
        f"Start a new shell, and source only the set_env.sh of CANN {toolkit.version}.",
    )
