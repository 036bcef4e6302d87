"""Downloads a project's sources: from the host's Debian mirror, or else from its repository."""

import os
import platform
import shutil
from pathlib import Path
from urllib.parse import quote

from epforge.sdk import HostError, Progress, cache_dir, cached, run, without_secrets

from .projects import Project

_APT_HELPER = "/usr/lib/apt/apt-helper"
_DEBIAN_SUITES = ("oldstable", "stable", "testing", "unstable", "sid")


class _RouteError(Exception):
    """One way of downloading failed, and another may not."""


def download(project: Project, progress: Progress) -> Path:
    """An archive of the pinned revision, in the cache."""

    def fill(scratch: Path) -> Path:
        reasons = []
        for number, route in enumerate((_from_debian, _from_repository)):
            folder = scratch / str(number)
            folder.mkdir()
            try:
                route(project, folder)
            except _RouteError as error:
                reasons.append(without_secrets(str(error)))
                progress.record(reasons[-1])
            else:
                return folder
        raise HostError(
            "\n  ".join([f"Cannot download the sources of {project.name}:", *reasons]),
            f"Try again, or put a checkout of commit {project.commit} in DIR/{project.name} and "
            "use --xnnpack-source DIR.",
        )

    location = cache_dir() / "xnnpack" / f"{project.name}-{project.version}"
    folder = cached(location, f"Downloading the sources of {project.name}", fill, progress)
    [archive] = folder.glob("*.tar.*")
    return archive


def _from_debian(project: Project, folder: Path) -> None:
    """With the hash pinned, apt needs no package lists. Its proxies and logins still apply."""
    failure = _RouteError("apt: this host has no Debian mirror")
    path = f"pool/main/{project.name[0]}/{project.name}/{quote(project.debian_archive)}"
    for mirror in debian_mirrors():
        archive = folder / project.debian_archive
        try:
            _run([_APT_HELPER, "download-file", mirror + path, archive, f"SHA256:{project.sha256}"])
        except _RouteError as error:
            failure = error
            archive.unlink(missing_ok=True)
        else:
            # For a mirror on this machine, apt makes a link.
            shutil.copyfile(archive, folder / "copy")
            (folder / "copy").replace(archive)
            return
    raise failure


def debian_mirrors() -> list[str]:
    """Where apt gets this host's own release from. Every release's files are in the same pool."""
    if not (shutil.which("apt-get") and Path(_APT_HELPER).exists()):
        return []
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian":
        return []
    fields = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
    listing = _run(["apt-get", "indextargets", "--no-release-info", "--format", fields])
    own = [f"{suite} main " for suite in (system.get("VERSION_CODENAME"), *_DEBIAN_SUITES)]
    lines = [line for line in listing.splitlines() if line.startswith(tuple(own))]
    return list(dict.fromkeys(line.split(" ", 2)[2] for line in lines))


def _from_repository(project: Project, folder: Path) -> None:
    if not shutil.which("git"):
        raise _RouteError("git: it is not installed")
    store = folder.with_name("repository")
    git: list[str | Path] = ["git", f"--git-dir={store}", "-c", "http.lowSpeedTime=60"]
    git += ["-c", "http.lowSpeedLimit=1"]
    _run([*git, "init", "--bare"])
    _run([*git, "fetch", "--quiet", "--depth=1", project.repository, project.commit])
    archive = folder / f"{project.name}-{project.version}.tar.gz"
    _run([*git, "archive", "--output", archive, project.commit, *project.parts])


def _run(command: list[str | Path]) -> str:
    result = run(command, os.environ | {"GIT_TERMINAL_PROMPT": "0", "LANGUAGE": "en"})
    if result.status != 0:
        raise _RouteError(f"{Path(command[0]).name.partition('-')[0]}: {result.complaint}")
    return result.stdout
