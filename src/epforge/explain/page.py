"""One self-contained HTML page that draws the partitioned graph."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from string import Template

from onnx import NodeProto

from epforge.base.text import plural, printable
from epforge.explain import words
from epforge.explain.analysis import Analysis, Document, describe
from epforge.explain.flow import Tensor
from epforge.explain.layout import HEIGHT, WIDTH, lay_out
from epforge.models.user.graphs import Scope, in_running_order, node_name
from epforge.models.user.offered import PlacedNode

_COLOURS = 5
_LINE_LENGTH = 32
#: A larger graph opens with each partition as one box.
_MOST_NODES_AT_FIRST = 150


@dataclass(eq=False)
class _Box:
    classes: str
    title: str
    #: At most three, which are cut to fit.
    lines: list[str]
    details: list[str]
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    #: The entry of the side panel that leads to it.
    group: str = ""


def render_page(analysis: Analysis, result: Document, model_name: str) -> str:
    groups = {
        node: f"refusal-{index}" for index, nodes in enumerate(analysis.refused) for node in nodes
    }
    each_node = {node: _node_box(analysis, node, groups) for node in analysis.offered.nodes}
    folded = {node: box for node, box in each_node.items() if node.partition is None}
    for nodes, partition in zip(analysis.offered.partitions, result["partitions"], strict=True):
        folded[nodes[0]] = _partition_box(analysis, nodes, partition, _size(result, partition))

    assets = files(__package__)
    refusals = [_refusal_entry(result, *each) for each in enumerate(result["refusals"])]
    partitions = [_partition_entry(result, each) for each in result["partitions"]]
    return Template(assets.joinpath("page.html").read_text(encoding="utf-8")).substitute(
        style=assets.joinpath("page.css").read_text(encoding="utf-8"),
        script=assets.joinpath("page.js").read_text(encoding="utf-8"),
        model=_text(model_name),
        device=_text(words.device_line(result)),
        graph=_text(result["graph"]),
        headlines="".join(
            f"<p><b>{label}:</b> {_text(line)}</p>" for label, line in words.headlines(result)
        ),
        meters="".join(
            f'<label class="share">{key.title()} '
            f'<meter max="100" value="{result["coverage"][key]["percent"]}"></meter></label>'
            for key in (("nodes", "work") if words.is_counted(result) else ("nodes",))
        ),
        notes="".join(f'<p class="note">{_text(note)}</p>' for note in result["notes"]),
        refusals="".join(refusals) or "<p>None.</p>",
        partitions="".join(partitions) or "<p>None.</p>",
        view="nodes" if len(each_node) <= _MOST_NODES_AT_FIRST else "partitions",
        nodes_view=_view(analysis, each_node),
        partitions_view=_view(analysis, folded),
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _colour(partition: int | None) -> str:
    return f"provider colour-{(partition - 1) % _COLOURS}" if partition else "cpu"


def _node_box(analysis: Analysis, node: PlacedNode, groups: dict[PlacedNode, str]) -> _Box:
    name, outputs = node_name(node.proto), analysis.flow.outputs[node]
    if node.partition:
        place = f"In partition {node.partition}"
        forms = [words.tensor_form(describe(analysis, each)) for each in outputs[:1]]
        lines = [name, *forms, f"partition {node.partition}"]
    else:
        place = f"On the CPU, because {node.reason}"
        lines = [name, *textwrap.wrap(node.reason, _LINE_LENGTH, max_lines=2, placeholder="…")]
    work = "unknown" if node in analysis.uncounted else words.amount(analysis.work[node], "op")
    return _Box(
        _colour(node.partition),
        node.proto.op_type,
        lines,
        [name, place, f"Estimated work: {work}"],
        analysis.flow.inputs[node],
        outputs,
        groups.get(node, f"partition-{node.partition}"),
    )


def _partition_box(
    analysis: Analysis, nodes: Sequence[PlacedNode], partition: Document, size: str
) -> _Box:
    operators = partition["operators"]
    counts = words.operator_counts(operators, most=len(operators))
    return _Box(
        _colour(partition["number"]),
        f"Partition {partition['number']}",
        [size, *textwrap.wrap(counts, _LINE_LENGTH, max_lines=2, placeholder="…")],
        [size, counts],
        analysis.flow.entering(nodes),
        analysis.flow.leaving(nodes),
        f"partition-{partition['number']}",
    )


def _size(result: Document, group: Document) -> str:
    work = f", {words.share(result, group)} of the work" * words.is_counted(result)
    return plural(len(group["nodes"]), "node") + work


def _entry(group: str, classes: str, title: str, size: str, detail: str) -> str:
    return (
        f'<button class="entry {classes}" data-group="{group}"><b>{_text(title)}</b> '
        f"<span>{_text(size)}</span><small>{_text(detail)}</small></button>"
    )


def _refusal_entry(result: Document, index: int, refusal: Document) -> str:
    return _entry(
        f"refusal-{index}", "cpu", refusal["op_type"], _size(result, refusal), refusal["reason"]
    )


def _partition_entry(result: Document, partition: Document) -> str:
    number, counts = partition["number"], words.operator_counts(partition["operators"], most=4)
    title = f"Partition {number}"
    return _entry(f"partition-{number}", _colour(number), title, _size(result, partition), counts)


def _view(analysis: Analysis, boxes: dict[PlacedNode, _Box]) -> str:
    """A drawing of the model's graph, and one of each subgraph."""
    by_scope: dict[Scope, list[_Box]] = defaultdict(list)
    for node in analysis.offered.nodes:
        if node in boxes:
            by_scope[node.scope].append(boxes[node])
    drawings = []
    for scope, own in by_scope.items():
        heading = f"<h2>Inside {_text(scope.label)}</h2>" if scope.label else ""
        drawings.append(heading + _drawing(analysis, _with_ends(analysis, own)))
    return "".join(drawings)


def _with_ends(analysis: Analysis, boxes: list[_Box]) -> list[_Box]:
    """With a box for each input and output of the graph, and in running order."""
    made = dict.fromkeys(tensor for box in boxes for tensor in box.outputs)
    given = dict.fromkeys(t for box in boxes for t in box.inputs if t not in made)

    def end(title: str, tensor: Tensor, **ways: list[Tensor]) -> _Box:
        lines = [tensor.name, words.tensor_form(describe(analysis, tensor))]
        return _Box("end", title, lines, [], **ways)  # type: ignore[arg-type]

    boxes = [
        *(end("Input", tensor, outputs=[tensor]) for tensor in given),
        *boxes,
        *(end("Output", tensor, inputs=[tensor]) for tensor in made if tensor.is_output),
    ]
    stand_ins = [
        NodeProto(name=str(index), input=_names(box.inputs), output=_names(box.outputs))
        for index, box in enumerate(boxes)
    ]
    return [boxes[int(each.name)] for each in in_running_order(stand_ins)]


def _names(tensors: Iterable[Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]


def _drawing(analysis: Analysis, boxes: list[_Box]) -> str:
    makers = {tensor: index for index, box in enumerate(boxes) for tensor in box.outputs}
    layout = lay_out([list(dict.fromkeys(makers[each] for each in box.inputs)) for box in boxes])
    parts = [f'<svg width="{layout.width}" height="{layout.height}">']
    for (source, reader), path in layout.paths.items():
        ends = boxes[source], boxes[reader]
        crosses = ends[0].group != ends[1].group and any("provider" in e.classes for e in ends)
        joins = f'data-from="{source}" data-to="{reader}"'
        parts.append(f'<path class="{"crossing" * crosses}" {joins} d="{path}"/>')
    for index, (box, (x, y)) in enumerate(zip(boxes, layout.corners, strict=True)):
        details = [box.title, *box.details]
        for way, tensors in (("Reads", box.inputs), ("Writes", box.outputs)):
            details += [
                f"{way} {t.name}: {words.tensor_form(describe(analysis, t))}" for t in tensors
            ]
        lines = "".join(
            f'<text x="9" y="{31 + 12 * place}">{escape(_cut(line))}</text>'
            for place, line in enumerate(box.lines)
        )
        tooltip = "\n".join(map(_text, details))
        parts.append(
            f'<g class="box {box.classes}" data-box="{index}" data-group="{box.group}" '
            f'transform="translate({x} {y})"><title>{tooltip}</title>'
            f'<rect width="{WIDTH}" height="{HEIGHT}" rx="6"/>'
            f'<text class="title" x="9" y="17">{escape(_cut(box.title, 24))}</text>{lines}</g>'
        )
    return "\n".join([*parts, "</svg>"])


def _cut(text: str, length: int = _LINE_LENGTH) -> str:
    """Exporters' names differ at their ends. A letter of an East Asian script counts twice."""
    text = printable(text)
    if not text.isascii():
        length -= min(length // 2, sum(letter > "\u2e7f" for letter in text))
    return text if len(text) <= length else f"…{text[1 - length :]}"
