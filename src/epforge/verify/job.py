"""What the child process of a smoke test is to do."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from epforge.base.child import announce
from epforge.verify.result import ModelResult, SmokeResult


@dataclass(frozen=True)
class Job:
    """Paths are texts, because one Python cannot unpickle the `Path` of every other."""

    library: str
    provider_name: str
    models: list[str]
    runs_on: Literal["hardware", "emulated", "none"]
    #: A scratch folder that the parent removes.
    folder: str
    #: A wheel's module, which is to register the library.
    module: str = ""
    #: The library's sources.
    directory: str = ""


def run_models(
    result: SmokeResult, names: Iterable[str], run: Callable[[str], ModelResult | None]
) -> Iterator[SmokeResult]:
    """Yield `result` with the outcomes so far before each model, since that one may crash.

    `run` gives None for a model that a reduced build has no operator for.
    """
    for name in names:
        yield result
        announce(f"running {name}")
        if outcome := run(name):
            result = replace(result, models=(*result.models, outcome))
    failures = [f"{model.name}: {model.message}" for model in result.models if not model.passed]
    if failures:
        yield replace(result, message=failures[0])
    elif result.models:
        yield replace(result, status="passed")
    else:
        message = "no smoke model has an operator of this build: use `epforge smoke --model`"
        yield replace(result, status="compiled only", ran_on="none", message=message)
