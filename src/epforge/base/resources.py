"""This machine's processor, and how many compilers it can run at once."""

import math
import os
import re
from pathlib import Path

# Each of epforge's compiler processes stays under this.
_BYTES_PER_JOB = 1 << 30


def default_jobs(root: Path = Path("/")) -> int:
    """One for each core, as far as the free memory and a container's limits allow."""
    limits = [float(len(os.sched_getaffinity(0)))]
    if available := re.search(r"^MemAvailable: +(\d+) kB", _read(root / "proc/meminfo"), re.M):
        limits.append(int(available[1]) * 1024 // _BYTES_PER_JOB)
    for group in _control_groups(root):
        memory = _read(group / "memory.max") or _read(group / "memory/memory.limit_in_bytes")
        if memory.isdecimal():
            limits.append(int(memory) // _BYTES_PER_JOB)
        version_1 = " ".join(
            _read(group / f"cpu/cpu.cfs_{each}_us") for each in ("quota", "period")
        )
        if share := re.fullmatch(r"(\d+) (\d+)", _read(group / "cpu.max") or version_1):
            limits.append(math.ceil(int(share[1]) / int(share[2])))
    return max(1, int(min(limits)))


def processor_name() -> str:
    # Linux gives Arm processors no name.
    named = re.search(r"^model name\s*: (.+)", _read(Path("/proc/cpuinfo")), re.M)
    return " ".join(named[1].split()) if named else f"an {os.uname().machine} processor"


def _control_groups(root: Path) -> list[Path]:
    """This process's group and those above it, whose limits all apply."""
    own = re.search(r"^0::/(.*)", _read(root / "proc/self/cgroup"), re.M)
    path = Path(own[1] if own else "")
    return [root / "sys/fs/cgroup" / each for each in (path, *path.parents)]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
