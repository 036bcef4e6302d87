"""A model, with inputs and the outputs that they must give."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from epforge.base.arrays import Array, Feeds


@dataclass(frozen=True)
class Run:
    feeds: Feeds
    #: Empty in a case that is judged by its bounds alone.
    expected: Sequence[Array] = ()


@dataclass(frozen=True)
class Case:
    name: str
    #: What it is counted under: the type of its one node, or "functions", "graphs" or "quantized".
    operator: str
    model: onnx.ModelProto
    #: All are run, in order, in one session.
    runs: Sequence[Run]
    optimize: bool = False
    #: How far the expected values themselves may be off.
    uncertainty: float = 0
    #: How far a quantised result may be off, because a fused group rounds in another order.
    steps: int = 0
    #: Whether each element must also lie within the bounds that its own operands give.
    bounded: bool = False

    def describe(self) -> str:
        lines = [
            f"opset {self.model.opset_import[0].version}",
            onnx.printer.to_text(self.model.graph),
        ]
        for number, run in enumerate(self.runs):
            lines.append(f"run {number}:")
            lines += [f"  {name} = {values!r}" for name, values in run.feeds.items()]
            lines += [f"  expected {values!r}" for values in run.expected]
        return "\n".join(lines)
