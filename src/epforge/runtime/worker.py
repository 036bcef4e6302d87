"""Calls a function on a loaded provider, in a child process."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from epforge.base.child import Child, Reply, import_function
from epforge.base.errors import HostError
from epforge.base.progress import Progress
from epforge.base.text import short
from epforge.runtime.built import BuiltProvider
from epforge.runtime.libraries import LOADING

_ORT_COMPLAINT = re.compile(r"\[[WEF]:onnxruntime:.*?:\d+ .*?\] (.+)")
_PROVIDER_WARNING = re.compile(r"\[W:onnxruntime:[^\]]*epforge:0 [^\]]*\] (.+)")


@dataclass(frozen=True)
class Worker:
    provider: BuiltProvider
    progress: Progress
    timeout: float | None = None
    shows_warnings: bool = True

    def call(self, function: str, *arguments: object, fills: Path | None = None) -> Any:
        """Call "module:name" with the `Plugin`, a scratch folder and `arguments`.

        `fills` is a folder among the arguments that the function writes into.
        """
        return self.provider.machine.call(_call_in_child, self, function, arguments, fills=fills)


def _call_in_child(worker: Worker, function: str, arguments: tuple[object, ...]) -> Any:
    child = Child(worker.provider.environment, worker.timeout)
    with tempfile.TemporaryDirectory(prefix="epforge-") as folder:
        reply = child.call(_with_plugin, worker.provider, function, Path(folder), *arguments)
    worker.progress.record(reply.log.rstrip())
    if isinstance(reply.error, HostError):
        raise HostError(with_reasons(reply.error.message, reply), reply.error.hint)
    for warning in dict.fromkeys(_PROVIDER_WARNING.findall(reply.output) * worker.shows_warnings):
        worker.progress.show(f"epforge: warning: {warning}")
    return reply.result()


def with_reasons(message: str, reply: Reply) -> str:
    """Add what the library logged while it was loaded."""
    reasons = _ORT_COMPLAINT.findall("\n".join(reply.printed_since(LOADING)))
    return short(": ".join([message, *reasons]))


def _with_plugin(provider: BuiltProvider, function: str, *arguments: object) -> object:
    from epforge.smoke.plugin import load_plugin  # Only the child loads ORT.

    work = import_function(function)
    try:
        plugin = load_plugin(provider.library, provider.provider_name)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise HostError(str(error), "Run `epforge doctor`.") from error
    return work(plugin, *arguments)
