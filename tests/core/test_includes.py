"""Who may include whom in providers/common, as docs/architecture.md states it."""

import re
from pathlib import Path

CORE = Path(__file__).parents[2] / "providers/common"

#: The headers that lie directly in the folder are the contract with a provider.
CONTRACT = "."
_GRAPH = {"graph"}
_OPS = {*_GRAPH, "reduced", "ops"}
_PASSES = {*_OPS, CONTRACT, "passes"}
MAY_INCLUDE = {
    "graph": _GRAPH,
    "reduced": {*_GRAPH, "reduced"},
    "ops": _OPS,
    "import": {*_OPS, "import"},
    CONTRACT: {*_OPS, CONTRACT},
    "passes": _PASSES,
    "compiled": {*_OPS, "compiled"},
    "exec": {*_PASSES, "compiled", "exec"},
    "device": {*_GRAPH, CONTRACT, "exec", "device"},
    "ort": {*_PASSES, "import", "compiled", "exec", "ort"},
}
GENERATED = {"epforge_kept.inc", "epforge_emits.inc"}


def folder_of(path):
    return Path(path).parent.as_posix()


def sources():
    paths = [path for path in CORE.rglob("*") if path.suffix in (".h", ".cc")]
    assert len(paths) > 100
    return {path.relative_to(CORE).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def test_each_folder_includes_only_those_below_it():
    for name, text in sources().items():
        for header in set(re.findall(r'^#include "(.*)"', text, re.M)) - GENERATED:
            assert (CORE / header).is_file(), f"{name} must give {header} from the core's root"
            assert folder_of(header) in MAY_INCLUDE[folder_of(name)], f"{name} includes {header}"


def test_only_the_adapter_sees_the_headers_of_ort():
    seeing = {folder_of(name) for name, text in sources().items() if "<onnxruntime" in text}
    assert seeing == {"ort"}


def test_each_folder_is_a_target_of_its_own():
    listing = (CORE / "CMakeLists.txt").read_text(encoding="utf-8")
    importers = re.search(r"set\(importers([^)]*)\)", listing)[1]
    listed = []
    for target, body in re.findall(r"^core_library\((\w+)([^)]*)\)", listing, re.M):
        files = re.findall(r"\S+\.cc", body.replace("${importers}", importers))
        assert len({folder_of(file) for file in files} - {CONTRACT}) == 1, target
        listed += files
    assert sorted(listed) == sorted(name for name in sources() if name.endswith(".cc"))
