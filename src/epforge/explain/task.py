"""What `explain` does in the process that has the provider loaded."""

from pathlib import Path

from epforge.base.child import announce
from epforge.explain.analysis import Document, analyse, document
from epforge.explain.dump import write_dump
from epforge.explain.page import render_page
from epforge.explain.traffic import describe_traffic
from epforge.models.user.file import open_subject
from epforge.models.user.offered import offer
from epforge.models.user.shapes import input_shapes
from epforge.models.user.subject import Subject
from epforge.smoke.plugin import ORT_VERSION, Plugin


def explain(
    plugin: Plugin, folder: Path, subject: Subject, ran_on: str, dump: Path | None, wants_page: bool
) -> tuple[Document, str]:
    """Returns the provider's part of the JSON, and the HTML page if one is wanted."""
    shapes = input_shapes(open_subject(subject), subject.hints)
    announce("partitioning the model")
    offered = offer(plugin, subject, folder)
    announce("estimating the work")
    analysis = analyse(offered, subject.hints)
    if offered.partitions and (speed_hint := plugin.speed_hint(subject.options)):
        analysis.notes.append(speed_hint)

    how = "optimised it" if subject.optimize else "loaded it, with optimisations off"
    result = {
        "provider_name": plugin.provider_name,
        "device": plugin.chip,
        "ran_on": ran_on,
        "ort_version": ORT_VERSION,
        "graph": f"the graph as ONNX Runtime {ORT_VERSION} {how}",
        "inputs": [
            {"name": name, "shape": list(each.shape), "assumed": each.assumed}
            for name, each in shapes.items()
        ],
        **document(analysis),
    }
    result |= describe_traffic(analysis, is_copied=plugin.has_own_memory)
    if dump:
        announce("writing the partitions")
        write_dump(analysis, f"From {result['graph']}, for {plugin.provider_name}.", dump)
    return result, render_page(analysis, result, subject.path.name) if wants_page else ""
