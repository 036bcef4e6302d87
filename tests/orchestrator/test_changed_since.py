"""--changed-since, in real repositories."""

import shutil
import sys

import pytest
from orchestrator.support import ROOT, appended, copy_checkout, needs, replace

pytestmark = needs("git")

ALL = ["cann", "cuda", "xnnpack"]


def git(workspace, *words):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.org"]
    settings = ["-c", "commit.gpgsign=false", "-c", "protocol.file.allow=always"]
    return workspace.run("git", *identity, *settings, *words).ok().stdout.strip()


def commit(workspace, folder="."):
    git(workspace, "-C", folder, "init", "--quiet")
    git(workspace, "-C", folder, "add", "--all")
    git(workspace, "-C", folder, "commit", "--quiet", "--message", "Change")


def selected(workspace, *flags, since="HEAD"):
    listed = workspace.epforge("list", "--json", f"--changed-since={since}", *flags)
    return list(listed.ok().json()["providers"])


@pytest.fixture
def team(workspace):
    """A repository with the providers `other` and `tiny`."""
    workspace.add_provider("other")
    commit(workspace)
    return workspace


@pytest.fixture(scope="module")
def clone(new_workspace):
    """A repository of epforge, whose own copy runs."""
    clone = new_workspace()
    shutil.rmtree(clone.folder / "providers")
    copy_checkout(clone.folder)
    for name in ("examples", "tests"):
        shutil.copytree(ROOT / name, clone.folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    clone.environment["PYTHONPATH"] = str(clone.folder / "src")
    commit(clone)
    return clone


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("providers/cann/src/library.cc", ["cann"]),
        ("providers/cuda/sdk.py", ["cuda"]),
        ("providers/common/backend.h", ALL),
        ("cmake/EpforgeDefaults.cmake", ALL),
        ("src/epforge/pins.toml", ALL),
        ("src/epforge/templates/provider/CMakeLists.txt", ALL),
        ("tests/orchestrator/tiny/edition.cc", ALL),
        ("tests/released/0.1.0/providers/mynpu/provider.toml", ALL),
        ("examples/foo/provider.toml", ALL),
        ("tests/cann/provider/test_manual.py", ["cann"]),
        ("docs/building.md", []),
    ],
)
def test_what_an_edit_of_epforge_selects(clone, path, expected):
    with appended(clone.folder / path, ""):
        assert selected(clone) == expected


def test_with_nothing_to_do_each_command_says_so_and_writes_nothing(clone):
    for command in (["epforge", "build"], ["epforge", "package"], ["tools.dev.run_tests"]):
        done = clone.run(sys.executable, "-m", *command, "--changed-since", "HEAD").ok()
        assert done.stdout.startswith("Nothing to do: no change since HEAD can affect cann")
    report = clone.epforge("build", "--changed-since", "HEAD", "--json").ok().json()
    assert (report["status"], report["providers"]) == ("unchanged", {})
    assert not {"build", "dist"} & {path.name for path in clone.folder.iterdir()}


def test_committed_uncommitted_and_untracked_changes_count(team):
    team.edit()
    assert selected(team) == ["tiny"]
    commit(team)
    assert selected(team, since="HEAD~1") == ["tiny"]
    (team.folder / "providers/other/新 file\n.h").touch()
    (team.folder / "notes.txt").touch()
    assert selected(team) == ["other"]


def test_build_takes_the_selection_of_list(team):
    team.edit()
    plan = ["build", "--dry-run", "--json", "--changed-since", "HEAD"]
    planned = team.epforge(*plan).ok()
    assert list(planned.json()["providers"]) == ["tiny"]
    assert "Selected tiny, because providers/tiny/edition.cc has changed" in planned.stderr
    assert team.epforge(*plan, "--providers", "other").ok().json()["status"] == "unchanged"


def test_a_move_selects_both_ends_and_a_removed_provider_selects_no_other(team):
    git(team, "mv", "providers/tiny/tiny.h", "providers/other/moved.h")
    assert selected(team) == ["other", "tiny"]
    commit(team)
    git(team, "rm", "-rq", "providers/other")
    assert selected(team) == []


def test_what_providers_share_or_link_to_selects_them(team):
    (team.folder / "shared.h").touch()
    (team.provider / "shared.h").symlink_to("../../shared.h")
    commit(team)
    with appended(team.folder / "shared.h", "// More"):
        assert selected(team) == ["tiny"]
    (team.folder / "providers/helpers.cmake").touch()
    assert selected(team) == ["other", "tiny"]


def test_links_are_followed_in_shared_places_through_other_links_and_to_what_is_gone(team):
    for name in ("lib/common/core.h", "lib/deep.h", "lib/own.h", "lib/next.h"):
        (team.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (team.folder / name).write_text(f"// {name}\n")
    for link, target in {
        "providers/common": "../lib/common",
        "lib/common/deep.h": "../deep.h",
        "lib/common/loop": "loop",
        "lib/current.h": "own.h",
        "providers/tiny/own.h": "../../lib/current.h",
    }.items():
        (team.folder / link).symlink_to(target)
    commit(team)
    for name in ("lib/common/core.h", "lib/deep.h"):
        with appended(team.folder / name, "// More"):
            assert selected(team) == ["other", "tiny"]
    git(team, "mv", "lib/own.h", "lib/moved.h")
    assert selected(team) == ["tiny"]
    commit(team)
    (team.folder / "lib/current.h").unlink()
    (team.folder / "lib/current.h").symlink_to("next.h")
    assert selected(team) == ["tiny"]


def test_a_provider_in_a_submodule_or_unknown_to_git_is_not_missed(team):
    vendored = team.add_provider("vendored").rename(team.folder.parent / "vendored")
    commit(team, vendored)
    assert selected(team, "--provider-path", vendored) == ["vendored"]
    git(team, "submodule", "add", vendored, "providers/vendored")
    (team.folder / ".git/modules/providers/vendored/info/exclude").write_text("__pycache__\n")
    commit(team)
    assert selected(team) == []
    replace(team.folder / "providers/vendored/edition.cc", "edition", "version")
    assert selected(team) == ["vendored"]


@pytest.mark.parametrize("revision", ["no-such", "--output=written", "HEAD..HEAD", "^HEAD", " "])
def test_a_bad_revision_is_refused(team, revision):
    team.epforge("list", f"--changed-since={revision}").fails(2, revision.strip() or "empty")
    assert not (team.folder / "written").exists()


def test_without_a_repository_or_git_the_message_says_so(workspace):
    ceiling = {"GIT_CEILING_DIRECTORIES": workspace.folder.parent}
    workspace.epforge("list", "--changed-since", "HEAD", **ceiling).fails(2, "no repository")
    workspace.epforge("list", "--changed-since", "HEAD", PATH="").fails(3, "git was not found")
