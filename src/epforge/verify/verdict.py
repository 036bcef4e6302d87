"""What the two child processes of `smoke --model` answer, and the result that follows from both."""

from dataclasses import dataclass, replace

from epforge.base.text import plural
from epforge.verify.result import Divergence, Judgement, ModelResult


@dataclass(frozen=True)
class Suspicion:
    """A reason to judge the model node by node."""

    #: The places of the data sets to do it with.
    sets: tuple[int, ...]
    #: Whether the outputs of the last one are further off than rounding explains.
    differs: bool = False
    #: Why outputs that passed prove too little.
    doubt: str = ""
    #: The assumed length with which seeded inputs suited the model, unless the usual one did.
    length: int | None = None


@dataclass(frozen=True)
class Verdict:
    """On the model's outputs."""

    model: ModelResult
    device: str
    ort_version: str
    speed_hint: str
    suspect: Suspicion | None = None


@dataclass(frozen=True)
class Inquiry:
    """On the model's nodes."""

    #: How many of them the provider ran and was judged on.
    judged: int = 0
    divergence: Divergence | None = None
    #: Sentences on why the node or the outputs are off, if that is known.
    cause: str = ""
    is_precision: bool = False


def combine(verdict: Verdict, inquiry: Inquiry, *, optimize: bool) -> ModelResult:
    model, suspicion = verdict.model, verdict.suspect
    assert suspicion
    judgement = model.judgement or Judgement()
    judgement = replace(
        judgement,
        judged_nodes=inquiry.judged,
        precision_is_cause=judgement.precision_is_cause or inquiry.is_precision,
    )
    start = f"{model.message or suspicion.doubt}."
    if found := inquiry.divergence:
        how = "optimised" if optimize else "loaded"
        node = (
            f"The first node that diverges, in the graph as ONNX Runtime {how} it, is the "
            f"{found.op_type} node {found.node!r}: {found.difference}."
        )
        judgement = replace(judgement, precision_is_cause=inquiry.is_precision)
        start = start if model.message else f"{suspicion.doubt}. Yet a node is wrong."
        message = "\n".join(filter(None, [start, node, inquiry.cause]))
        return replace(model, passed=False, message=message, divergence=found, judgement=judgement)

    if not inquiry.judged:
        nothing = (
            "The provider took none of the nodes that these inputs reach, so nothing is proven."
        )
        return replace(model, passed=False, message=f"{start} {nothing}", judgement=judgement)
    right = (
        f"Judged node by node on the CPU's values, the provider is right in all "
        f"{plural(inquiry.judged, 'node')} that it ran."
    )
    if (others := model.provider_nodes - inquiry.judged) > 0:
        right += f" These inputs do not reach its other {others:,}, or those run only in the whole."
    if model.passed:
        right += " A fault that needs the whole graph could go unseen." * (model.tolerance >= 1)
        note = f"{judgement.note} {right}".lstrip()
        return replace(model, judgement=replace(judgement, note=note))
    hint = inquiry.cause
    if suspicion.differs and not hint:
        hint = "Try --no-optimize." if optimize else "Runs may differ."
    return replace(model, message=f"{start} {right} {hint}".rstrip(), judgement=judgement)
