"""Turn an operator's generator into seeded cases, each with several runs."""

import functools
import random
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from epforge.base.arrays import Array
from epforge.conformance.arithmetic import has_rule
from epforge.conformance.case import Case, Run
from epforge.conformance.draw import Draw, Node, Setting, arrays_of
from epforge.conformance.operators import GENERATORS
from epforge.conformance.reference import evaluate, newest_opset
from epforge.models.builder import GraphBuilder, Shape, element_type

OLDEST_OPSET = 9
#: ONNX's opset in a model of one of ORT's own operators.
_OPSET_BESIDE_ORT = 17
#: Which sizes and settings each run has. The last meets the first one's plan again, with new data.
_RUNS = (0, 1, 2, 0)


def random_cases(operator: str) -> Iterator[Case]:
    for number in range(GENERATORS[operator].cases):
        yield random_case(operator, number)


def random_case(operator: str, number: int, *, quantizable: bool = False) -> Case:
    """One that is `quantizable` is in float32, and mostly has constant weights."""
    name = f"random-{operator}-{number}"
    choices = random.Random(name)
    opset = choices.choice(opsets_of(operator))
    dtype = np.dtype(choices.choice(types_of(operator, opset)))
    shapes = choices.choice(["static", "static", "mixed", "mixed", "symbolic", "unknown rank"])
    constants = choices.choice(["none", "weights", "weights", "any"])
    if quantizable:
        opset, dtype = min(max(opset, choices.choice([11, 13, 13, 17])), 21), np.dtype("float32")
        constants = "none" if constants == "none" and choices.random() < 0.5 else "weights"
    has_empty = choices.random() < 0.15

    nodes = []
    for run, variant in enumerate(_RUNS):
        sizes = 0 if shapes == "static" else variant
        draw = Draw(
            opset,
            dtype,
            empty=has_empty and (shapes == "static" or variant == 1),
            model=random.Random(f"{name} model"),
            sizes=random.Random(f"{name} sizes {sizes}"),
            settings=random.Random(f"{name} settings {variant if constants == 'none' else 0}"),
            data=np.random.default_rng([number, run]),
        )
        nodes.append(GENERATORS[operator].make_node(draw))
    constant = [
        {"none": False, "weights": position > 0, "any": choices.random() < 0.5}[constants]
        for position in range(len(nodes[0].operands))
    ]
    model, feeds = node_model(name, operator, draw, nodes, constant, shapes)
    if GENERATORS[operator].has_reference:
        runs = [Run(*run) for run in zip(feeds, evaluate(model, feeds), strict=True)]
    else:
        runs = [Run(each) for each in feeds]
    return Case(
        name,
        operator,
        model,
        runs,
        steps=GENERATORS[operator].steps,
        bounded=has_rule(operator, dtype),
    )


def node_model(
    name: str, operator: str, d: Draw, nodes: Sequence[Node], constant: Sequence[bool], shapes: str
) -> tuple[onnx.ModelProto, list[dict[str, Array]]]:
    """A model that can run `nodes`, and the inputs for each.

    An operand that should be `constant` becomes an input if no one value suits all the nodes.
    The generator's own `weights` and `inputs` come before `constant`.
    """
    nodes = [node for node in nodes if _fits_same_model(node, nodes[0])]
    g = GraphBuilder(name, opset=d.opset, dtype=d.dtype)
    operands: list[dict[str, Array]] = [{} for _ in nodes]
    names, generator = [], GENERATORS[operator]
    for position, column in enumerate(zip(*map(arrays_of, nodes), strict=True)):
        arrays = [x for x in column if x is not None]
        is_setting = isinstance(nodes[0].operands[position], Setting)
        if not arrays:
            names.append("")
        elif position in generator.weights or (
            position not in generator.inputs
            and constant[position]
            and _can_be_constant(arrays, is_setting)
        ):
            names.append(g.initializer(arrays[0]))
        else:
            names.append(
                g.input(f"x{position}", _declare(arrays, shapes, position), arrays[0].dtype)
            )
            for feeds, array in zip(operands, arrays, strict=True):
                feeds[names[-1]] = array
    while not names[-1]:
        names.pop()
    outputs = g.multi_op(operator, nodes[0].outputs, *names, **nodes[0].attributes)

    model = g.model()
    for position in nodes[0].unread:
        model.graph.node[0].output[position] = outputs[position] = ""
    model.graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs if output)
    return model, operands


@functools.cache
def opsets_of(operator: str) -> list[int]:
    """One opset for each version of the operator."""
    if not onnx.defs.has(operator):
        return [_OPSET_BESIDE_ORT]
    history = onnx.defs.get_all_schemas_with_history()
    schemas = (s for s in history if s.name == operator and not s.domain and not s.deprecated)
    versions = sorted({max(schema.since_version, OLDEST_OPSET) for schema in schemas})
    return [min(version, newest_opset()) for version in versions]


@functools.cache
def types_of(operator: str, opset: int) -> list[str]:
    if not onnx.defs.has(operator):
        return list(GENERATORS[operator].types)
    schema = onnx.defs.get_schema(operator, opset)
    by_output = operator in ("ConstantOfShape", "OneHot", "Where")
    typed = schema.outputs[0] if by_output else schema.inputs[0]
    return [
        dtype
        for dtype in GENERATORS[operator].types
        if f"tensor({onnx.TensorProto.DataType.Name(element_type(dtype)).lower()})" in typed.types
    ]


def _fits_same_model(node: Node, first: Node) -> bool:
    """A generator's choices can drift with its sizes, as when a tensor turns out to be empty."""

    def form(n: Node) -> object:
        operands = [None if x is None else (x.dtype, x.ndim) for x in arrays_of(n)]
        return n.outputs, n.attributes, operands

    return form(node) == form(first)


def _can_be_constant(arrays: Sequence[Array], is_setting: bool) -> bool:
    if is_setting:
        return all(np.array_equal(array, arrays[0]) for array in arrays)
    return all(array.shape == arrays[0].shape for array in arrays)


def _declare(arrays: Sequence[Array], shapes: str, position: int) -> Shape | None:
    if shapes == "unknown rank" and position == 0:
        return None
    hidden = shapes == "symbolic" and position == 0
    return [
        f"x{position}_{axis}" if hidden or len(set(sizes)) > 1 else sizes[0]
        for axis, sizes in enumerate(zip(*(array.shape for array in arrays), strict=True))
    ]
