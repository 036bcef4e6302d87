"""What every comparison with a peer shares: the right answers, the check and the timing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from epforge.base.arrays import Array, Feeds
from epforge.base.errors import CheckError
from epforge.bench.child import take_turns
from epforge.bench.inference import Workload
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

#: From inputs on the host to outputs on the host.
Run = Callable[[Feeds], Sequence[Any]]

# TF32 has float16's ten bits.
_TOLERANCES = NETWORK_TOLERANCE | {"tf32": NETWORK_TOLERANCE["fp16"]}


@dataclass(frozen=True)
class Contest:
    model: Path
    #: The inputs of each run before the timing, with the outputs of ORT's CPU provider.
    samples: Sequence[tuple[Feeds, list[Array]]]
    seconds: float

    def check(self, side: str, run: Run, precision: str) -> None:
        """This also warms the side up."""
        for feeds, expected in self.samples:
            error = network_error(list(map(np.asarray, run(feeds))), expected)
            if not error <= _TOLERANCES[precision]:
                raise CheckError(
                    f"the {side}'s result in {precision} is off the CPU's by {error:.2g}"
                )

    def time(self, sides: Mapping[str, Run]) -> dict[str, Any]:
        runs = [partial(run, self.samples[-1][0]) for run in sides.values()]
        return dict(zip(sides, map(asdict, take_turns(runs, self.seconds)), strict=True))


@dataclass
class Terms:
    """Those of all the contests on one workload."""

    workload: Workload
    #: That of the model's own type: "fp32" or "fp16".
    precision: str
    seconds: float
    timeout: float
    on_hardware: bool

    def precisions(self, tf32_option: str) -> list[str]:
        return ["fp32", "tf32"] if tf32_option and self.precision == "fp32" else [self.precision]

    @cached_property
    def contest(self) -> Contest:
        """A large batch is slow on the CPU, so it runs once, and only if a peer is there."""
        cpu = open_on_cpu(self.workload.model)
        feeds = map(self.workload.feeds, range(2 if self.on_hardware else 1))
        samples = [(each, cpu.run(each)) for each in feeds]
        # A side may tune itself in its second run, and replay a capture from its third. Inputs
        # that alternate show a replay which reads stale ones.
        return Contest(self.workload.model, samples * len(samples), self.seconds)


def tf32_options(tf32_option: str, precision: str) -> dict[str, str]:
    """It is stated even when it is off, because the defaults of two providers can differ."""
    return {tf32_option: str(int(precision == "tf32"))} if tf32_option else {}
