"""An execution provider for ONNX Runtime, as a plugin.

`InferenceSession` is a session on the provider. `enable()` gives the provider to code that opens
its own sessions. Importing this module changes nothing, and does not import ONNX Runtime.
"""

from typing import TYPE_CHECKING, Any

from ._enable import enable
from ._facts import FACTS
from ._library import get_ep_name, get_ep_names, get_library_path, register
from ._placement import Placement, Refusal

__version__ = FACTS.version
__all__ = [
    "InferenceSession",
    "Placement",
    "Refusal",
    "enable",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "register",
]

if TYPE_CHECKING:
    from ._session import InferenceSession
else:

    def __getattr__(name: str) -> Any:
        if name != "InferenceSession":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._session import InferenceSession  # Its base class is ONNX Runtime's.

        return InferenceSession
