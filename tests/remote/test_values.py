"""What crosses a connection, and what may not."""

import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epforge.base.progress import Progress
from epforge.runtime.machine import HERE, Machine
from epforge.runtime.ssh import agent, values
from epforge.verify.result import ModelResult, SmokeResult

QUICK = settings(max_examples=60, derandomize=True, database=None, deadline=None)

ANSWERS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["dict", "path", "os:system"]) | st.integers(), inner)
        | st.builds(lambda e: SmokeResult("failed", "none", models=(ModelResult(*[e] * 6),)), inner)
    ),
    max_leaves=8,
)


@QUICK
@given(ANSWERS)
def test_an_answer_arrives_as_it_was(answer):
    assert values.from_json(json.loads(json.dumps(values.to_json(answer))), str) == answer


@pytest.mark.parametrize(
    "kind", ["subprocess:Popen", "epforge.base.child:Child", "epforge.verify.trial:Results"]
)
def test_an_answer_holds_only_plain_data(kind):
    import epforge.verify.trial  # noqa: F401

    with pytest.raises(ValueError, match="may not hold"):
        values.from_json({kind: {}}, str)


def test_paths_lead_into_the_folder_of_files_and_never_out(monkeypatch):
    monkeypatch.chdir("/usr")
    theirs = Progress()
    sent = [Path("lib/a"), Path("../../../b"), Path("//c"), "/text", Progress(), Machine()]
    arrived = values.unpack(values.pack(sent), "/far", theirs)
    assert arrived == [
        Path("/far/usr/lib/a"),
        Path("/far/b"),
        Path("/far/c"),
        "/text",
        theirs,
        HERE,
    ]


@QUICK
@given(st.binary(), st.integers(1, 9), st.data())
def test_a_frame_is_whole_or_is_the_end(content, piece, data):
    frame = agent.HEADER.pack(agent.DATA, len(content)) + content
    stream = io.BytesIO(frame)
    assert agent.read_frame(lambda size: stream.read(min(size, piece))) == (agent.DATA, content)
    with pytest.raises(EOFError):
        agent.read_frame(io.BytesIO(frame[: data.draw(st.integers(0, len(frame) - 1))]).read)
