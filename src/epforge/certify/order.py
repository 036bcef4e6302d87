"""What `certify` is asked to do, and the failures that it finds. Importing this is cheap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epforge.build.providers import Provider
from epforge.sdk import Runtime
from epforge.verify.trial import Trial

#: The longest that one latency may be timed.
MOST_SECONDS = 600


@dataclass(frozen=True)
class Order:
    provider: Provider
    library: Path
    #: What the provider's sdk.py says of the machine. The library has the last word.
    runtime: Runtime
    groups: Sequence[str]
    #: For each case, and for each model.
    timeout: int
    #: For each latency. None leaves out the benchmark.
    seconds: float | None
    #: Those of the provider's own flags that were given.
    options: Mapping[str, Any] = field(default_factory=dict)
    case: str | None = None
    trials: Sequence[Trial] = ()
    minilm: Path | None = None
    sanitize: str = ""
    require_device: bool = False


@dataclass(frozen=True)
class Failure:
    #: A group of the suite, "models" or "bench".
    group: str
    case: str
    message: str
    #: The flags of `epforge certify` that show it again.
    flags: Sequence[str]
    operator: str | None = None
    #: Its folder among the reproducers, if it has a model to show.
    reproducer: str | None = None
