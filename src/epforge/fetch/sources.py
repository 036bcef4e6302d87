"""Where downloads come from: the user's mirrors, or an offline bundle."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import HostError, UsageError
from epforge.base.programs import run
from epforge.base.progress import Progress
from epforge.base.targets import is_windows, machine_of
from epforge.fetch.bundle import Bundle
from epforge.fetch.downloads import DEFAULT_CHANNEL, Package, without_secrets

# ONNX Runtime's wheels need glibc 2.28, so every host has at least that.
_GLIBC_MINORS = range(28, 16, -1)
WINDOWS_TAG = "win_amd64"


def _platform_tags(target: str) -> list[str]:
    if is_windows(target):
        return [WINDOWS_TAG]
    tags = [*(f"manylinux_2_{minor}" for minor in _GLIBC_MINORS), "manylinux2014"]
    return [f"{tag}_{machine_of(target)}" for tag in tags]


@dataclass(frozen=True)
class Sources:
    conda_channel: str = DEFAULT_CHANNEL
    bundle: Bundle | None = None

    def channel_with(self, packages: Sequence[Package]) -> str:
        """The channel to fetch `packages` from."""
        if self.bundle is None:
            return self.conda_channel
        for package in packages:
            if not Path(self.bundle.channel, package.file).is_file():
                raise UsageError(
                    f"The bundle {self.bundle.root} lacks conda/{package.file}.",
                    "Make a new one with this epforge's `fetch`. A compiler needs --with-compiler.",
                )
        return self.bundle.channel

    def pip(
        self,
        command: str,
        words: Sequence[str | Path],
        target: str,
        python: str,
        progress: Progress,
    ) -> None:
        """Run pip's `command` for another platform and Python than its own."""
        line = [
            *(sys.executable, "-I", "-m", "pip", command, "--disable-pip-version-check"),
            *("--only-binary=:all:", f"--python-version={python}", "--implementation=cp"),
            *(f"--platform={tag}" for tag in _platform_tags(target)),
            *(self.bundle.pip_arguments() if self.bundle else ()),
            *map(str, words),
        ]
        progress.record(f"$ {shlex.join(line)}")
        result = run(line)
        progress.record(without_secrets(result.stdout + result.stderr))
        if result.status != 0:
            last_line = without_secrets(result.stderr).strip().rpartition("\n")[2]
            raise HostError(
                f"pip cannot get the packages for Python {python} on {target}: {last_line}",
                "Make a new bundle with this epforge's `fetch`."
                if self.bundle
                else "Check the network, and the index in `pip config`.",
            )
