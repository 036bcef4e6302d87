"""What the smoke test's parent and child tell each other."""

import json
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from epforge.runtime.libraries import Kind
from epforge.verify.result import ModelResult, SmokeResult

#: Starts a line of the child's output that says what it does next.
STAGE_PREFIX = "epforge smoke: "
LOADING = "loading the library"


def announce(stage: str) -> None:
    print(STAGE_PREFIX + stage, flush=True)


def short(message: str) -> str:
    """One line that fits in a report. The log has the rest."""
    return textwrap.shorten(message, width=500, placeholder=" ...")


@dataclass(frozen=True)
class Interpreter:
    """A Python that is to see only the standard library, epforge and the folders of `packages`."""

    command: tuple[str, ...]
    packages: tuple[Path, ...]
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    library: str
    provider_name: str
    models: list[str]
    runs_on: Literal["hardware", "emulated", "none"]
    #: A scratch folder that the parent removes.
    folder: str
    parent: int
    #: A wheel's module, which is to register the library.
    module: str = ""
    kind: Kind = "provider"
    #: The library's sources.
    directory: str = ""

    def run_models(
        self, result: SmokeResult, names: Iterable[str], run: Callable[[str], ModelResult | None]
    ) -> None:
        """Add each one's outcome to `result`, and record it at once, since the next may crash.

        `run` gives None for a model that a reduced build has no operator for.
        """
        for name in names:
            self.write_result(result)
            announce(f"running {name}")
            if outcome := run(name):
                result = replace(result, models=(*result.models, outcome))
        failures = [f"{model.name}: {model.message}" for model in result.models if not model.passed]
        if failures:
            self.write_result(replace(result, message=failures[0]))
        elif result.models:
            self.write_result(replace(result, status="passed"))
        else:
            message = "no smoke model has an operator of this build: use `epforge smoke --model`"
            self.write_result(
                replace(result, status="compiled only", ran_on="none", message=message)
            )

    def write_result(self, result: SmokeResult) -> None:
        """Record what is known so far. The child can be killed at any point."""
        partial = Path(self.folder, "result.partial")
        partial.write_text(json.dumps(asdict(result)), encoding="utf-8")
        partial.replace(partial.with_suffix(".json"))

    def read_result(self) -> SmokeResult:
        path = Path(self.folder, "result.json")
        if not path.exists():
            return SmokeResult("failed", "none")
        return SmokeResult.from_dict(json.loads(path.read_text(encoding="utf-8")))

    def finish(self) -> None:
        """Tell a proper end from a library that calls exit(0)."""
        Path(self.folder, "finished").touch()

    def finished(self) -> bool:
        return Path(self.folder, "finished").exists()
