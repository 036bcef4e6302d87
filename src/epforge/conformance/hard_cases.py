"""Cases with hard values, made from the ordinary nodes that any generator draws."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from epforge.base.arrays import Array
from epforge.conformance.arithmetic import has_rule
from epforge.conformance.case import Case, Run
from epforge.conformance.draw import Draw, Node
from epforge.conformance.followers import CHAINS, LAYERS, with_followers
from epforge.conformance.hazards import PARTNERS, hazards_for, with_hazard
from epforge.conformance.operators import GENERATORS
from epforge.conformance.operators.demanding import DEMANDING
from epforge.conformance.operators.registry import MakeNode
from epforge.conformance.random_cases import node_model, opsets_of, types_of
from epforge.conformance.reference import evaluate

#: How many nodes are drawn to choose one with enough operands and values.
_TRIES = 12
_ENOUGH_VALUES = 24
#: Concat and the like treat all of their many operands alike.
_MOST_OPERANDS = 5


@dataclass(frozen=True)
class _Source:
    """One of an operator's generators."""

    operator: str
    make_node: MakeNode
    #: How the names of its cases start.
    prefix: str

    def changeable(self, node: Node) -> list[int]:
        """The positions of the data that may differ between the runs of a case."""
        weights = GENERATORS[self.operator].weights
        return [position for position in _data_positions(node) if position not in weights]

    def draw(self, name: str, dtype: str, position: int = 0) -> tuple[Draw, Node]:
        """The fullest of several nodes, above all at `position`. It has `dtype` if it can."""

        def attempt(seed: str) -> tuple[Draw, Node]:
            choices, opsets = random.Random(seed), opsets_of(self.operator)
            # The activations that may follow a layer need a recent opset.
            opset = opsets[-1] if self.operator in LAYERS else choices.choice(opsets)
            types = types_of(self.operator, opset)
            chosen = next(
                each for each in (dtype, "float32", choices.choice(types)) if each in types
            )
            data = np.random.default_rng(choices.getrandbits(64))
            d = Draw(opset, np.dtype(chosen), False, choices, choices, choices, data)
            return d, self.make_node(d)

        def fullness(drawn: tuple[Draw, Node]) -> tuple[bool, bool, bool, int]:
            d, node = drawn
            positions = _data_positions(node)
            sizes = [_array(node, each).size for each in positions if each in (0, position)]
            # MaxPool's indices have no rule.
            judged = node.outputs == 1 or self.operator != "MaxPool"
            values = sum(min(size, _ENOUGH_VALUES) for size in sizes)
            return judged and d.dtype.kind == "f", position in positions, len(positions) > 1, values

        return max((attempt(f"{name} {number}") for number in range(_TRIES)), key=fullness)


def hard_cases(operator: str) -> Iterator[Case]:
    generator = GENERATORS[operator]
    forms = {"": generator.make_node, **DEMANDING.get(operator, {})}
    for form, make_node in forms.items():
        source = _Source(operator, make_node, "-".join(filter(None, ["hard", operator, form])))
        samples = [source.draw(source.prefix, "float32", n)[1] for n in range(3)]
        arrays = {n: _array(node, n) for node in samples for n in _data_positions(node)}
        # With no operand to change, the generator's own choices are all that there is.
        for number in range(max(6, 0 if form else generator.cases // 16) if arrays else 30):
            dtype = "float16" if number % 4 == 3 else "float32"
            yield _input_case(source, f"{source.prefix}-{number}", dtype, number % 3 != 2)[1]
        if operator in LAYERS:
            yield from _followed_cases(source)
        for position, array in arrays.items():
            # Only the operator's own generator tries a constant in the place of the activations.
            if (position > 0 or not form) and position not in generator.inputs:
                yield from _constant_cases(source, position, hazards_for(array))


def _input_case(source: _Source, name: str, dtype: str, has_weights: bool) -> tuple[Draw, Case]:
    """Each run has another hazard in an input. The last has none, and shows what they left."""
    d, node = source.draw(name, dtype, 0 if has_weights else 2)
    positions = source.changeable(node)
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
    shapes = d.pick("static", "static", "symbolic")
    return d, make_case(name, source.operator, d, [*nodes, node], constant, shapes)


def _followed_cases(source: _Source) -> Iterator[Case]:
    for dtype, chains in CHAINS.items():
        for chain in chains:
            name = "-".join([source.prefix, *chain, dtype])
            d, case = _input_case(source, name, dtype, has_weights=True)
            yield with_followers(case, d, chain)


def _constant_cases(source: _Source, position: int, hazards: Sequence[str]) -> Iterator[Case]:
    """A case for each hazard in one constant, which a provider may pack, scale or fold."""
    halves = random.Random(f"{source.prefix} {position}").sample(hazards, len(hazards) // 4)
    for hazard, dtype in [*((h, "float32") for h in hazards), *((h, "float16") for h in halves)]:
        name = f"{source.prefix}-{hazard}-in-{position}-{dtype}"
        d, node = source.draw(name, dtype, position)
        if position not in _data_positions(node):
            continue
        nodes = [_with_hazards(node, {position: hazard}, d)]
        varying = [each for each in source.changeable(node) if each != position][:1]
        nodes += [_with_hazards(nodes[0], {each: PARTNERS[hazard]}, d) for each in varying]
        constant = [each not in varying for each in range(len(node.operands))]
        case = make_case(name, source.operator, d, nodes, constant, d.pick("static", "symbolic"))
        if source.operator in LAYERS and d.chance(0.25):
            case = with_followers(case, d, d.pick(*CHAINS[dtype]))
        yield case


def _data_positions(node: Node) -> list[int]:
    """Beside floats, integers are indices or conditions, which must stay as they are."""
    arrays = {n: x for n, x in enumerate(node.operands) if isinstance(x, np.ndarray) and x.size}
    floats = [position for position, x in arrays.items() if x.dtype.kind == "f"]
    return [position for position in floats or arrays if position < _MOST_OPERANDS]


def _array(node: Node, position: int) -> Array:
    operand = node.operands[position]
    assert isinstance(operand, np.ndarray)
    return operand


def _with_hazards(node: Node, hazards: dict[int, str], d: Draw) -> Node:
    operands = list(node.operands)
    for position, hazard in hazards.items():
        operands[position] = with_hazard(_array(node, position), hazard, d.data)
    return node.with_operands(*operands)


def make_case(
    name: str, operator: str, d: Draw, nodes: Sequence[Node], constant: Sequence[bool], shapes: str
) -> Case:
    """A run for each of `nodes`, judged by the operator's rule or else by its reference."""
    model, feeds = node_model(name, operator, d, nodes, constant, shapes)
    if has_rule(operator, d.dtype):
        return Case(name, operator, model, [Run(each) for each in feeds], bounded=True)
    runs = [Run(*run) for run in zip(feeds, evaluate(model, feeds), strict=True)]
    return Case(name, operator, model, runs, steps=GENERATORS[operator].steps)
