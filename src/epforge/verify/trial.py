"""The parent's side of `smoke --model`: compare the outputs, then find the first wrong node."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from epforge.base.errors import CheckError
from epforge.base.outputs import Results, first_input
from epforge.base.text import plural, short, short_path
from epforge.models.user.subject import Subject
from epforge.runtime.worker import Worker
from epforge.verify.result import Divergence, ModelResult, SmokeResult

REPRODUCER = "reproducer.onnx"
_REPRODUCER_FILES = re.compile(r"reproducer\.onnx(\.data)?|(in|out)put_\d+\.pb|test_data_set_\d+")


@dataclass(frozen=True)
class Trial:
    subject: Subject
    #: Without it, inputs are made from `seed`.
    inputs: Path | None = None
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    allow_fallback: bool = False


@dataclass(frozen=True)
class Verdict:
    """The child's answer."""

    model: ModelResult
    device: str
    ort_version: str
    speed_hint: str
    #: The place of the data set with which to look for a wrong node, if there is reason to.
    suspect: int | None = None


def run_trial(
    worker: Worker,
    trial: Trial,
    ran_on: Literal["hardware", "emulated", "none"],
    folder: Path,
    inputs: Callable[[], Iterable[Path]],
    *,
    shows_flags: bool = True,
) -> SmokeResult:
    """A reproducer goes into `folder` or beside it. `inputs` lists the files that must stay."""
    try:
        verdict: Verdict = worker.call("epforge.verify.own_model:check", trial)
    except CheckError as error:
        return SmokeResult("failed", ran_on, message=short(error.message))
    model = verdict.model
    if verdict.suspect is not None:
        results = _free_place(folder, inputs)
        model = _locate(replace(worker, shows_warnings=False), trial, verdict, results)
        if shows_flags and (found := model.divergence):
            company = (
                f"with {plural(found.nodes - 1, 'node')} before it" if found.nodes > 1 else "alone"
            )
            flags = f"These flags of `epforge smoke` reproduce it {company}"
            model = replace(
                model, message=f"{model.message}\n{flags}: {_flags(trial, results.folder)}"
            )
    return SmokeResult(
        "passed" if model.passed else "failed",
        ran_on,
        verdict.device,
        verdict.ort_version,
        model.message,
        (model,),
        verdict.speed_hint,
    )


def _free_place(folder: Path, inputs: Callable[[], Iterable[Path]]) -> Results:
    """The first of NAME, NAME-2 and so on where a reproducer harms no file, and meets no stranger.

    Another input_N.pb beside it would be taken for one of its own.
    """
    place, number = folder, 1
    while True:
        if place.is_dir() or not os.path.lexists(place):
            results = Results(place, "reproducer")
            earlier = results.earlier()
            alike = {path for path in place.glob("*") if _REPRODUCER_FILES.fullmatch(path.name)}
            if alike.issubset(earlier) and not first_input(earlier, inputs()):
                return results
        number += 1
        place = folder.with_name(f"{folder.name}-{number}")


def _locate(worker: Worker, trial: Trial, verdict: Verdict, results: Results) -> ModelResult:
    model, folder = verdict.model, results.folder
    # Outputs that passed are suspect only because they are constant.
    start = model.message or "the outputs agree, but they are constant"
    worker.progress.say("Looking for the first node that diverges")
    try:
        with results.publishing() as draft:
            found: Divergence | None = worker.call(
                "epforge.verify.divergence:locate", trial, verdict.suspect, draft, fills=draft
            )
    except CheckError as error:
        message = f"{start}. The search for the first wrong node failed: {error.message}"
        return replace(model, passed=False, message=short(message))
    if found is None:
        if model.passed:
            return model
        hint = "Try --no-optimize." if trial.subject.optimize else "Runs may differ."
        return replace(model, message=f"{start}. No node of the graph diverges by itself. {hint}")

    found = replace(found, reproducer=str(folder.absolute() / REPRODUCER))
    how = "optimised" if trial.subject.optimize else "loaded"
    message = (
        f"{start}.\nThe first node that diverges, in the graph as ONNX Runtime {how} it, is the "
        f"{found.op_type} node {found.node!r}: {found.difference}."
    )
    return replace(model, passed=False, message=message, divergence=found)


def _flags(trial: Trial, folder: Path) -> str:
    place = short_path(folder.absolute())
    words = ["--model", f"{place}/{REPRODUCER}", "--inputs", place, "--no-optimize"]
    for flag, value in (("--rtol", trial.rtol), ("--atol", trial.atol)):
        words += [] if value is None else [flag, repr(value)]
    for key, text in search_options(trial).items():
        words += ["--option", f"{key}={text}"]
    for library in trial.subject.custom_ops:
        words += ["--custom-ops", short_path(library.absolute())]
    return shlex.join(words + ["--allow-fallback"] * trial.allow_fallback)


def search_options(trial: Trial) -> dict[str, str]:
    """A least size would send a small part of the model to the CPU."""
    return {key: text for key, text in trial.subject.options.items() if key != "min_partition_size"}
