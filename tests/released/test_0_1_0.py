"""What epforge 0.1.0 wrote still builds, passes and opens, unchanged. README.md lists the files."""

import json
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from compiled.support import compile_to, operators
from orchestrator.support import EPFORGE, contents, replace
from release.support import run_long
from sessions.support import with_weights
from support.checks import Checked
from support.models import floats

from epforge.base import checksums
from epforge.base.errors import CheckError
from epforge.base.locations import cache_dir, host_platform
from epforge.base.progress import Progress
from epforge.build.providers import open_provider
from epforge.fetch import ort_headers
from epforge.fetch.downloads import read_pin
from epforge.release import previous
from epforge.runtime.built import read_built_providers
from epforge.sdk.toolchain import find_compiler
from epforge.smoke.plugin import load_plugin, unload_plugin

FROZEN = Path(__file__).with_name("0.1.0")


def frozen_json(name):
    return json.loads((FROZEN / name).read_bytes())


def take_providers(user):
    shutil.rmtree(user.folder / "providers")
    shutil.copytree(FROZEN / "providers", user.folder / "providers")
    user.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    return user


@pytest.fixture(scope="module")
def author(shared_workspace, build_dir):
    """One who has built both folders. The tree and flags are like the tests', to share a cache."""
    author = take_providers(shared_workspace)
    with tempfile.TemporaryDirectory(prefix="released-", dir=build_dir.parent) as tree:
        author.tree = Path(tree)
        flags = [*author.build_flags("mynpu,myops"), "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"]
        run_long(author, *EPFORGE, "build", *flags).ok()
        yield author


def test_both_libraries_build_and_are_proven(author):
    report, old = author.report(), frozen_json("report.json")
    assert report["status"] == "passed"
    for name, entry in old["providers"].items():
        now = report["providers"][name]
        assert set(entry["exports"]) <= set(now["exports"])
        for key in ("name", "passed", "provider_nodes", "cpu_nodes"):
            assert now["smoke"]["models"][0][key] == entry["smoke"]["models"][0][key]
    assert contents(author.folder / "providers") == contents(FROZEN / "providers")


def test_the_provider_conforms_and_accepts_as_much(author):
    recorded = frozen_json("providers/mynpu/conformance.json")["accepted"]["mynpu"]
    assert recorded.keys() == {"Add", "LeakyRelu", "Relu"}
    groups = [*recorded, "invalid", "concurrent"]
    done = author.epforge("conformance", *author.flags("mynpu"), "--groups", *groups).ok()
    for operator, count in recorded.items():
        assert int(re.search(rf"^{operator}: .* (\d+) nodes", done.stdout, re.M)[1]) >= count


def test_the_provider_has_compiled_models_without_any_code_for_them(author, tmp_path):
    [built] = read_built_providers(author.tree).values()
    text = "(float[n, 2000] x) => (y) { a = Add(x, w) t = Tanh(a) r = Relu(t) y = Add(r, w) }"
    model, x = with_weights(text, w=floats(2000)), floats(3, 2000)
    plugin = load_plugin(built.library, built.provider_name)
    try:
        path = compile_to(tmp_path / "compiled.onnx", plugin, model)
        assert operators(path) == ["EPContext", "Tanh", "EPContext"]
        assert plugin.open(path, allow_cpu=True).placement.partitions == (("EPContext",),) * 2
        outputs = plugin.open(path, allow_cpu=True).run({"x": x})
        Checked(plugin, model, allow_cpu=True).compare(outputs, x=x)
    finally:
        unload_plugin(built.library, built.provider_name)


def test_provider_toml_is_read(workspace):
    listed = take_providers(workspace).epforge("list", "--providers", "mynpu,myops", "--json")
    entries = listed.ok().json()["providers"]
    assert {name: (e["kind"], e["provider_name"], e["version"]) for name, e in entries.items()} == {
        "mynpu": ("provider", "EpforgeMynpuExecutionProvider", "0.1.0"),
        "myops": ("custom-ops", None, "0.1.0"),
    }


def test_the_report_is_read():
    [built] = read_built_providers(FROZEN).values()
    assert (built.name, built.provider_name) == ("mynpu", "EpforgeMynpuExecutionProvider")
    assert (built.library.name, built.runtime.kind) == ("libepforge_mynpu.so", "emulated")


def typed_keys(value, place=""):
    if isinstance(value, dict):
        return {each for key in value for each in typed_keys(value[key], f"{place}.{key}")}
    if isinstance(value, list):
        return {each for item in value for each in typed_keys(item, f"{place}[]")}
    return {(place, type(value))}


def test_a_new_report_has_all_that_its_readers_found_in_the_old(author):
    old = frozen_json("report.json")
    assert author.report()["schema"] == old["schema"]
    assert typed_keys(old) - typed_keys(author.report()) == set()


def test_the_ordinals_are_kept(workspace):
    folder = shutil.copytree(FROZEN / "symbols", workspace.folder / "symbols")

    def generate(*names):
        (folder / "names.txt").write_text("\n".join(names))
        files = ["--symbols", folder / "names.txt", "--ordinals", folder / "ordinals.txt"]
        workspace.epforge(
            "symbols", "generate", "--style", "vc", *files, "--output", "new.def"
        ).ok()
        return (workspace.folder / "new.def").read_text()

    assert generate("Run", "Abort") == (folder / "exports.def").read_text()
    assert generate("Begin", "Stop").split() == ["EXPORTS", "Begin", "@4", "Stop", "@2"]
    before = (FROZEN / "symbols/ordinals.txt").read_text()
    assert (folder / "ordinals.txt").read_text() == before + "4 Begin\n"


def write_release(folder, *more_exports):
    """The release, whose wheel has a library of empty functions with the released exports."""
    shutil.copytree(FROZEN / "dist", folder)
    artifacts = frozen_json("dist/manifest.json")["artifacts"]
    [wheel] = (each for each in artifacts if each["kind"] == "wheel")
    script, library = folder / "epforge_mynpu.lds", folder / "library.so"
    replace(script, "global:", "global:" + "".join(f" {name};" for name in more_exports))
    source = "".join(f"void {name}(void) {{}}\n" for name in (*wheel["exports"], *more_exports))
    link = [*find_compiler(), "-shared", "-fPIC", f"-Wl,--version-script={script.name}"]
    subprocess.run(
        [*link, "-xc", "-", "-o", library], input=source.encode(), cwd=folder, check=True
    )
    with zipfile.ZipFile(folder / wheel["file"], "w") as archive:
        for line in (folder / "RECORD").read_text().splitlines():
            name = line.partition(",")[0]
            archive.writestr(name, library.read_bytes() if name.endswith(".so") else b"")
    return folder


def test_a_new_library_is_held_to_the_previous_release(author, tmp_path):
    provider = open_provider(author.folder / "providers/mynpu")
    libraries = [author.tree / "lib/libepforge_mynpu.so"]
    released, richer = write_release(tmp_path / "a"), write_release(tmp_path / "b", "MynpuExtra")
    previous.check_previous(released, [provider], Progress(), onnxifi=False)
    previous.check_exports_kept(released, provider, host_platform(), libraries)
    with pytest.raises(CheckError, match="MynpuExtra"):
        previous.check_exports_kept(richer, provider, host_platform(), libraries)


@pytest.mark.release
def test_both_libraries_are_released_after_the_previous_release(workspace):
    author = take_providers(workspace)
    author.environment["EPFORGE_CACHE_DIR"] = str(cache_dir())
    earlier = write_release(author.folder / "earlier")
    done = run_long(author, *EPFORGE, "package", "--previous", earlier, "--json").ok()
    assert typed_keys(frozen_json("dist/manifest.json")) - typed_keys(done.json()) == set()


@pytest.fixture
def bundle(workspace):
    """The bundle for this host's platform, with an empty file for each package."""
    folder = shutil.copytree(FROZEN / "bundle", take_providers(workspace).folder / "bundle")
    replace(folder / "bundle.json", "linux-x86_64", host_platform())
    files = [folder / line.split()[1] for line in (folder / "SHA256SUMS").read_text().splitlines()]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    checksums.write(folder, files)
    return folder


def test_the_bundle_is_opened(workspace, bundle):
    workspace.build("--offline", bundle, "--dry-run", providers="mynpu,myops").ok()


def test_the_bundle_names_a_package_that_was_pinned_later(workspace, bundle):
    [headers] = bundle.glob("conda/*/*")
    headers.rename(headers.with_name("onnxruntime-cpp-1.0-0.conda"))
    checksums.write(
        bundle, [*bundle.glob("conda/*/*"), *bundle.glob("*/*.whl"), *bundle.glob("*.json")]
    )
    done = workspace.epforge("build", *workspace.flags("mynpu"), "--offline", bundle)
    done.fails(2, f"lacks conda/{read_pin(ort_headers.PIN).file}", "fetch")
