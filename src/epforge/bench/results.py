"""What the benchmark of inference asks of its child processes, and what they answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from epforge.base.arrays import Feeds

Side = Literal["provider", "cpu"]


def with_threads(options: dict[str, str], threads: int) -> dict[str, str]:
    return {key: value.replace("{threads}", str(threads)) for key, value in options.items()}


@dataclass(frozen=True)
class Task:
    library: Path
    provider_name: str
    options: dict[str, str]
    model: Path
    #: The float model that `model` is a quantised form of.
    original: Path | None
    #: All are checked, and the first is timed.
    feeds: list["Feeds"]
    threads: int
    seconds: float
    #: In place of the tolerance that goes with the precision.
    rtol: float | None


@dataclass(frozen=True)
class Accuracy:
    error: float
    allowed: float
    #: For a quantised model, that of ORT's CPU provider.
    cpu_error: float | None


@dataclass(frozen=True)
class Latency:
    best_seconds: float
    median_seconds: float
    runs: int
    #: Processor time over wall time, which shows whether the threads were equal.
    busy_cores: float


@dataclass(frozen=True)
class Race:
    device: str
    provider_nodes: int
    cpu_nodes: int
    accuracy: Accuracy
    provider: Latency
    cpu: Latency


@dataclass(frozen=True)
class Startup:
    creation_seconds: float
    #: Creation and the first run together, because a provider may leave work to that run.
    first_result_seconds: float
    #: Above what the process held after its imports.
    peak_bytes: int
