"""`epforge new` and `epforge list`, as far as they go without a compiler."""

import shutil

import pytest
from orchestrator.support import appended, files_in, replace

from epforge.base.errors import UsageError
from epforge.base.locations import host_platform
from epforge.build.providers import open_provider


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def test_a_new_provider_is_short_and_has_its_name_throughout(workspace):
    assert "--providers my_npu2" in workspace.epforge("new", " My_NPU2").ok().stdout
    folder = workspace.folder / "providers/my_npu2"
    assert open_provider(folder).manifest.provider_name == "EpforgeMyNpu2ExecutionProvider"
    text = b"".join(contents(folder).values())
    assert text.count(b"\n") < 200
    assert b"@" not in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["tiny"], "providers/tiny exists"),
        (["tiny", "--kind", "custom-ops"], "never overwritten"),
        (["cann"], "already has a provider cann"),
        *(([name], "reserved") for name in ("all", "common", "core", "core_device", "symbols")),
        *(([name], "lower-case") for name in ("", "my-npu", "../up", "9x", "x_", "昇腾", 'a"b')),
        (["n" * 300], "more than 40"),
        (["ops", "--kind", "customop"], "Did you mean custom-ops?"),
        (["ops", "--kind", "onnxifi"], "--onnxifi"),
        ([], "NAME"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_writes_nothing(shared_workspace, arguments, words):
    before = contents(shared_workspace.folder)
    shared_workspace.epforge("new", *arguments).fails(2, words)
    assert contents(shared_workspace.folder) == before


def test_nothing_that_is_in_the_way_is_touched(workspace):
    providers = workspace.folder / "providers"
    (providers / "empty").mkdir()
    (providers / "link").symlink_to("nowhere")
    for name in ("empty", "link"):
        workspace.epforge("new", name).fails(2, f"providers/{name} exists")
    shutil.rmtree(providers)
    providers.touch()
    workspace.epforge("new", "mynpu").fails(2, "providers exists")


def test_list_shows_the_state_of_each_sdk(workspace):
    workspace.epforge("new", "myops", "--kind", "custom-ops").ok()
    manifest = workspace.add_provider("far") / "provider.toml"
    replace(manifest, host_platform(), "macos-aarch64")
    with appended(manifest, 'platforms_reason = "it needs Metal"'):
        table = workspace.epforge("list", "--cann-sdk", "stub").ok().stdout
        listed = workspace.epforge("list", "--json", "--tiny-home", "wrong").ok().json()
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in table.splitlines()}
    assert rows["tiny"] == "provider providers/tiny stub"
    assert rows["myops"] == "custom-ops providers/myops none"
    assert rows["far"].endswith(f"does not support {host_platform()}: it needs Metal")
    assert rows["cann"].endswith("providers/cann stub")

    states = {name: listed["providers"][name]["state"] for name in ("far", "myops", "tiny")}
    assert states == {"far": "unsupported", "myops": "found", "tiny": "missing"}
    myops = listed["providers"]["myops"]
    assert (myops["version"], myops["license"]) == ("0.1.0", "LicenseRef-Proprietary")
    assert "is not the tiny SDK" in listed["providers"]["tiny"]["summary"]
    workspace.epforge("list", "--providers", "tiyn").fails(2, "Did you mean tiny?")


@pytest.mark.parametrize("command", [["list"], ["build", "--dry-run"]], ids=lambda words: words[0])
def test_text_that_the_terminal_cannot_show_is_escaped(workspace, command):
    workspace.provider.parent.rename(workspace.folder / "芯")
    done = workspace.epforge(*command, "--provider-path", "芯", PYTHONIOENCODING="latin-1")
    assert r"\u82af/tiny" in done.ok().stdout


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"custom-ops"', '"custom_op"', "Did you mean custom-ops?"),
        ("kind =", "knid =", "Did you mean kind?"),
        ('kind = "custom-ops"', "", "lacks provider_name, smoke_models"),
        ("schema = 1", 'schema = 1\nsmoke_models = ["vgg"]', "smoke_models has no meaning"),
    ],
)
def test_a_mistake_about_the_kind(workspace, old, new, words):
    workspace.epforge("new", "myops", "--kind", "custom-ops").ok()
    replace(workspace.folder / "providers/myops/provider.toml", old, new)
    with pytest.raises(UsageError) as caught:
        open_provider(workspace.folder / "providers/myops")
    assert words in f"{caught.value.message} {caught.value.hint}"
