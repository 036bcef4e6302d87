"""The backends as a C program sees them, through Debian's headers and loader."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from epforge.base.locations import SOURCE_ROOT
from epforge.models import generate
from epforge.smoke.plugin import open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error
from epforge.verify.onnxifi.host import ORT_VARIABLE
from epforge.verify.onnxifi.smoke import without_weights

OUR_HEADER = SOURCE_ROOT / "clients/onnxifi/onnxifi.h"


class ResNet:
    """The files that the client reads and writes."""

    def __init__(self, folder):
        self.folder = folder
        self.network = generate("resnet")
        self.feeds = self.network.feeds(batch=2, seed=3)
        [self.expected] = open_on_cpu(self.network.model).run(self.feeds)
        self.output = self.network.model.graph.output[0].name
        model, weights = without_weights(self.network.model)
        (folder / "model.onnx").write_bytes(model)
        outputs = {self.output: np.full_like(self.expected, np.nan)}
        with (folder / "tensors.txt").open("w") as listing:
            for role, tensors in zip("wio", [weights, self.feeds, outputs], strict=True):
                for name, array in tensors.items():
                    print(role, name, array.ndim, *array.shape, file=listing)
                    array.tofile(folder / name)

    def logits(self):
        return np.fromfile(self.folder / self.output, np.float32).reshape(self.expected.shape)


@pytest.fixture
def resnet(tmp_path):
    return ResNet(tmp_path)


@pytest.fixture
def run_client(client, resnet, backend_file, host_environment):
    def run(way="core", library=backend_file, **variables):
        return subprocess.run(
            [client, f"./{library.name}", way, resnet.folder],
            cwd=library.parent,
            env=host_environment | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize("way", ["core", "extension"])
def test_resnet_gives_orts_numbers(run_client, resnet, plugin, way):
    done = run_client(way)
    assert done.returncode == 0, done.stderr
    assert (
        network_error([resnet.logits()], [resnet.expected]) <= NETWORK_TOLERANCE[plugin.precision]
    )
    # The provider rounds in its own way, so equal bits show that it did the work.
    [on_provider] = plugin.open(resnet.network.model).run(resnet.feeds)
    assert np.array_equal(resnet.logits(), on_provider)
    assert not np.array_equal(on_provider, resnet.expected)


def test_ort_is_found_by_its_soname_and_the_plugin_through_a_link(
    run_client, backend_file, host_environment, tmp_path
):
    (tmp_path / "libonnxruntime.so.1").symlink_to(host_environment[ORT_VARIABLE])
    (link := tmp_path / backend_file.name).symlink_to(backend_file)
    search_path = f"{tmp_path}:{host_environment.get('LD_LIBRARY_PATH', '')}"
    done = run_client(library=link, LD_LIBRARY_PATH=search_path, **{ORT_VARIABLE: ""})
    assert done.returncode == 0, done.stderr


def test_what_is_missing_is_named(run_client, backend_file, provider, tmp_path):
    alone = Path(shutil.copy(backend_file, tmp_path))
    for done, words in [
        (run_client(**{ORT_VARIABLE: tmp_path / "absent.so"}), f"Set {ORT_VARIABLE}"),
        (run_client(**{ORT_VARIABLE: provider.library}), "OrtGetApiBase"),
        (run_client(library=alone), f"{tmp_path / provider.library.name} is missing"),
    ]:
        assert done.returncode == 1
        assert words in done.stderr
        assert "onnxGetBackendIDs(ids, &count) gave 0x406" in done.stderr


def test_our_declarations_are_onnxs(debian_onnx, tmp_path):
    text = OUR_HEADER.read_text()
    constants = sorted(set(re.findall(r"\bONNXIFI_[A-Z0-9_]+", text)))
    functions = re.findall(r"^onnxStatus (\w+)\(", text, re.MULTILINE)
    aliases = re.findall(r"^using (\w+)", text, re.MULTILINE)
    assert len(functions) == 17
    facts = [*constants, *(f"typeid({name}).name()" for name in functions + aliases)]
    for struct, body in re.findall(r"^struct (\w+) \{(.*?)\};", text, re.MULTILINE | re.DOTALL):
        facts.append(f"sizeof({struct})")
        for member in re.findall(r"(\w+);", body):
            facts += [f"offsetof({struct}, {member})", f"typeid({struct}{{}}.{member}).name()"]

    def evaluate(header):
        lines = "".join(f'std::cout << "{fact} " << {fact} << "\\n";\n' for fact in facts)
        includes = f"#include <{header}>\n#include <iostream>\n#include <typeinfo>\n"
        (tmp_path / "facts.cc").write_text(f"{includes}int main() {{\n{lines}}}\n")
        subprocess.run(["c++", "facts.cc", "-o", "facts"], cwd=tmp_path, check=True)
        return subprocess.check_output(tmp_path / "facts", text=True).splitlines()

    assert evaluate(OUR_HEADER) == evaluate("onnx/onnxifi_ext.h")
