"""Recurrent layers and STFT."""

from typing import Any

import numpy as np

from epforge.conformance.draw import Draw, Node, setting
from epforge.conformance.operators.registry import generates


def _layer(d: Draw, gates: int, activations: list[str], **attributes: Any) -> Node:
    direction = d.pick(None, "reverse", "bidirectional")
    directions, width = 2 if direction == "bidirectional" else 1, d.integer(1, 6)
    # The steps are not stretched, as rounding builds up over them.
    steps, batch = d.sizes.randint(1, 6), d.dim(1, 3)
    features = d.extent("features", d.integer(1, 9))
    is_lstm, is_unusual = gates == 4, d.chance(0.4)
    has_lengths = is_unusual and d.chance()
    return Node(
        d.values([steps, batch, features]),
        d.values([directions, gates * width, features], features**-0.5),
        d.values([directions, gates * width, width], 0.7 * width**-0.5),
        d.values([directions, 2 * gates * width], 0.5) if d.chance(0.8) else None,
        np.asarray(d.data.integers(0, steps + 1, batch), np.int32) if has_lengths else None,
        *(d.values([directions, batch, width]) if d.chance() else None for _ in range(1 + is_lstm)),
        d.values([directions, 3 * width], 0.5) if is_lstm and is_unusual and d.chance() else None,
        outputs=d.integer(1, 2 + is_lstm),
        hidden_size=width,
        direction=direction,
        activations=activations * directions if is_unusual and d.chance() else None,
        clip=0.8 if is_unusual and d.chance(0.3) else None,
        **attributes,
    )


@generates("RNN", cases=30)
def rnn(d: Draw) -> Node:
    return _layer(d, 1, [d.pick("Relu", "Sigmoid")])


@generates("GRU")
def gru(d: Draw) -> Node:
    return _layer(d, 3, ["Sigmoid", "Relu"], linear_before_reset=d.pick(None, 1, 1))


@generates("LSTM", cases=50)
def lstm(d: Draw) -> Node:
    return _layer(d, 4, ["Sigmoid", *d.pick(["Relu", "Tanh"], ["Tanh", "Relu"])])


@generates("STFT", types=("float32",), cases=30)
def stft(d: Draw) -> Node:
    length, onesided = d.pick(1, 2, 2, 5, 8, 12), d.pick(None, 1, 0)
    parts = 2 if onesided == 0 and d.chance() else 1
    has_window = d.chance()
    return Node(
        d.values([d.dim(1, 2), d.dim(length, 40), parts], length**-0.5),
        setting(d.integer(1, 5)),
        d.values([length]) if has_window else None,
        setting(length) if not has_window or d.chance() else None,
        onesided=onesided,
    )
