"""Small models, and the epforge command as a user runs it."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from orchestrator.support import EPFORGE, Result
from support import models

from epforge.explain.task import explain
from epforge.models.builder import GraphBuilder
from epforge.models.user.subject import Hints, Subject


def parse(text, opset=17, functions=""):
    """As `models.parse`, with ORT's domain and the model's own functions."""
    return models.parse(f"{text} {functions}", opset, domains=("local", "com.microsoft"))


def save(model, folder, name="model.onnx", **keywords):
    onnx.save(model, folder / name, **keywords)
    return folder / name


def epforge(*words, cwd=None, **variables):
    done = subprocess.run(
        [*EPFORGE, *map(str, words)],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def model_result(done):
    [provider] = done.json()["providers"].values()
    [model] = provider["smoke"]["models"]
    return model


def explained(plugin, model, folder, *, hints=None, dump=None, page=False, **options):
    """What `epforge explain` finds, without its processes. `model` may be a path."""
    scratch = Path(tempfile.mkdtemp(dir=folder))
    path = model if isinstance(model, Path) else save(model, folder)
    if dump:
        dump.mkdir()
    subject = Subject(path, hints or Hints(), options)
    result, html = explain(plugin, scratch, subject, "emulated", dump, page)
    return html if page else result


def ladder(count):
    """`count` nodes in residual blocks. No provider takes the Celu that ends every fourth block."""
    g = GraphBuilder("ladder", opset=17)
    x = g.input("x", ["batch", 8])
    for block in range(count // 5):
        branch = g.op("Tanh", g.op("MatMul", x, g.weight(8, 8)))
        x = g.op("Add", g.op("Mul", branch, x), x)
        x = g.op("Celu" if block % 4 == 3 else "Sigmoid", x)
    g.output(x, ["batch", 8])
    return g.model()


def celu(x):
    return np.where(x > 0, x, np.expm1(x))
