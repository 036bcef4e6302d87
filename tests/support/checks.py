"""Sessions that check their results, errors and bindings, for the tests of any provider."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from epforge.conformance.case import Case
from epforge.conformance.tolerance import tolerance_for
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, check_close, network_error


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
