"""All that a provider's Python may import of epforge. `SdkModule` describes its `sdk.py`."""

from epforge.base.child import ChildError, announce, probe
from epforge.base.errors import CheckError, EpforgeError, HostError, UsageError
from epforge.base.files import fingerprint
from epforge.base.locations import cache_dir, expand_home, host_platform, parse_path
from epforge.base.programs import ProgramError, output_of, run
from epforge.base.progress import Progress
from epforge.base.resources import processor_name
from epforge.base.text import suggest
from epforge.fetch.downloads import cached, without_secrets
from epforge.fetch.sources import Sources
from epforge.sdk.contract import (
    Certification,
    Check,
    HostSdk,
    Ingredient,
    Preparation,
    Prepared,
    Runtime,
    Sdk,
    SdkModule,
)
from epforge.sdk.ninja import run_tool
from epforge.sdk.toolchain import COMPILER_REMEDY, Toolchain, find_toolchain

__all__ = [
    "COMPILER_REMEDY",
    "Certification",
    "Check",
    "CheckError",
    "ChildError",
    "EpforgeError",
    "HostError",
    "HostSdk",
    "Ingredient",
    "Preparation",
    "Prepared",
    "ProgramError",
    "Progress",
    "Runtime",
    "Sdk",
    "SdkModule",
    "Sources",
    "Toolchain",
    "UsageError",
    "announce",
    "cache_dir",
    "cached",
    "expand_home",
    "find_toolchain",
    "fingerprint",
    "host_platform",
    "output_of",
    "parse_path",
    "probe",
    "processor_name",
    "run",
    "run_tool",
    "suggest",
    "without_secrets",
]
