"""Small generated networks with seeded weights, in the forms that PyTorch exports.

Importing this package is cheap: NumPy and ONNX load with the first `generate`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from epforge.models.builder import Network

_MODULES = {
    "resnet": "classic",
    "vgg": "classic",
    "matmul": "classic",
    "mobilenet_v2": "mobilenet",
    "mobilenet_v3": "mobilenet",
    "bert": "transformer",
    "vit": "transformer",
    "distilbert": "transformer",
    "decoder": "decoder",
    "lstm": "recurrent",
    "quantized": "quantized",
    "yolo": "detector",
    "add_relu": "classic",
}

NAMES = tuple(_MODULES)


def generate(name: str, dtype: str = "float32") -> "Network":
    """Build the network `name`, one of `NAMES`, in "float32" or "float16"."""
    module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
    network: Network = getattr(module, name)(dtype)
    return network
