"""Inputs for a model that a user brings: seeded, or from a file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx

from epforge.base.arrays import Feeds
from epforge.base.errors import UsageError
from epforge.models.user.inputs import read_inputs, seeded_inputs
from epforge.models.user.shapes import input_shapes
from epforge.models.user.subject import Hints

_DEFAULT_SIZE = 128


def read_model(path: Path) -> onnx.ModelProto:
    """Without its external data."""
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # Protobuf's own.
        raise UsageError(f"{path} is not an ONNX model: {error}", "Check the file.") from None


def stored_feeds(path: Path, inputs: Path) -> Callable[[int], Feeds]:
    """The seed chooses among the data sets of `inputs`."""
    sets = read_inputs(read_model(path), inputs)
    return lambda seed: sets[seed % len(sets)].feeds


def feeds_for(model: onnx.ModelProto, hints: Hints) -> Callable[[int], Feeds]:
    """As `smoke --model` makes them, but a free dimension without a hint is longer."""
    hints = replace(hints, length=_DEFAULT_SIZE)
    input_shapes(model, hints)  # Bad hints are refused before anything is built.
    return partial(seeded_inputs, model, hints)
