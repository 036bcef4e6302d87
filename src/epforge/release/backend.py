"""The build backend of a provider's sdist: scikit-build-core, told about the provider's SDK.

The sdist carries this package, so that pip needs no epforge from an index.
"""

import sys

from scikit_build_core import build as scikit_build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

from epforge.base.errors import EpforgeError
from epforge.base.locations import SOURCE_ROOT, host_platform
from epforge.base.progress import Progress
from epforge.base.resources import default_jobs
from epforge.build.plan import find_component, project_defines
from epforge.build.prepare import prepare_sdk
from epforge.build.providers import Provider, discover, load_sdk
from epforge.fetch.sources import Sources
from epforge.release.sdist import ORT_HEADERS
from epforge.sdk import Preparation
from epforge.sdk.toolchain import find_toolchain

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, list[str] | str]

_DEFINE = "cmake.define."


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    given = config_settings or {}
    [provider] = discover().values()
    defines = project_defines([provider], SOURCE_ROOT / ORT_HEADERS)
    # `epforge package` has chosen an SDK already.
    if f"{_DEFINE}EPFORGE_{provider.name.upper()}_SDK_KIND" not in given:
        try:
            defines |= _sdk_defines(provider)
        except EpforgeError as error:
            sys.exit(f"epforge: error: {error.message}\n{error.hint}")
    settings: Settings = {_DEFINE + name: value for name, value in defines.items()}
    return scikit_build.build_wheel(wheel_directory, settings | given, metadata_directory)


def _sdk_defines(provider: Provider) -> dict[str, str]:
    part = find_component(provider, {}, require_device=False)
    if not hasattr(load_sdk(provider), "prepare_sdk"):
        return part.cmake_defines()
    progress = Progress(verbose=True)  # The live line needs a package that pip has not installed.
    job = Preparation(host_platform(), find_toolchain(), Sources(), default_jobs(), progress)
    return part.cmake_defines() | prepare_sdk(part, job).cmake_defines
