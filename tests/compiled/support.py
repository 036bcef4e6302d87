"""Compiles models as ORT's manual says, and opens them with proof of placement."""

import numpy as np
import onnx
import onnxruntime
import pytest

from epforge.smoke.plugin import Session

AGAIN = "Compile it again from the original model."

embedded_or_not = pytest.mark.parametrize("embed", [False, True], ids=["side file", "embedded"])


def settings_for(plugin, options=None, **entries):
    """An entry `a__b` is the session entry `a.b`."""
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # Its errors are raised as well.
    settings.intra_op_num_threads = 1
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    for key, value in entries.items():
        settings.add_session_config_entry(key.replace("__", "."), str(value))
    settings.add_provider_for_devices([plugin.devices[0]], options or {})
    return settings


def open_with(plugin, model, settings):
    return Session(
        onnxruntime.InferenceSession(model, settings, enable_fallback=0), plugin.provider_name
    )


def compiler_for(plugin, model, *, embed=False, options=None, optimize=False, settings=None):
    levels = onnxruntime.GraphOptimizationLevel
    return onnxruntime.ModelCompiler(
        settings or settings_for(plugin, options),
        model.SerializeToString() if isinstance(model, onnx.ModelProto) else model,
        embed_compiled_data_into_model=embed,
        graph_optimization_level=levels.ORT_ENABLE_BASIC if optimize else levels.ORT_DISABLE_ALL,
    )


def compile_to(path, plugin, model, **arguments):
    compiler_for(plugin, model, **arguments).compile_to_file(str(path))
    return path


def side_file(path):
    [file] = path.parent.glob(f"{path.stem}_*.bin")
    return file


def contents_of(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def context_nodes(model):
    return [node for node in model.graph.node if node.op_type == "EPContext"]


def attribute(node, name):
    return next(each for each in node.attribute if each.name == name)


def set_text(path, name, text):
    """Changes an attribute in each EPContext node of the model at `path`."""
    model = onnx.load(path)
    for node in context_nodes(model):
        attribute(node, name).s = text.encode()
    onnx.save(model, path)


def assert_same(actual, expected):
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)
