"""`python -m epforge_NAME`, and the child processes of an application."""

import pytest

pytestmark = [pytest.mark.native, pytest.mark.emulated]

LAUNCH = ("-m", "epforge_cann")

SHOW = """
import sys, __main__
print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
print(vars(__main__) is globals(), "onnxruntime" in sys.modules)
sys.exit(7)
"""


@pytest.mark.parametrize(
    "words",
    [
        ["tools/show.py", "--quiet", "-m", "--", "a b", "-h"],
        ["-m", "tools.show", "--option"],
        ["-m", "tools"],
        ["-m", "absent"],
    ],
    ids=" ".join,
)
def test_a_program_sees_what_python_would_show_it(machine, words):
    machine.write("tools/show.py", f"\ufeff{SHOW}".replace("\n", "\r\n"))
    machine.write("tools/__main__.py", SHOW)
    assert machine.python(*LAUNCH, "--quiet", *words) == machine.python(*words)


def test_mistakes_are_named(machine):
    machine.python(*LAUNCH).fails(2, "name a script")
    machine.python(*LAUNCH, "absent.py").fails(2, "cannot read absent.py", "-m")
    machine.python(*LAUNCH, "--option", "fast", "app.py").fails(2, "KEY=VALUE")
    machine.python(*LAUNCH, "--take-cpu", "app.py").fails(2, "--take-cpu")


WORKERS = """
import multiprocessing, subprocess, sys
from concurrent.futures import ProcessPoolExecutor

def work():
    from checks import ort, recording, recorded, runs_on_npu, OURS, CPU
    session = ort.InferenceSession("whole.onnx", recording())
    print(recorded(session) == {OURS, CPU} and runs_on_npu(session), sys.customized, flush=True)

if __name__ == "__main__":
    import onnxruntime
    assert "CANNExecutionProvider" in onnxruntime.get_available_providers()
    for method in ("fork", "spawn", "forkserver"):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            pool.submit(work).result()
    subprocess.run([sys.executable, "-c", "import app; app.work()"], check=True)
    work()
"""


def test_child_processes_are_offloaded_too(machine):
    machine.write("app.py", WORKERS)
    machine.write("site/sitecustomize.py", "import sys; sys.customized = 'kept'")
    flags = ["--take-cpu-sessions", "--option", "exclude_ops = Relu"]
    done = machine.python(*LAUNCH, *flags, "app.py").ok()
    assert done.stdout == "True kept\n" * 5
    assert done.stderr.count("epforge_cann: whole.onnx: 1 of 2 nodes") == 5


def test_another_environments_python_is_left_alone(machine):
    machine.python("-m", "venv", "--without-pip", "other").ok()
    code = """
import subprocess, sys, epforge_cann
epforge_cann.enable()
for python in (sys.executable, "other/bin/python"):
    subprocess.run([python, "-c", "import sys; print('epforge_cann' in sys.modules)"])
"""
    done = machine.run(code)
    assert (done.stdout, done.stderr) == ("True\nFalse\n", "")


def test_no_device_is_an_error_that_even_a_forgiving_application_shows(machine):
    code = """
import onnxruntime as ort
try:
    ort.InferenceSession("whole.onnx", providers=ort.get_available_providers())
except Exception:
    print("caught")
"""
    machine.write("app.py", code)
    done = machine.python(*LAUNCH, "app.py", EPFORGE_CANN_LIBRARY_DIR="/absent").ok()
    assert done.stdout == "caught\n"
    assert "whole.onnx: failed: EpforgeCannExecutionProvider offers no device" in done.stderr
