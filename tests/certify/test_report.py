"""What a report gives away, and which files it may replace."""

import json
import re
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from orchestrator.support import contents

from epforge.base.errors import UsageError
from epforge.certify.markdown import render_markdown
from epforge.certify.privacy import anonymous
from epforge.certify.publish import check_out, conclude
from epforge.certify.run import _describe, _model_row
from epforge.runtime.machine import Identity
from epforge.verify.result import Judgement

ALICE = Identity(("alice", "passed"), ("atlas.lab.example", "atlas"), ("/data/people/a1/", "/"))


def report(*messages):
    failure = {"group": "Relu", "flags": [], "operator": "Relu", "reproducer": None}
    return {
        **dict.fromkeys(["epforge", "library_sha256", "onnxruntime", "platform", "processor"], "1"),
        **{key: [] for key in ("doctor", "models", "bench")},
        "status": "failed" if messages else "passed",
        "provider": "cann",
        "device": "Ascend910B3",
        "ran_on": "emulated",
        "runtime": "emulated",
        "reduced": False,
        "case": None,
        "conformance": {},
        "failures": [failure | {"case": text, "message": text} for text in messages],
    }


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("in /data/people/a1/Ascend.", "in ~/Ascend."),
        ("/data/people/a12 and /usr", "/data/people/a12 and /usr"),
        ("'/home/bob/m.onnx', /Users/Bob", "'~/m.onnx', ~"),
        ("alice@atlas.lab.example:22", "<user>@<host>:22"),
        ("alice_resnet.onnx 在atlas上", "<user>_resnet.onnx 在<host>上"),
        ("malice in Atlas-A3-cann-kernels", "malice in Atlas-A3-cann-kernels"),
    ],
)
def test_names_and_homes_are_taken_out(text, shown):
    before = {"status": "passed", "doctor": [{"detail": text}]}
    assert anonymous(before, [ALICE]) == {"status": "passed", "doctor": [{"detail": shown}]}


def test_a_user_called_test_can_still_repeat_a_case():
    def failure(group, name):
        return {"group": group, "case": name, "flags": [name]}

    before = [failure("Relu", "test_relu"), failure("models", "test.onnx")]
    after = anonymous(before, [Identity(users=("test",))])
    assert after == [before[0], failure("models", "<user>.onnx")]


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.text(alphabet="a \n\r|`<>[]()*#\\!@\x1b", min_size=1))
def test_any_text_stays_text_in_markdown(text):
    check = dict.fromkeys(["name", "status", "detail", "remedy"], text)
    page, plain = (
        render_markdown(report(each) | {"doctor": [dict.fromkeys(check, each)]})
        for each in (text, "a")
    )

    def markup(markdown):
        return re.sub(r"\\.|[^|`<>\[\]*#!@\n\r\x1b]", "", markdown)

    assert markup(page) == markup(plain)


def test_thousands_of_failures_still_fit_in_an_issue():
    many = report(*[f"{number} " + "*" * 3000 for number in range(3000)])
    many["failures"][-1] |= {"group": "Conv", "case": "the last"}
    page = render_markdown(many)
    assert len(page) < 65536
    assert "the last" in page


def publish(folder, *messages, inputs=()):
    (written := folder.parent / "written").mkdir(exist_ok=True)
    (written / "reproducer.onnx").write_text(str(messages))
    return conclude(report(*messages), [], written, folder / "out.json", lambda: inputs)


def test_a_report_replaces_the_last_one_and_its_reproducers(tmp_path):
    folder = tmp_path / "reports"
    assert [publish(folder, "first"), publish(folder, "second")] == [1, 1]
    assert sorted(each.name for each in folder.iterdir()) == [
        "out-reproducers",
        "out.json",
        "out.md",
    ]
    assert not [name for name, text in contents(folder).items() if b"first" in text]
    assert publish(folder) == 0
    assert sorted(each.name for each in folder.iterdir()) == ["out.json", "out.md"]


@pytest.mark.parametrize("change", ["edited", "added", "input"])
def test_what_the_user_did_not_name_stays(tmp_path, change):
    folder = tmp_path / "reports"
    publish(folder, "first")
    model = folder / "out-reproducers/reproducer.onnx"
    with (folder / "out.md").open("a") as page:
        page.write("My notes\n")
    if change != "input":
        (model if change == "edited" else model.with_name("notes.txt")).write_text("Mine")
    before = contents(folder)
    del before["out.json"]
    publish(folder, "second", inputs=[model] * (change == "input"))
    assert before.items() <= contents(folder).items()
    assert "second" in (folder / "out-2.md").read_text()
    [failure] = json.loads((folder / "out-2-reproducers/failures.json").read_bytes())
    assert failure["message"] == "second"


@pytest.mark.parametrize("group", ["Relu", "models", "bench", "load"])
def test_flags_keep_their_names_and_lose_the_home(group):
    flags = ["--alice-home", "/data/people/a1/sdk", "--sdk=/home/bob/sdk"]
    after = anonymous({"group": group, "case": "a", "flags": flags}, [ALICE])
    assert after["flags"] == ["--alice-home", "~/sdk", "--sdk=~/sdk"]


@pytest.mark.parametrize("reduced", [False, True])
def test_a_reduced_build_is_marked(reduced):
    assert ("reduced build" in render_markdown(report() | {"reduced": reduced})) == reduced


def test_a_models_row_says_how_it_was_judged():
    judgement = Judgement(note="The model is too ill-conditioned to judge as a whole.")
    model = Mock(provider_nodes=2, cpu_nodes=0, error=0.5, tolerance=1.0, judgement=judgement)
    row = _model_row("deep.onnx", Mock(status="passed", models=[model]))
    assert f"| passed. {judgement.note} |" in render_markdown(report() | {"models": [row]})
    assert _describe(row).endswith(f"5.0e-01. {judgement.note}")


def test_a_file_below_dev_is_no_stream():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        publish(folder := Path(name, "reports"), "first")
        assert {"out.md", "out-reproducers"} < {each.name for each in folder.iterdir()}
        with pytest.raises(UsageError, match="the Markdown goes beside it"):
            check_out(folder / "new.md", [])


@pytest.mark.parametrize("stream", ["/dev/stdout", "/dev/fd/1", "/dev/null"])
def test_a_stream_gets_only_the_json(stream, tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr("epforge.base.outputs.write_file", lambda path, _: written.append(path))
    conclude(report(), [], tmp_path, Path(stream), list)
    assert written == [Path(stream)]
