"""Calls a function on a loaded provider in a child process, where a crash becomes an error."""

import importlib
import os
import pickle
import re
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from epforge.base.errors import CheckError, EpforgeError, HostError
from epforge.base.lifetime import die_with
from epforge.base.progress import Progress
from epforge.sdk import Runtime
from epforge.verify.job import LOADING, announce
from epforge.verify.smoke import describe_end, environment_for, run_child, with_reasons

_PROVIDER_WARNING = re.compile(r"\[W:onnxruntime:[^\]]*epforge:0 [^\]]*\] (.+)")


@dataclass(frozen=True)
class Worker:
    library: Path
    provider_name: str
    runtime: Runtime
    sanitize: str
    progress: Progress
    timeout: float | None = None
    shows_warnings: bool = True

    def call(self, function: str, *arguments: object) -> Any:
        """Call "module:name" with the `Plugin`, a scratch folder and `arguments`."""
        with tempfile.TemporaryDirectory(prefix="epforge-") as name:
            folder = Path(name)
            task = (self.library, self.provider_name, function, arguments)
            (folder / "task").write_bytes(pickle.dumps(task))
            command = [sys.executable, "-P", "-m", __name__, name, str(os.getpid())]
            environment = environment_for(self.library, self.runtime, self.sanitize)
            status, output = run_child(command, folder, environment, self.timeout)
            self.progress.record(output.rstrip())
            if status != 0 or not (folder / "answer").exists():
                raise CheckError(describe_end(status, output, self.timeout))
            loaded, answer = pickle.loads((folder / "answer").read_bytes())
        if not loaded:
            raise HostError(with_reasons(answer, output), "Run `epforge doctor`.")
        for warning in dict.fromkeys(_PROVIDER_WARNING.findall(output) * self.shows_warnings):
            self.progress.show(f"epforge: warning: {warning}")
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(folder: Path) -> tuple[bool, object]:
    """Returns whether the library has loaded, and the result or the error."""
    library, provider_name, function, arguments = pickle.loads((folder / "task").read_bytes())
    module, _, name = function.partition(":")
    work = getattr(importlib.import_module(module), name)

    import onnxruntime

    from epforge.smoke.plugin import load_plugin

    onnxruntime.get_ep_devices()  # Its warnings about the host are not the library's reasons.
    announce(LOADING)
    try:
        plugin = load_plugin(library, provider_name)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        return False, str(error)
    try:
        return True, work(plugin, folder, *arguments)
    except (EpforgeError, OSError) as error:
        traceback.print_exc()
        return True, error


if __name__ == "__main__":
    die_with(int(sys.argv[2]))
    Path(sys.argv[1], "answer").write_bytes(pickle.dumps(_serve(Path(sys.argv[1]))))
    announce("shutting down")
