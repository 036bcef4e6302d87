"""What the benchmark of inference asks of its child processes, and what they answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from epforge.base.arrays import Feeds
    from epforge.models.decoder_layout import Layout

Side = Literal["provider", "cpu"]


def with_threads(options: dict[str, str], threads: int) -> dict[str, str]:
    return {key: value.replace("{threads}", str(threads)) for key, value in options.items()}


@dataclass(frozen=True)
class Steps:
    """A decoder's timed run: `new` tokens behind `cached` ones, as one prompt or one by one."""

    phase: Literal["prompt", "decoding"]
    cached: int
    new: int
    layout: "Layout"
    #: What each token reads of the model's weights.
    weight_bytes: int


@dataclass(frozen=True)
class Task:
    library: Path
    provider_name: str
    options: dict[str, str]
    model: Path
    #: The float model that `model` is a quantised form of.
    original: Path | None
    #: All are checked, and the last is timed.
    feeds: list["Feeds"]
    threads: int
    seconds: float
    #: In place of the tolerance that goes with the precision.
    rtol: float | None
    #: For a decoder, whose `feeds` then hold only the tokens.
    steps: Steps | None = None
    openvino: bool = False
    #: An emulator's times say nothing, so it is spared the warm-up.
    on_hardware: bool = True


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
class Peer:
    """It has a latency and an accuracy, or else a message that says why not."""

    version: str
    latency: Latency | None = None
    accuracy: Accuracy | None = None
    message: str = ""


@dataclass(frozen=True)
class Race:
    device: str
    provider_nodes: int
    cpu_nodes: int
    accuracy: Accuracy
    provider: Latency
    cpu: Latency
    openvino: Peer | None
    #: Measured for decoding on a provider that computes in the host's memory.
    memory_bytes_per_second: float | None


@dataclass(frozen=True)
class Startup:
    creation_seconds: float
    #: Creation and the first run together, because a provider may leave work to that run.
    first_result_seconds: float
    #: Above what the process held after its imports.
    peak_bytes: int
