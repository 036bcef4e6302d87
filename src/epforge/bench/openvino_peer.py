"""OpenVINO as a second peer. It is no dependency, and is imported only when it is asked for."""

import importlib
import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from epforge.base.arrays import Array, Feeds


def import_openvino() -> Any:
    """Its import would report itself to Intel."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    # Older versions ignore that variable, but all use a stub if they cannot import this package.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


class OpenVinoSession:
    """It has the `run` of an ORT session, but its outputs last only until the run after next."""

    def __init__(self, model: Path, threads: int) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": str(threads),
            "PERFORMANCE_HINT": "LATENCY",
            # It would pin the calling thread, which the other sides use too.
            "ENABLE_CPU_PINNING": "NO",
        }
        compiled = import_openvino().Core().compile_model(str(model), "CPU", settings)
        self._names = {name for port in compiled.inputs for name in port.get_names()}
        # With two, one's presents can be the other's pasts without a copy, as they are in ORT.
        self._requests = itertools.cycle([compiled.create_infer_request() for _ in range(2)])

    def run(self, names: Sequence[str] | None, feeds: "Feeds") -> list["Array"]:
        # It drops the inputs that nothing reads.
        read = {name: array for name, array in feeds.items() if name in self._names}
        outputs = next(self._requests).infer(read, share_inputs=True, share_outputs=True)
        return [outputs[name] for name in names] if names else list(outputs.values())
