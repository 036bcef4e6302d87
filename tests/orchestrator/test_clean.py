"""`clean` removes the trees that epforge made, and nothing else."""

import shutil

import pytest
from orchestrator.support import files_in

from epforge.base.outputs import Results


def test_only_epforges_trees_go(workspace):
    build, elsewhere = workspace.folder / "build", workspace.folder / "elsewhere"
    workspace.tree = build / "ours 一"
    workspace.build("--no-smoke").ok()
    shutil.copytree(workspace.tree, elsewhere)
    (build / "link").symlink_to(elsewhere)
    (workspace.tree / "sources").symlink_to(workspace.provider)
    (build / "theirs").mkdir()
    for name in ("notes.txt", "theirs/CMakeCache.txt", "theirs/report.json"):
        (build / name).touch()
    before = files_in(workspace.folder)

    assert workspace.epforge("clean", "--dry-run").ok().stdout == "Would remove build/ours 一\n"
    assert files_in(workspace.folder) == before

    assert workspace.epforge("clean").ok().stdout == "Removed build/ours 一\n"
    assert not workspace.tree.exists()
    assert files_in(workspace.folder) == {name for name in before if "ours 一" not in name}

    workspace.epforge("clean", "--build-dir", "elsewhere").ok()
    assert not elsewhere.exists()


def test_another_folder_is_refused(workspace):
    before = files_in(workspace.folder)
    for name in (".", "providers", "providers/tiny/sdk.py"):
        workspace.epforge("clean", "--build-dir", name).fails(2, "Nothing was removed")
    assert files_in(workspace.folder) == before


def test_nothing_to_remove_is_no_error(workspace):
    for flags in ([], ["--build-dir", "absent"]):
        assert workspace.epforge("clean", *flags).ok().stdout == "Nothing to remove\n"
    assert [path.name for path in workspace.folder.iterdir()] == ["providers"]


def test_the_tree_of_a_failed_build_goes(workspace):
    workspace.build(CXX="false").fails(3)
    workspace.epforge("clean", "--build-dir", workspace.tree).ok()
    assert not workspace.tree.exists()


@pytest.mark.parametrize("has_ledger", [True, False], ids=["recorded", "from-an-older-epforge"])
def test_the_users_files_in_a_tree_stay(workspace, has_ledger):
    workspace.build("--no-smoke").ok()
    theirs = {"model.onnx", "other/CMakeFiles/notes.txt", "reproducers/tiny/input_0.pb"}
    if has_ledger:
        theirs |= {"lib/libmine.so", "providers/tiny/notes.txt"}
    for name in theirs:
        (workspace.tree / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.tree / name).write_text("the user's")
    with Results(workspace.tree / "reproducers/tiny-2", "reproducer").publishing() as draft:
        (draft / "input_0.pb").touch()
    # Without this record, the next build discards the provider's objects.
    (workspace.tree / ".epforge/built-with.json").unlink()
    workspace.build("--no-smoke", "-D", "ANOTHER=setting").ok()
    if not has_ledger:
        (workspace.tree / ".epforge/files.json").unlink()

    done = workspace.epforge("clean", "--build-dir", workspace.tree).ok()
    assert f"except for {len(theirs)} files that epforge did not write" in done.stdout
    assert files_in(workspace.tree) == {*theirs, ".epforge-tree", ".epforge/files.json"}

    workspace.build("--no-smoke").ok()
    for name in theirs:
        (workspace.tree / name).unlink()
    workspace.epforge("clean", "--build-dir", workspace.tree).ok()
    assert not workspace.tree.exists()
