"""Recurrent layers and STFT, where the conformance suite does not reach."""

import numpy as np
import pytest
from support.checks import Checked
from support.models import floats

from epforge.models.builder import GraphBuilder

pytestmark = pytest.mark.native

#: The gates and the attributes of each.
LAYERS = {"RNN": (1, {}), "GRU": (3, {"linear_before_reset": 1}), "LSTM": (4, {})}


def layer(operator, **attributes):
    gates, own = LAYERS[operator]
    g = GraphBuilder("layer", opset=17)
    weights = [g.weight(2, gates * 4, size, deviation=0.3) for size in (3, 4)]
    x = g.input("x", ["steps", "batch", 3])
    attributes |= {**own, "hidden_size": 4, "direction": "bidirectional"}
    for output in g.multi_op(operator, 2, x, *weights, g.weight(2, gates * 8), **attributes):
        g.output(output)
    return g.model()


@pytest.mark.parametrize("operator", LAYERS)
def test_a_long_sequence(plugin, operator):
    checked = Checked(plugin, layer(operator))
    for steps in (400, 1):
        checked.run(x=floats(steps, 2, 3))


@pytest.mark.parametrize("operator", LAYERS)
@pytest.mark.parametrize("clip", [None, 5.0])
def test_nan_reaches_the_later_steps_of_its_own_sequence(plugin, operator, clip):
    x = floats(5, 2, 3)
    x[2, 1, 0] = np.nan
    y, _ = plugin.open(layer(operator, clip=clip)).run({"x": x})
    expected = np.zeros(y.shape, bool)
    expected[2:, 0, 1] = expected[:3, 1, 1] = True
    np.testing.assert_array_equal(np.isnan(y), expected)


def test_every_bin_of_a_nearly_constant_signal_has_a_phase(plugin):
    """A vocoder divides one part by the other, so both must not cancel to zero."""
    g = GraphBuilder("phase", opset=17)
    window = g.floats(np.hanning(21)[:-1])
    g.output(g.op("STFT", g.input("x", [1, 30_000, 1]), g.ints(5), window))
    x = 0.02 + 1e-8 * floats(1, 30_000, 1)
    [spectra] = plugin.open(g.model()).run({"x": x})
    assert np.all(np.any(spectra != 0, axis=-1))
