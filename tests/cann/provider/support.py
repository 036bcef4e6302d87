"""Small models, comparisons and the emulated host that these tests share."""

import json
import os
from collections import Counter
from contextlib import contextmanager

import numpy as np
import onnx.parser
import onnxruntime
import pytest

from epforge.conformance.case import Case
from epforge.conformance.tolerance import check_close, tolerance_for
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import NoDeviceError, load_plugin, open_on_cpu, unload_plugin
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

LIBRARY_DIR = "EPFORGE_CANN_LIBRARY_DIR"
HUAWEI = 0x19E5
CAPTURE = {"enable_cann_graph": "1"}

with_and_without_capture = pytest.mark.parametrize(
    "options", [{}, CAPTURE], ids=["launched", "captured"]
)


def parse(text, opset=17):
    """A model from ONNX's text form. The node that makes `y` is named `y_node`."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> model {text}')
    _name_nodes(model.graph)
    return model


def _name_nodes(graph):
    for node in graph.node:
        node.name = f"{node.output[0]}_node"
        for attribute in node.attribute:
            _name_nodes(attribute.g)


def dense_layer(width=16):
    """`y = Relu(x @ weight + bias)`, for any number of rows."""
    g = GraphBuilder("dense", opset=17)
    product = g.op(
        "MatMul", g.input("x", ["rows", width]), g.weight(width, width, deviation=width**-0.5)
    )
    g.output(g.op("Relu", g.op("Add", product, g.weight(width))), ["rows", width])
    return g.model()


def lacks_negative_steps(plugin):
    """Such a chip leaves a Slice to the CPU unless its steps are known to be positive."""
    return plugin.chip.startswith("Ascend310")


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32))


def ints(*values):
    return np.array(values, np.int64)


class Checked:
    """A session on the provider whose every result is compared with ORT's CPU provider."""

    def __init__(self, plugin, model, *, optimize=False, **arguments):
        self.session = plugin.open(model, optimize=optimize, **arguments)
        self.placement = self.session.placement
        self._cpu = open_on_cpu(model)
        self._tolerance = tolerance_for(Case("", "", model, []), plugin.precision)

    def run(self, **feeds):
        return self.compare(self.session.run(feeds), **feeds)

    def compare(self, outputs, /, **feeds):
        for actual, expected in zip(outputs, self._cpu.run(feeds), strict=True):
            check_close(actual, expected, self._tolerance)
        return outputs


def check_network(plugin, session, network, feeds, precision=None):
    error = network_error(session.run(feeds), open_on_cpu(network.model).run(feeds))
    assert error <= NETWORK_TOLERANCE[precision or plugin.precision]


def error_or_none(function, /, *arguments, **keywords):
    """The message of the error that ORT raises, if any. A failed check is passed on."""
    try:
        function(*arguments, **keywords)
    except Exception as error:  # ORT's exceptions have no base class of their own.
        if type(error) is RuntimeError or type(error).__module__.startswith("onnxruntime"):
            return str(error)
        raise
    return None


def error_of(function, /, *arguments, **keywords):
    return error_or_none(function, *arguments, **keywords) or pytest.fail("there was no error")


def open_with_report(plugin, model, folder, **options):
    """A checked session that may use the CPU, and its `report_file`."""
    path = folder / "report.json"
    checked = Checked(plugin, model, options={"report_file": str(path), **options}, allow_cpu=True)
    return checked, json.loads(path.read_bytes())


def on_device(shape, dtype="float32", device=0):
    create = onnxruntime.OrtValue.ortvalue_from_shape_and_type
    return create(list(shape), np.dtype(dtype).type, "npu", device, HUAWEI)


def upload(array, device=0):
    value = on_device(array.shape, array.dtype, device)
    onnxruntime.copy_tensors([onnxruntime.OrtValue.ortvalue_from_numpy(array)], [value])
    return value


def download(value):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    array = np.empty(value.shape(), dtype)
    onnxruntime.copy_tensors([value], [onnxruntime.OrtValue.ortvalue_from_numpy(array)])
    return array


def bind(session, inputs, outputs):
    binding = session.ort.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for declared, value in zip(session.ort.get_outputs(), outputs, strict=False):
        binding.bind_ortvalue_output(declared.name, value)
    return binding


@contextmanager
def counting(emulator):
    """Gives a Counter that, once the block has ended, holds what each counter grew by."""
    before, growth = emulator.counters(), Counter()
    yield growth
    growth.update(emulator.counters() - before)


def kernels(counts):
    """The operators among `counts` that were launched: "calls.aclnnAdd" as "Add"."""
    return {
        name.removeprefix("calls.aclnn"): count
        for name, count in counts.items()
        if name.startswith("calls.aclnn") and not name.endswith("GetWorkspaceSize")
    }


class Host:
    """Sets up the emulator, then loads the provider on it. For a process of its own."""

    def __init__(self, built, folder, control):
        self.built = built
        #: The emulator's libraries, in the layout of CANN 8.1.
        self.folder = folder
        self._control = control
        control.set(soc="Ascend910B3", devices=1, visible_devices="")
        for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
            os.environ.pop(name, None)
        os.environ[LIBRARY_DIR] = str(folder)

    def load(self, layout=None, **settings):
        self._control.set(**settings)
        if layout:
            os.environ[LIBRARY_DIR] = str(self.folder / layout)
        return load_plugin(self.built.library, self.built.provider_name)

    def unload(self):
        unload_plugin(self.built.library, self.built.provider_name)

    def why_no_device(self, capfd, **settings):
        """Loads the provider, which must offer no device, and returns what it logged."""
        capfd.readouterr()
        with pytest.raises(NoDeviceError):
            self.load(**settings)
        return capfd.readouterr().err
