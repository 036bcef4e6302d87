"""Models whose weights have many readers, and work in a forked child."""

import json
import os
import signal
import traceback

import numpy as np
import onnx
from support.models import floats, parse

READERS = 8
#: Of the one large weight of each model in `SHARING`.
WEIGHT_BYTES = 4 * 2**20
#: With these options each reader is in a partition of its own.
APART = {"exclude_ops": "Tanh"}


def with_weights(text, opset=17, **weights):
    model = parse(text, opset)
    add_weights(model.graph, **weights)
    return model


def add_weights(graph, **weights):
    for name, values in weights.items():
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))


def chain(step, shape, **weights):
    """Repeats `step`, which makes `y{i}` from `x{i}`, with a Tanh between."""
    steps = " ".join(f"{step} x{{j}} = Tanh(y{{i}})".format(i=i, j=i + 1) for i in range(READERS))
    text = f"(float{list(shape)} x0) => (x{READERS}) {{ {steps} }}"
    return with_weights(text, **weights), [{"x0": floats(*shape)}]


def biases(*shape):
    return {f"b{i}": floats(*shape, seed=i) for i in range(READERS)}


def branches():
    def branch(name):
        return f"{name} () => (float[1, 1024] {name}_y) {{ {name}_y = MatMul(x, w) }}"

    choices = [
        f"y{i} = If(flag) <then_branch = {branch(f't{i}')}, else_branch = {branch(f'e{i}')}>"
        for i in range(READERS // 2)
    ]
    body = f"{' '.join(choices)} z = MatMul(y0, w) y = Sum(z, y1, y2, y3)"
    model = with_weights(f"(float[1, 1024] x, bool flag) => (y) {{ {body} }}", w=matrix())
    return model, [{"x": floats(1, 1024), "flag": np.array(flag)} for flag in (True, False)]


def matrix():
    return floats(1024, 1024) / 64


#: Each makes a model, and inputs for it.
SHARING = {
    "MatMul": lambda: chain("y{i} = MatMul(x{i}, w)", (2, 1024), w=matrix()),
    "MatMul with biases": lambda: chain(
        "p{i} = MatMul(x{i}, w) y{i} = Add(p{i}, b{i})", (1, 2, 1024), w=matrix(), **biases(1024)
    ),
    "Gemm with biases": lambda: chain(
        "y{i} = Gemm<transB = 1, beta = 0.5>(x{i}, w, b{i})", (1, 1024), w=matrix(), **biases(1024)
    ),
    "Conv with biases": lambda: chain(
        "c{i} = Conv<pads = [0, 0, 1, 1]>(x{i}, w, b{i}) s{i} = Add(c{i}, x{i}) y{i} = Relu(s{i})",
        (1, 512, 1, 2),
        w=floats(512, 512, 2, 2) / 64,
        **biases(512),
    ),
    "Conv with other pads": lambda: chain(
        "y{i} = Conv<pads = [{j}, 0, 0, 1], dilations = [{j}, 1]>(x{i}, w)",
        (1, 512, 1, 2),
        w=floats(512, 512, 2, 2) / 64,
    ),
    "batched MatMul": lambda: chain(
        "y{i} = MatMul(x{i}, w)", (4, 1, 512), w=floats(4, 512, 512) / 64
    ),
    "branches": branches,
}


def in_fork(work):
    """What `work` returns in a forked child, which must neither hang nor crash."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)  # Ends a deadlock. It is no measure of speed.
            answer = {"result": work()}
        except BaseException:
            answer = {"failure": traceback.format_exc()}
        os.write(writer, json.dumps(answer).encode())
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        text = pipe.read()
    assert os.waitpid(child, 0)[1] == 0
    answer = json.loads(text)
    assert "failure" not in answer, answer["failure"]
    return answer["result"]
