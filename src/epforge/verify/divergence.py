"""Judges a model node by node. For a wrong node it finds the cause, and writes a small model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from epforge.base.child import announce
from epforge.base.errors import CheckError, EpforgeError
from epforge.models.user.extract import save_standalone
from epforge.models.user.file import open_subject, ort_message
from epforge.models.user.graphs import node_name
from epforge.models.user.measure import measure_shapes
from epforge.models.user.offered import Offered, offer
from epforge.smoke.plugin import Plugin
from epforge.verify.compare import NETWORK_TOLERANCE
from epforge.verify.data_sets import data_sets
from epforge.verify.node_search import Fault, NodeSearch
from epforge.verify.noise import is_product
from epforge.verify.parts import Parts, Values, describe
from epforge.verify.piece_judge import PieceJudge
from epforge.verify.result import Divergence
from epforge.verify.trial import REPRODUCER, Trial, search_options
from epforge.verify.verdict import Inquiry, Suspicion

_LARGEST_HALF = float(np.finfo(np.float16).max)


def locate(plugin: Plugin, folder: Path, trial: Trial, suspicion: Suspicion, out: Path) -> Inquiry:
    sets = data_sets(open_subject(trial.subject), trial, suspicion.length)
    announce("judging the model node by node")
    offered = offer(plugin, trial.subject, folder)
    lowered = plugin.precision_with(trial.subject.options) == "fp16"
    inquiry = Inquiry()
    try:
        for index in suspicion.sets:
            feeds = sets[index].feeds
            judge = PieceJudge(plugin, _measured(offered, feeds), search_options(trial), lowered)
            found = _inquire(judge, feeds, suspicion.differs and index == suspicion.sets[-1], out)
            inquiry = replace(found, judged=max(found.judged, inquiry.judged))
            if inquiry.divergence:
                break
    except (EpforgeError, OSError):
        raise
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise CheckError(ort_message(error)) from error
    return inquiry


def _measured(offered: Offered, feeds: Values) -> Parts:
    """With the shapes for these inputs, which decide how many nodes run at a time."""
    shapes = {name: each.shape for name, each in feeds.items() if isinstance(each, np.ndarray)}
    parts = Parts(offered, shapes)
    # A branch that is not taken may fail.
    measure_shapes(offered.model, offered.folder, parts.types, dict(feeds))
    return parts


def _search(judge: PieceJudge, feeds: Values, differs: bool) -> tuple[NodeSearch, Fault | None]:
    search = NodeSearch(judge)
    fault = search.by_pieces(judge.parts.offered.scopes[0], feeds)
    if not fault and differs and not judge.parts.is_random and not search.overflow:
        fault = search.in_the_whole(feeds)
    return search, fault


def _inquire(judge: PieceJudge, feeds: Values, differs: bool, out: Path) -> Inquiry:
    search, fault = _search(judge, feeds, differs)
    cause, is_precision = _cause(judge, fault) if fault else ("", False)
    if fault and is_precision and not judge.lowered:
        # The first product would otherwise stand in the way of a real fault behind it.
        search, other = _search(replace(judge, lowered=True), feeds, differs)
        if other:
            fault, (cause, is_precision) = other, _cause(replace(judge, lowered=True), other)
    if (node := search.overflow) and (node in fault.nodes if fault else differs):
        cause = (
            f"a result of the {node.op_type} node {node_name(node)!r} is too large for float16. "
            "The CPU hides that by computing in float32. Keep that part of the model in float32."
        )
        is_precision = True
    cause = f"Precision is the cause: {cause}" if is_precision else cause
    if not fault:
        return Inquiry(len(search.judged), None, cause, is_precision)

    _write(judge.parts, fault, out)
    name, problem = next(iter(fault.wrong.items()))
    node = fault.culprit
    found = Divergence(node_name(node), node.op_type, f"{name!r} {problem}", len(fault.nodes))
    return Inquiry(len(search.judged), found, cause, is_precision)


def _cause(judge: PieceJudge, fault: Fault) -> tuple[str, bool]:
    """A sentence on the option without which the nodes are right, and whether it only rounds."""

    def is_right(other: PieceJudge) -> bool:
        found = other.judge(fault.scope, [fault.nodes], fault.feeds, list(fault.wrong))
        return not found.wrong and not found.offloaded.isdisjoint(fault.culprit.output)

    for key, text in judge.options.items():
        others = {name: each for name, each in judge.options.items() if name != key}
        if not is_right(replace(judge, options=others)):
            continue
        option = f"--option {key}={text}"
        if judge.lowered and judge.plugin.precision_with(others) == "fp32":
            reach = ", and these values lie outside its range" * _is_past_half(fault)
            return f"{option} computes in float16{reach}. Leave that option out.", True
        if any(map(is_product, fault.nodes)) and is_right(replace(judge, lowered=True)):
            return (
                f"with {option} the node rounds as float16 does, and without it the node is right. "
                f"Leave that option out, or give --rtol {NETWORK_TOLERANCE['fp16']:g}."
            ), True
        return f"The node is right without {option}.", False
    if judge.lowered and any(map(is_product, fault.nodes)) and _is_past_half(fault):
        return "the device computes in float16, and these values lie outside its range.", True
    return "", False


def _is_past_half(fault: Fault) -> bool:
    values = (*fault.feeds.values(), *fault.expected.values())
    singles = (each for each in values if getattr(each, "dtype", None) == np.float32)
    return any((np.abs(each) > _LARGEST_HALF).any() for each in singles)


def _write(parts: Parts, fault: Fault, out: Path) -> None:
    outputs = [describe(*each) for each in fault.expected.items()]
    model = parts.model(fault.scope, fault.nodes, parts.inputs(fault.scope, fault.feeds), outputs)
    save_standalone(model, parts.offered.folder, out / REPRODUCER)
    for kind, arrays in (("input", fault.feeds), ("output", fault.expected)):
        for place, (name, array) in enumerate(arrays.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), out / f"{kind}_{place}.pb")
