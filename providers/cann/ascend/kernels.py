"""The kernels package, which is installed apart from the toolkit and serves one family of chips."""

from dataclasses import dataclass

from epforge.sdk import HostError

from .chips import family_of
from .files import children, exists
from .info import read_value
from .toolkit import OPERATOR_LIBRARIES, OPERATORS, Toolkit
from .versions import version_key

_FAMILY_SPELLINGS = {"910_93": "A3", "a3": "A3", "910_95": "950"}


@dataclass(frozen=True)
class Kernels:
    #: Empty if the package does not tell.
    families: tuple[str, ...]
    version: str | None = None


def find_kernels(toolkit: Toolkit) -> Kernels | None:
    info = toolkit.platform_dir / "ascend_ops_install.info"
    if not exists(info) and not exists(toolkit.home / "opp_kernel"):
        return None
    folders = children(toolkit.home / OPERATORS / "kernel")
    names = [path.name.removeprefix("ascend") for path in folders if path.name.startswith("ascend")]
    version = None
    if exists(info):
        version = read_value(info, "version")
        package = (read_value(info, "package_name") or "").lower()
        if package.startswith("ascend-cann-") and package.endswith("-ops"):
            names.append(package.removeprefix("ascend-cann-").removesuffix("-ops"))
    return Kernels(tuple(sorted({_FAMILY_SPELLINGS.get(name, name) for name in names})), version)


def require_kernels(toolkit: Toolkit, chip: str | None) -> Kernels:
    """The installed package, or a `HostError` if no operator could run on `chip` with it."""
    family = family_of(chip) if chip else None
    remedy = f"Install {package_name(toolkit, family)} {toolkit.version} into the same prefix."
    kernels = find_kernels(toolkit)
    if kernels is None:
        raise HostError(f"{toolkit} has no kernels package.", remedy)
    if family and kernels.families and family not in kernels.families:
        raise HostError(
            f"The kernels package is for {' and '.join(kernels.families)}, "
            f"but the chip is {chip} ({family}).",
            remedy,
        )
    if not any(exists(toolkit.library_dir / name) for name in OPERATOR_LIBRARIES):
        raise HostError(f"{toolkit.library_dir} has no operator library (libopapi*.so).", remedy)
    return kernels


def package_name(toolkit: Toolkit, family: str | None) -> str:
    family = family or "<chip>"
    if version_key(toolkit.version)[:2] >= version_key("8.5")[:2]:
        return f"Ascend-cann-{family}-ops"
    return "Atlas-A3-cann-kernels" if family == "A3" else f"Ascend-cann-kernels-{family}"
