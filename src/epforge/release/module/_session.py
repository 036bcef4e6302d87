"""The session that is on the provider, or is not made at all."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ._facts import FACTS, NAMES, PACKAGE
from ._library import import_ort
from ._opening import CPU, added_request, open_on_provider, own_options, read_request
from ._options import as_texts
from ._placement import Placement, printable, why_nothing_runs

if TYPE_CHECKING:
    import onnxruntime  # noqa: TID251
else:
    onnxruntime = import_ort()

Providers = Sequence[str | tuple[str, dict[str, Any]]]
ProviderOptions = Sequence[dict[str, Any]] | Mapping[str, Any]

_ORT_KEYWORDS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")


class InferenceSession(onnxruntime.InferenceSession):  # type: ignore[misc, unused-ignore]
    """An `onnxruntime.InferenceSession` on this provider, which never falls back as a whole.

    It takes the same arguments. `providers` is this provider by default, and `provider_options` may
    be one mapping. Any keyword that ONNX Runtime does not know is a provider option too.

    Raises, with the reason, if there is no device, an option is bad, or no node is on the provider.
    """

    placement: Placement

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: "onnxruntime.SessionOptions | None" = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        if sess_options is not None and sess_options.has_providers():
            raise ValueError(
                f"sess_options has providers already, and {PACKAGE}.InferenceSession adds its own. "
                "Leave out add_provider_for_devices, or use onnxruntime.InferenceSession."
            )
        for_ort = {name: kwargs.pop(name) for name in _ORT_KEYWORDS if name in kwargs}
        self._keyword_options = kwargs
        for_ort["enable_fallback"] = 0
        super().__init__(path_or_bytes, sess_options, providers, provider_options, **for_ort)

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Open the model again, still on this provider. After an error the session is as it was."""
        before = dict(vars(self))
        try:
            super().set_providers(providers, provider_options)
        except BaseException:
            self.__dict__.update(before)
            raise

    def _create_inference_session(
        self, providers: Any, provider_options: Any, disabled_optimizers: Any = None
    ) -> None:
        defaults = self._keyword_options
        if isinstance(provider_options, Mapping):
            defaults, provider_options = {**defaults, **provider_options}, None
        defaults = own_options(added_request(self._sess_options)) | as_texts(defaults)
        request = read_request(providers or [FACTS.ep_name], provider_options)
        if next((name for name in request if name in (*NAMES, CPU)), CPU) == CPU:
            raise ValueError(
                f"providers is {list(request)}, and must have {FACTS.ep_name} before the CPU. "
                "Leave it out, or use onnxruntime.InferenceSession."
            )
        create = partial(super()._create_inference_session, disabled_optimizers=disabled_optimizers)
        placement = open_on_provider(self, create, request, defaults, {})
        if not placement.nodes:
            reason = why_nothing_runs(placement)
            raise RuntimeError(printable(f"No node of the model runs on {FACTS.ep_name}. {reason}"))
        self.placement = placement
