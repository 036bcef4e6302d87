"""Turns the failed cases of the suite into models with inputs, and finds the operator at fault."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from epforge.base.errors import EpforgeError
from epforge.base.text import short
from epforge.certify.order import Failure
from epforge.conformance.case import Case
from epforge.conformance.certification import COUNT, EXIT, PROCESS, Result
from epforge.conformance.groups import cases_named
from epforge.conformance.operators import GENERATORS
from epforge.models.user.subject import Subject
from epforge.runtime.worker import Worker
from epforge.verify.trial import REPRODUCER, Trial, run_trial

#: Past this size for one group, a failure has only its flags, which make the case anew.
_BYTES_PER_GROUP = 2**27
#: A search for the first wrong node takes seconds, and one fault fails many cases.
_SEARCHES_PER_GROUP = 3


def reproduce_suite(worker: Worker, groups: Mapping[str, Result], folder: Path) -> list[Failure]:
    worker = replace(worker, shows_warnings=False)
    return [
        failure
        for group, result in groups.items()
        if result["failures"]
        for failure in _reproduce_group(worker, group, result, folder)
    ]


def _reproduce_group(worker: Worker, group: str, result: Result, folder: Path) -> Iterator[Failure]:
    messages = dict(result["failures"])
    if crashed := result.get("last_case"):
        messages[crashed] = messages.pop(PROCESS)
    flags = ["--no-bench"] if group == EXIT else ["--no-bench", "--groups", group]
    operator = group if group in GENERATORS else None
    for name in filter(messages.__contains__, (PROCESS, COUNT)):
        yield Failure(group, name, short(messages.pop(name)), flags, operator)

    room, searches = _BYTES_PER_GROUP, _SEARCHES_PER_GROUP
    for case in cases_named(group, set(messages)) if messages else ():
        place = f"{_file_name(group)}/{_file_name(case.name)}" if room > 0 else None
        room -= _write(case, folder / place) if place else 0
        [first, *others] = case.model.graph.node
        suspect = operator or (None if others else first.op_type)
        if place and searches and not suspect and not crashed:
            searches -= 1
            suspect = _first_wrong_operator(worker, case, folder / place)
        message = short(messages.pop(case.name, ""))
        yield Failure(group, case.name, message, [*flags, "--case", case.name], suspect, place)
    # Whatever happens to its reproducer, a failure must not get lost.
    for name, message in messages.items():
        yield Failure(group, name, short(message), flags, operator)


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "-", name)


def _write(case: Case, folder: Path) -> int:
    """In the layout of ONNX's test data, which `smoke --inputs` reads. Returns the size."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / REPRODUCER)
    outputs = [value.name for value in case.model.graph.output]
    for number, run in enumerate(case.runs):
        (data := folder / f"test_data_set_{number}").mkdir(exist_ok=True)
        expected = zip(outputs, run.expected, strict=False)
        for kind, arrays in (("input", run.feeds.items()), ("output", expected)):
            for place, (name, array) in enumerate(arrays):
                tensor = numpy_helper.from_array(np.asarray(array), name)
                onnx.save_tensor(tensor, data / f"{kind}_{place}.pb")
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _first_wrong_operator(worker: Worker, case: Case, folder: Path) -> str | None:
    subject = Subject(folder / REPRODUCER, optimize=case.optimize)
    trial = Trial(subject, folder, allow_fallback=True)
    # ORT's CPU provider cannot run every case, and the fault may have taken the device away.
    with suppress(EpforgeError):
        result = run_trial(worker, trial, worker.provider.runtime.kind, folder / "node", list)
        for model in result.models:
            return model.divergence.op_type if model.divergence else None
    return None
