"""The table `stands_in_for` of provider.toml."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from orchestrator.support import TINY

from epforge.base.errors import UsageError
from epforge.build.built_in import BuiltIn
from epforge.build.manifest import read_manifest

TEXT = (TINY / "provider.toml").read_text()
KEYS = ["name", "device", "memory", "ignored_options", "unsupported_options", "translated_options"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("manifest") / "tiny/provider.toml"
    path.parent.mkdir()

    def read(lines):
        path.write_bytes(f"{TEXT}\n{lines}\n".encode())
        return read_manifest(path).stands_in_for

    return read


def test_it_is_optional_and_may_be_written_in_any_of_tomls_ways(read):
    assert read("") == BuiltIn()
    expected = BuiltIn("A", ignored_options=("b",), translated_options={"c=": "d=1"})
    for lines in (
        '[stands_in_for]\r\nname = " A "\r\nignored_options = ["b "]\r\n\r\n'
        '[stands_in_for.translated_options]\r\n"c=" = "d=1"',
        'stands_in_for = {name = "A", ignored_options = ["b"], translated_options."c=" = "d=1"}',
    ):
        assert read(lines) == expected


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('stands_in_for = "A"', "stands_in_for.name = "),
        ("[stands_in_for]", "lacks name"),
        ('stands_in_for.nam = "A"', "Did you mean name?"),
        ('stands_in_for.name = "A B"', "not a name"),
        ('stands_in_for.name = "CPUExecutionProvider"', "--take-cpu-sessions"),
        ('[stands_in_for]\nname = "A"\nmemory = "CUDA"', "Did you mean cuda?"),
        ('[stands_in_for]\nname = "A"\nignored_options = "b"', "not a list"),
        ('[stands_in_for]\nname = "A"\ntranslated_options = ["b"]', "not a table"),
        ('[stands_in_for]\nname = "A"\ntranslated_options.b = "c=1"', "only one has a value"),
    ],
)
def test_a_mistake_is_named(read, lines, words):
    with pytest.raises(UsageError, match=r"provider\.toml: ") as caught:
        read(lines)
    assert words in f"{caught.value.message} {caught.value.hint}"


texts = st.text("ab= é", max_size=3).map(lambda text: json.dumps(text, ensure_ascii=False))
values = st.recursive(
    texts | st.sampled_from(["1", "true", "2020-01-01"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(texts, inner).map(lambda pair: "{{{} = {}}}".format(*pair))
    ),
    max_leaves=3,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.sampled_from(KEYS), values)
def test_any_value_is_read_as_texts_or_refused_by_its_key(read, key, value):
    table = {"name": '"A"', key: value}
    try:
        outcome = getattr(
            read("\n".join(f"stands_in_for.{k} = {v}" for k, v in table.items())), key
        )
    except UsageError as error:
        outcome = error
    if isinstance(outcome, UsageError):
        assert f"stands_in_for.{key}" in outcome.message
    else:
        assert type(outcome) is type(getattr(BuiltIn(), key))
        assert all(isinstance(item, str) and item for item in outcome)
