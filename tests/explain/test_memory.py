"""A look at a user's model holds about as many tensors as a run of it does."""

import os
import subprocess

import numpy as np
import pytest
from explain.conftest import FAULT
from explain.support import parse, save
from onnx import numpy_helper
from orchestrator.support import EPFORGE

MEBIBYTE = 2**20
STEPS = 40
#: Each of the steps makes a tensor of 8 MiB, and only a run tells its shape.
START = """(float[2048, 1024] x) => (float y) {
    top = ReduceMax<keepdims = 0>(x)  always = Equal(top, top)  one = Cast<to = 7>(always)
    shape = Shape(x)  same = Div(shape, one)  t0 = Reshape(x, same)
"""
PLAIN = "t{next} = Neg(t{n})"
BRANCHING = """t{next} = If(always) <
    then_branch = yes () => (float[] p{n}) {{ p{n} = Neg(t{n}) }},
    else_branch = no () => (float[] q{n}) {{ q{n} = Abs(t{n}) }}
>"""
MEASURE = """
import resource, subprocess, sys
subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def chain(step, count):
    steps = "\n".join(step.format(n=n, next=n + 1) for n in range(count))
    return parse(f"{START} {steps}  e = Exp(t{count})  y = ReduceMean<keepdims = 0>(e) }}")


@pytest.fixture
def peak(build_dir, tmp_path):
    """Runs a command, and gives its output and the largest resident size among its processes."""

    def measure(provider, *words, **variables):
        command = [*EPFORGE, *words, "--build-dir", build_dir, "--providers", provider]
        # A child's peak starts from the size of its parent, which here is all of pytest.
        done = subprocess.run(
            [EPFORGE[0], "-c", MEASURE, *command],
            cwd=tmp_path,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=True,
        )
        return done.stdout, int(done.stdout.split()[-1]) * 1024

    return measure


@pytest.mark.parametrize("step", [PLAIN, BRANCHING], ids=["plain", "branching"])
def test_explain_keeps_no_tensor_that_is_done_with(peak, first, tmp_path, step):
    _, short = peak(first.name, "explain", save(chain(step, 2), tmp_path))
    output, long = peak(first.name, "explain", save(chain(step, STEPS), tmp_path))
    assert "float[2048x1024]" in output
    assert "unknown" not in output
    assert long - short < 10 * 8 * MEBIBYTE


def test_a_dump_holds_no_further_copies_of_the_weights(peak, first, tmp_path):
    steps = "  ".join(f"t{n + 1} = MatMul(t{n}, w{n})" for n in range(16))
    model = parse(f"(float[1, 1024] t0) => (float[1, 1024] t16) {{ {steps} }}")
    for n in range(16):
        weight = np.full((1024, 1024), n, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{n}"))
    _, plain = peak(first.name, "explain", save(model, tmp_path))
    _, dumping = peak(first.name, "explain", "model.onnx", "--dump", "dump")
    assert (tmp_path / "dump/partitioned.onnx").stat().st_size > 64 * MEBIBYTE
    assert dumping - plain < 32 * MEBIBYTE


@pytest.mark.emulated
@pytest.mark.usefixtures("emulated")
def test_the_search_for_a_wrong_node_keeps_few_tensors(peak, build_dir, tmp_path):
    variables = {FAULT: "aclnnExp", "EPFORGE_CANN_LIBRARY_DIR": str(build_dir / "emulator/cann")}
    peaks = []
    for count in (6, STEPS):
        flags = ["--model", save(chain(PLAIN, count), tmp_path), "--allow-fallback"]
        output, size = peak("cann", "smoke", *flags, "--reproducer", "found", **variables)
        assert "the Exp node 'e_node'" in output
        peaks.append(size)
    assert peaks[1] - peaks[0] < 10 * 8 * MEBIBYTE
