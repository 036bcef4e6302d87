"""What `enable()` changes in ONNX Runtime.

Classes are changed in place, so that earlier imports, subclasses and `isinstance` are unaffected.
"""

import sys
from collections.abc import Callable, Mapping
from functools import partial, wraps
from types import ModuleType
from typing import Any

from ._enable import Settings
from ._facts import FACTS, NAMES, PACKAGE
from ._library import find_device, is_older
from ._memory import patch_memory
from ._opening import (
    ADDED,
    AZURE,
    CPU,
    OPENING,
    Create,
    Request,
    added_request,
    built_into_ort,
    copy_of,
    open_on_provider,
    own_options,
    read_request,
)
from ._options import translate
from ._placement import printable

_patched: set[type] = set()


def patch(ort: Any, settings: Settings) -> None:
    listed = ort.get_available_providers
    _replace_everywhere(listed, lambda: list(dict.fromkeys([*NAMES, *listed()])))
    if FACTS.built_in.device:
        _replace_everywhere(ort.get_device, lambda: FACTS.built_in.device)
    if ort.InferenceSession in _patched:  # Reloading onnxruntime renews only its functions.
        return
    _patched.add(ort.InferenceSession)
    _patch_sessions(ort, settings)
    if is_older(ort, FACTS.oldest_ort):  # The first session that needs the provider says so.
        return
    _patch_add_provider(ort)
    _patch_compiler(ort, settings)
    if FACTS.built_in.memory:
        patch_memory(ort)


def _patch_add_provider(ort: Any) -> None:
    original = ort.SessionOptions.add_provider

    def add_provider(session_options: Any, name: str, options: Mapping[str, Any]) -> None:
        if name not in NAMES:
            original(session_options, name, options)
        ADDED.setdefault(session_options, {}).setdefault(name, dict(options))

    ort.SessionOptions.add_provider = add_provider


def _patch_compiler(ort: Any, settings: Settings) -> None:
    original = ort.ModelCompiler.__init__

    @wraps(original)
    def start(compiler: Any, sess_options: Any, *more: Any, **keywords: Any) -> None:
        request = added_request(sess_options)
        if request and sess_options.has_providers():
            raise ValueError(
                f"ModelCompiler cannot combine add_provider({NAMES[0]!r}) with other providers. "
                f"Leave them out, or use add_provider_for_devices with {PACKAGE}.register()."
            )
        if request and next(iter(request)) in NAMES:  # Another first name is another module's.
            options, _ = translate(own_options(request) | settings.options)
            sess_options = copy_of(sess_options)
            sess_options.add_provider_for_devices([find_device(options.get("device_id"))], options)
        original(compiler, sess_options, *more, **keywords)

    ort.ModelCompiler.__init__ = start


def _patch_sessions(ort: Any, settings: Settings) -> None:
    original = ort.InferenceSession._create_inference_session

    @wraps(original)
    def create_session(
        session: Any, providers: Any, provider_options: Any, *more: Any, **keywords: Any
    ) -> None:
        def create(providers: Any, provider_options: Any) -> None:
            original(session, providers, provider_options, *more, **keywords)

        theirs = session._sess_options
        if hasattr(session, OPENING):
            create(providers, provider_options)
        else:
            _open(session, create, providers, provider_options, ort, settings)
        if theirs is not None and theirs in ADDED:  # `get_session_options()` gives ORT's copy.
            ADDED[session._sess_options] = dict(ADDED[theirs])

    ort.InferenceSession._create_inference_session = create_session


def _replace_everywhere(old: Callable[[], Any], new: Callable[[], Any]) -> None:
    """`from onnxruntime import ...` may have run already. ORT's own checks keep the truth."""
    wraps(old)(new)
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and not name.startswith("onnxruntime.capi"):
            # `vars` would make a lazily imported module load itself.
            names = object.__getattribute__(module, "__dict__")
            names.update({key: new for key, value in list(names.items()) if value is old})


def _open(
    session: Any,
    create: Create,
    providers: Any,
    provider_options: Any,
    ort: Any,
    settings: Settings,
) -> None:
    say = partial(_say, session, settings)
    added = added_request(session._sess_options)
    try:
        request = read_request(providers, provider_options) or added
    except ValueError as error:
        # The arguments may have any shape.
        if added or any(repr(name) in repr(providers) for name in NAMES):
            session.disable_fallback()
            say(f"failed: {error}")
            raise
        create(providers, provider_options)  # ORT complains in its own way.
        return

    available = set(ort.get_available_providers()) - {AZURE}
    usable = [name for name in request if name in available]
    if obstacle := _find_obstacle(session, request, usable, settings):
        create(providers, provider_options)
        if set(session.get_providers()) <= {CPU, AZURE}:
            say(f"left on the CPU, because {obstacle}.")
        elif FACTS.ep_name in session.get_providers():
            say(f"on {FACTS.ep_name}, with no count of its nodes, because {obstacle}.")
        return

    if not usable or usable[0] == CPU:
        name = next((each for each in request if each in NAMES), FACTS.ep_name)
        request = {name: {}} | request
    try:
        placement = open_on_provider(session, create, request, {}, settings.options)
    except Exception as error:
        # Many applications catch this, and go on with the CPU.
        say(f"failed: {error}")
        raise
    say(str(placement))


def _find_obstacle(session: Any, request: Request, usable: list[str], settings: Settings) -> str:
    """Why the session is left as it is, or nothing."""
    theirs = session._sess_options
    first = usable[0] if usable else CPU
    if first in NAMES:
        return ""
    if first != CPU:
        # Ours can follow one of ORT's own. A name that another module listed is for that module.
        is_behind = first in built_into_ort() and any(name in NAMES for name in usable)
        return "" if is_behind else f"it asked for {first}"
    if not request and theirs is not None and theirs.has_providers():
        return "its SessionOptions choose the providers"
    if not settings.take_cpu_sessions:
        return f"it did not ask for {NAMES[0]} first. --take-cpu-sessions offloads it"
    if theirs is not None and theirs.optimized_model_filepath:
        return "it saves the optimised model, which ONNX Runtime cannot do with this provider"
    return ""


def _say(session: Any, settings: Settings, text: str) -> None:
    if not settings.quiet and sys.stderr:
        model = session._model_path or f"a model of {len(session._model_bytes)} bytes"
        sys.stderr.write(printable(f"{PACKAGE}: {model}: {text}") + "\n")
        sys.stderr.flush()
