"""Gathering the checks of the host and of each provider."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass

from epforge.base.errors import EpforgeError, HostError
from epforge.build.doctor.python import check_onnxruntime, check_python
from epforge.build.doctor.tools import check_cmake, check_compiler, check_ninja
from epforge.sdk import Check, Sdk, SdkModule

HOST_CHECKS = (check_compiler, check_cmake, check_ninja, check_python, check_onnxruntime)


@dataclass(frozen=True)
class ProviderReport:
    checks: list[Check]
    #: What a build would compile against, or the error with which it would stop.
    sdk: Sdk | EpforgeError


@dataclass(frozen=True)
class Report:
    host: list[Check]
    providers: dict[str, ProviderReport]

    @property
    def checks(self) -> list[Check]:
        return self.host + [check for part in self.providers.values() for check in part.checks]

    @property
    def exit_status(self) -> int:
        for part in self.providers.values():
            if isinstance(part.sdk, EpforgeError):
                return part.sdk.exit_status
        failed = any(check.status == "failed" for check in self.checks)
        return HostError.exit_status if failed else 0


def examine(providers: Mapping[str, SdkModule], options: argparse.Namespace) -> Report:
    return Report(
        [check() for check in HOST_CHECKS],
        {name: _examine_provider(module, options) for name, module in providers.items()},
    )


def _examine_provider(module: SdkModule, options: argparse.Namespace) -> ProviderReport:
    checks = module.diagnose(options)
    try:
        return ProviderReport(checks, module.find_sdk(options))
    except EpforgeError as error:
        if not any(check.status == "failed" and check.detail == error.message for check in checks):
            checks = [Check("SDK", "failed", error.message, error.hint), *checks]
        return ProviderReport(checks, error)
