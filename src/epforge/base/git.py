"""Asks git what has changed in the repository of the current folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from epforge.base.errors import HostError, UsageError
from epforge.base.programs import run


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def here(cls) -> Self:
        if not shutil.which("git"):
            raise HostError("git was not found.", "Install it, or leave out --changed-since.")
        answer = run(["git", "rev-parse", "--show-toplevel"])
        if answer.status != 0:
            raise UsageError(
                f"git finds no repository at {Path.cwd()}: {answer.complaint}",
                "Run --changed-since in a clone.",
            )
        return cls(Path(answer.stdout.removesuffix("\n")).resolve())

    def changed_since(self, revision: str) -> set[Path]:
        """The files that differ from `revision` now, or are untracked. A submodule is one file."""
        # Without renames, a file that moved is named at both of its places.
        flags = ("--name-only", "--no-renames", "--ignore-submodules=none")
        differing = self._paths("diff", *flags, self._commit(revision), "--")
        return differing | self._paths("ls-files", "--others", "--exclude-standard")

    def tracked(self, name: str) -> set[Path]:
        """The files of that name, in any folder."""
        return self._paths("ls-files", "--recurse-submodules", f":(glob)**/{name}")

    def _commit(self, revision: str) -> str:
        words = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        answer = run(["git", "-C", self.root, *words])
        if answer.status != 0 or not answer.stdout.strip().isalnum():
            raise UsageError(
                f"The repository {self.root} has no commit {revision!r}.",
                "Name one commit, branch or tag. A shallow clone may have to fetch it first.",
            )
        return answer.stdout.strip()

    def _paths(self, command: str, *words: str) -> set[Path]:
        answer = run(["git", "--no-optional-locks", "-C", self.root, command, "-z", *words])
        if answer.status != 0:
            raise HostError(
                f"git {command} failed in {self.root}: {answer.complaint}",
                "Mend the repository, or leave out --changed-since.",
            )
        return {self.root / name for name in answer.stdout.split("\0") if name}
