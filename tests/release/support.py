import hashlib
import os
import shutil
import zipfile

from epforge.base.locations import host_platform

#: Only an x86_64 host builds for both.
TARGETS = ["linux-aarch64"] if "aarch64" in host_platform() else ["linux-x86_64", "linux-aarch64"]
MACHINE = os.uname().machine

#: Only reached when a test is failing.
RELEASE_SECONDS = 3600

# All that a host needs besides its C library, a Python and a compiler.
SHELL_TOOLS = "cut dirname env grep gzip mkdir mv rm sh sha256sum tar uname"


def digests(folder):
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def the_one(folder, pattern):
    [path] = folder.glob(pattern)
    return path


def library_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        [name] = (name for name in archive.namelist() if name.endswith(".so"))
        return archive.read(name)


def run_long(user, *command, **variables):
    with user.start(*command, **variables) as process:
        return process.finish(RELEASE_SECONDS)


def only_shell_tools(user):
    """A folder to be the whole of PATH."""
    tools = user.folder / "bin"
    tools.mkdir()
    for name in SHELL_TOOLS.split():
        (tools / name).symlink_to(shutil.which(name))
    return tools
