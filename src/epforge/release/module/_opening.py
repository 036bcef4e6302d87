"""Puts an `onnxruntime.InferenceSession` on the provider, and finds out where its nodes went.

ORT's class builds its native session in `_create_inference_session`, both at first and in
`set_providers`. Our subclass and `enable()` both step in there.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from ._facts import FACTS, NAMES, PACKAGE
from ._library import describe_device, find_device, import_ort, is_older
from ._options import as_texts, translate
from ._placement import Placement, read_report

CPU = "CPUExecutionProvider"
#: ORT lists this one everywhere, and it runs no node of an ordinary model.
AZURE = "AzureExecutionProvider"

#: The providers that a session asks for, in order, each with its options.
Request = dict[str, Mapping[str, Any]]
#: ORT's own `_create_inference_session`, given the providers and their options.
Create = Callable[[Any, Any], None]

#: Set on a session while it is opened. The modules of all providers share this name.
OPENING = "_epforge_is_opening"

#: What `SessionOptions.add_provider` was asked for, since `enable()`.
ADDED: WeakKeyDictionary[Any, Request] = WeakKeyDictionary()

#: From this version on, `providers` can name a plugin and one of its devices.
_FIRST_ORT_WITH_NAMES = "1.25"
# An ONNX model without nodes, whose output is its input: x, one float.
_EMPTY_MODEL = bytes.fromhex(
    "08083a1d1201675a0b0a017812060a0408011200620b0a017812060a040801120042021011"
)


def read_request(providers: Any, provider_options: Any) -> Request:
    """Raises ValueError for the forms that ORT rejects."""
    from onnxruntime.capi import onnxruntime_inference_collection as ort  # noqa: TID251

    entries = providers if isinstance(providers, Sequence) else []
    names = [entry[0] if isinstance(entry, tuple) and entry else entry for entry in entries]
    ort.check_and_normalize_provider_args(providers, provider_options, names)
    request: Request = {}
    for index, (name, entry) in enumerate(zip(names, entries, strict=True)):
        own = entry[1] if isinstance(entry, tuple) else {}
        request.setdefault(name, provider_options[index] if provider_options else own)
    return request


def added_request(session_options: Any) -> Request:
    """What `add_provider` was asked for, if this provider is among it."""
    added = {} if session_options is None else ADDED.get(session_options, {})
    return added if any(name in NAMES for name in added) else {}


def own_options(request: Request) -> dict[str, str]:
    """Those for this provider, under any of its names. The first name's win."""
    given: dict[str, str] = {}
    for name in reversed(request):
        if name in NAMES:
            given |= as_texts(request[name])
    return given


def built_into_ort() -> list[str]:
    """The providers that ORT itself has, whatever `enable()` has added."""
    from onnxruntime.capi import _pybind_state as native  # noqa: TID251

    return list(native.get_available_providers())


def open_on_provider(
    session: Any,
    create: Create,
    request: Request,
    defaults: Mapping[str, Any],
    overrides: Mapping[str, Any],
) -> Placement:
    """`request` names this provider. The session then knows it by that same name."""
    # ORT would otherwise answer any error by opening the session on the CPU.
    session.disable_fallback()
    name = next(each for each in request if each in NAMES)
    given = as_texts(defaults) | own_options(request) | as_texts(overrides)
    options, ignored = translate(given)
    device = find_device(options.get("device_id"))

    with _reporting(options.pop("report_file", None)) as report:
        available = set(built_into_ort()) - set(NAMES)
        ours = options | {"report_file": str(report)}
        chosen = {
            FACTS.ep_name if each == name else each: ours if each == name else as_texts(theirs)
            for each, theirs in request.items()
            if each == name or each in available
        }
        setattr(session, OPENING, True)
        try:
            _create(session, create, chosen, device)
        finally:
            delattr(session, OPENING)
        if not report.exists():
            raise RuntimeError(
                f"ONNX Runtime did not start {FACTS.ep_name}, or that provider does not write its "
                "option report_file. ONNX Runtime's log may say why."
            )
        placement = read_report(report.read_bytes(), describe_device(device), ignored)

    session._providers = [name if each == FACTS.ep_name else each for each in session._providers]
    session._provider_options.pop(FACTS.ep_name, None)
    session._provider_options[name] = {
        "device_id": device.ep_metadata.get("device_id", "0")
    } | given
    return placement


@contextmanager
def _reporting(copy: str | None) -> Iterator[Path]:
    """A file for one session's report. The user's own may be shared, or be a pipe."""
    if copy == "":
        raise ValueError("The provider option report_file is empty. Name a file, or leave it out.")
    with tempfile.TemporaryDirectory(prefix=f"{PACKAGE}-") as folder:
        report = Path(folder, "report.json")
        try:
            yield report
        finally:
            if copy is not None and report.exists():
                _write_report(copy, report.read_bytes())


def _write_report(path: str, report: bytes) -> None:
    try:
        Path(path).write_bytes(report)
    except OSError as error:
        raise OSError(
            f"The provider option report_file names {path!r}, which cannot be written: "
            f"{error.strerror}. Name a file in a folder that you can write to."
        ) from None


def _create(session: Any, create: Create, chosen: dict[str, dict[str, str]], device: Any) -> None:
    ort, theirs = import_ort(), session._sess_options
    if not is_older(ort, _FIRST_ORT_WITH_NAMES):
        create(list(chosen), list(chosen.values()))
        return

    # The provider must be added to the SessionOptions, which the caller may use again.
    settings = ort.SessionOptions() if theirs is None else copy_of(theirs)
    for name, options in chosen.items():
        if name == FACTS.ep_name:
            settings.add_provider_for_devices([device], options)
        elif name not in (CPU, AZURE):
            settings.add_provider(name, options)
    session._sess_options = settings
    try:
        create(None, None)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        if theirs is not None and "is not a registered function/op" in str(error):
            error.add_note(
                f"With ONNX Runtime {ort.__version__}, {PACKAGE} cannot pass on the custom "
                f"operators of a SessionOptions. Upgrade to {_FIRST_ORT_WITH_NAMES} or later."
            )
        raise
    finally:
        session._sess_options = theirs or ort.SessionOptions()


def copy_of(settings: Any) -> Any:
    """SessionOptions cannot be copied, but a session gives a copy of its own."""
    from onnxruntime.capi import _pybind_state as native  # noqa: TID251

    # It is never initialised, so it starts no provider and writes no model.
    holder = native.InferenceSession(settings, _EMPTY_MODEL, False, False)
    if settings.enable_profiling:
        Path(holder.end_profiling()).unlink(missing_ok=True)
    return holder.session_options
