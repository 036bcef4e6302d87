"""Which generator serves which operator."""

from collections.abc import Callable
from dataclasses import dataclass

from epforge.conformance.draw import Draw, Node

# A type that is listed more often is drawn more often.
FLOATS = ("float32",) * 4 + ("float16",) * 2
NUMBERS = (*FLOATS, "int32", "int64", "int64")
ALL_TYPES = (*NUMBERS, "bool", "uint8", "int8", "float64")

#: In front of the name of each of ORT's own operators.
ORT = "com.microsoft:"

MakeNode = Callable[[Draw], Node]


@dataclass(frozen=True)
class Generator:
    make_node: MakeNode
    #: Narrowed to what ONNX allows at the opset of each case.
    types: tuple[str, ...]
    cases: int
    #: Whether the operator only selects or moves values, and so has nothing to round.
    exact: bool
    #: How far a quantised result may be off.
    steps: int
    #: The positions of the operands that are constants in every case, and of those that never are.
    weights: tuple[int, ...]
    inputs: tuple[int, ...]
    #: Without one, the operator's rule alone judges it.
    has_reference: bool
    #: Whether the long cases are made from this generator.
    stretches: bool


GENERATORS: dict[str, Generator] = {}


def generates(
    *operators: str,
    types: tuple[str, ...] = FLOATS,
    cases: int = 40,
    exact: bool = False,
    steps: int = 0,
    weights: tuple[int, ...] = (),
    inputs: tuple[int, ...] = (),
    has_reference: bool = True,
    stretches: bool = True,
) -> Callable[[MakeNode], MakeNode]:
    def register(make_node: MakeNode) -> MakeNode:
        generator = Generator(
            make_node, types, cases, exact, steps, weights, inputs, has_reference, stretches
        )
        GENERATORS.update(dict.fromkeys(operators, generator))
        return make_node

    return register
