"""Cases with hard values, made from the ordinary nodes that any generator draws."""

import itertools
import random
from collections.abc import Iterator, Sequence

import numpy as np

from epforge.conformance.arithmetic import has_rule
from epforge.conformance.case import Case, Run
from epforge.conformance.draw import Draw, Node
from epforge.conformance.followers import LAYERS, with_followers
from epforge.conformance.hazards import PARTNERS, hazards_for, with_hazard
from epforge.conformance.operators import GENERATORS
from epforge.conformance.operators.demanding import DEMANDING
from epforge.conformance.operators.registry import MakeNode
from epforge.conformance.random_cases import node_model, opsets_of, types_of
from epforge.conformance.reference import evaluate
from epforge.models.builder import Array

#: How many nodes are drawn to choose one with enough operands and values.
_TRIES = 12
_ENOUGH_VALUES = 24
#: Concat and the like treat all of their many operands alike.
_MOST_OPERANDS = 5


def hard_cases(operator: str) -> Iterator[Case]:
    generator = GENERATORS[operator]
    for kind, make_node in enumerate((generator.make_node, *DEMANDING.get(operator, ()))):
        prefix = f"hard-{operator}-{kind}"
        positions = _data_positions(_draw_node(operator, make_node, prefix, 0)[1])
        # With no operand to change, the generator's own choices are all that there is.
        for number in range(max(6, generator.cases // 16) if positions or not kind else 30):
            yield _input_case(operator, make_node, f"{prefix}-{number}", number)
        for number, position in enumerate(positions[1:] or positions):
            yield from _constant_cases(operator, make_node, prefix, position, number)


def _input_case(operator: str, make_node: MakeNode, name: str, number: int) -> Case:
    """Each run has another hazard in an input. The last has none, and shows what they left."""
    d, node = _draw_node(operator, make_node, name, number)
    positions = _data_positions(node)
    has_weights = number % 3 != 2
    inputs = positions[:1] if has_weights else positions
    nodes = []
    for target in inputs:
        for hazard in hazards_for(_array(node, target)):
            hazards = {target: hazard}
            if len(inputs) > 1 and d.chance():
                hazards[d.pick(*(each for each in inputs if each != target))] = PARTNERS[hazard]
            nodes.append(_with_hazards(node, hazards, d))
    first = min(inputs, default=0)
    constant = [has_weights and position > first for position in range(len(node.operands))]
    case = make_case(name, operator, d, [*nodes, node], constant, d.pick("static", "symbolic"))
    return with_followers(case, d) if operator in LAYERS and number % 2 and case.bounded else case


def _constant_cases(
    operator: str, make_node: MakeNode, prefix: str, position: int, number: int
) -> Iterator[Case]:
    """A case for each hazard in one weight, which a provider may pack, scale or fold."""
    sample = _draw_node(operator, make_node, prefix, 0)[1]
    for count, hazard in enumerate(hazards_for(_array(sample, position)), number):
        name = f"{prefix}-{hazard}-in-{position}"
        d, node = _draw_node(operator, make_node, name, count)
        positions = _data_positions(node)
        target = position if position in positions else positions[-1]
        nodes = [_with_hazards(node, {target: hazard}, d)]
        if target != positions[0]:
            nodes.append(_with_hazards(nodes[0], {positions[0]: PARTNERS[hazard]}, d))
        constant = [each == target or each > positions[0] for each in range(len(node.operands))]
        case = make_case(name, operator, d, nodes, constant, d.pick("static", "symbolic"))
        yield with_followers(case, d) if operator in LAYERS and d.chance(0.3) else case


def _draw_node(operator: str, make_node: MakeNode, name: str, number: int) -> tuple[Draw, Node]:
    """The fullest of several nodes. Every fourth `number` is in float16, and most in float32."""

    def attempt(seed: str) -> tuple[Draw, Node]:
        choices = random.Random(seed)
        opsets = opsets_of(operator)
        # The activations that may follow a layer need a recent opset.
        opset = opsets[-1] if operator in LAYERS else choices.choice(opsets)
        types = types_of(operator, opset)
        wanted = "float16" if number % 4 == 3 and "float16" in types else "float32"
        dtype = np.dtype(wanted if wanted in types else choices.choice(types))
        data = np.random.default_rng(choices.getrandbits(64))
        d = Draw(opset, dtype, False, choices, choices, choices, data)
        return d, make_node(d)

    def fullness(drawn: tuple[Draw, Node]) -> tuple[bool, int, int]:
        d, node = drawn
        arrays = [_array(node, position) for position in _data_positions(node)]
        values = min(arrays[0].size, _ENOUGH_VALUES) if arrays else 0
        # MaxPool's indices have no rule.
        judged = node.outputs == 1 or operator != "MaxPool"
        return judged and d.dtype.kind == "f", min(len(arrays), 3), values

    return max((attempt(f"{name} {n}") for n in range(_TRIES)), key=fullness)


def _data_positions(node: Node) -> list[int]:
    """Beside floats, integers are indices or conditions, which must stay as they are."""
    arrays = {n: x for n, x in enumerate(node.operands) if isinstance(x, np.ndarray) and x.size}
    floats = [position for position, x in arrays.items() if x.dtype.kind == "f"]
    return list(itertools.islice(floats or arrays, _MOST_OPERANDS))


def _array(node: Node, position: int) -> Array:
    operand = node.operands[position]
    assert isinstance(operand, np.ndarray)
    return operand


def _with_hazards(node: Node, hazards: dict[int, str], d: Draw) -> Node:
    operands = list(node.operands)
    for position, hazard in hazards.items():
        operands[position] = with_hazard(_array(node, position), hazard, d.data)
    return Node(*operands, outputs=node.outputs, **node.attributes)


def make_case(
    name: str, operator: str, d: Draw, nodes: Sequence[Node], constant: Sequence[bool], shapes: str
) -> Case:
    """A run for each of `nodes`, judged by the operator's rule or else by its reference."""
    model, feeds = node_model(name, operator, d, nodes, constant, shapes)
    if has_rule(operator, d.dtype):
        return Case(name, operator, model, [Run(each) for each in feeds], bounded=True)
    runs = [Run(*run) for run in zip(feeds, evaluate(model, feeds), strict=True)]
    return Case(name, operator, model, runs)
