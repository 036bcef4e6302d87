"""Where a library runs that was built for another platform than this host's."""

from dataclasses import replace

from epforge.base.errors import HostError
from epforge.base.targets import is_windows
from epforge.runtime.wine import find_wine
from epforge.sdk import Runtime


def as_foreign(runtime: Runtime, target: str) -> Runtime:
    """`runtime` is the provider's own answer. Nothing under QEMU or Wine counts as hardware."""
    try:
        runner = f"Wine {find_wine().version}" if is_windows(target) else "QEMU"
    except HostError as error:
        return Runtime("none", f"{error.message} {error.hint}")
    return replace(
        runtime,
        kind="none" if runtime.kind == "none" else "emulated",
        description=f"{target} under {runner}: {runtime.description}",
    )
