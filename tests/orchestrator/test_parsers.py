"""provider.toml as people save it, and whatever else is parsed."""

import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from orchestrator.support import TINY

from epforge.base.errors import UsageError
from epforge.base.text import split_list
from epforge.build.manifest import PLATFORMS, Manifest, read_manifest
from epforge.models import NAMES
from epforge.sdk.diagnostics import tool_error

TEXT = (TINY / "provider.toml").read_text()
KEYS = list(tomllib.loads(TEXT))
CLEAN = Manifest(
    "tiny",
    "TinyExecutionProvider",
    "A provider that compiles in a moment",
    ("linux-x86_64", "linux-aarch64"),
    ("matmul",),
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("manifest") / "tiny/provider.toml"
    path.parent.mkdir()

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifest(path)

    return read


def with_value(key, value):
    others = [line for line in TEXT.splitlines() if not line.startswith(f"{key} =")]
    return "\n".join([*others, f"{key} = {value}"])


SAME = {
    "as it is": TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "BOM": "\ufeff" + TEXT,
    "no final newline": TEXT.rstrip(),
    "blank lines": "\n" + TEXT.replace("\n", "\n\n \n"),
    "stray spaces": TEXT.replace("\n", " \t\n  ").replace(" = ", "\t=  "),
    "comments": "# 昇腾\n" + TEXT.replace("\n", "  # why\n"),
    "single quotes": TEXT.replace('"', "'"),
    "another order": "\n".join(reversed(TEXT.splitlines())),
    "spaces in a value": with_value("name", '" tiny "'),
    "capitals and repeats": with_value("smoke_models", '["MatMul", " matmul",]'),
}

REFUSED = {
    "UTF-16": (TEXT.encode("utf-16"), "Save it as UTF-8"),
    "GBK": (("# 昇腾\n" + TEXT).encode("gbk"), "Save it as UTF-8"),
    "curly quotes": (with_value("name", "\u201ctiny\u201d"), "line 6"),
    "empty": ("", "lacks schema, name"),
    "huge": (TEXT + "#" * 100_000, "larger than"),
    "deep": (with_value("platforms", "[" * 5000), "not valid TOML"),
    "repeated key": (TEXT + 'name = "tiny"\n', "line 7"),
    "misspelt key": (TEXT.replace("smoke_models", "smoke-model"), "Did you mean smoke_models?"),
    "misspelt value": (TEXT.replace("matmul", "matmull"), "Did you mean matmul?"),
    "newer schema": (with_value("schema", "2\nnovelty = 1"), "Upgrade epforge"),
    "true for schema": (with_value("schema", "true"), "schema = 1"),
    "text for a list": (with_value("smoke_models", '"matmul"'), "not a list"),
    "empty list": (with_value("smoke_models", "[]"), "one or more"),
    "another name": (with_value("name", '"small"'), "the folder is 'tiny'"),
    "reserved name": (with_value("name", '"all"'), "reserved"),
    "space in a name": (with_value("provider_name", '"Tiny Provider"'), "Use letters"),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_clean_result(read, variant):
    assert read(SAME[variant]) == CLEAN


@pytest.mark.parametrize("variant", REFUSED)
def test_a_mistake_is_named(read, variant):
    content, words = REFUSED[variant]
    with pytest.raises(UsageError, match=r"provider\.toml: ") as caught:
        read(content)
    assert words in f"{caught.value.message} {caught.value.hint}"


def test_a_build_shows_the_mistake(workspace):
    path = workspace.provider / "provider.toml"
    path.write_text(REFUSED["misspelt key"][0])
    workspace.build().fails(2, path, "Did you mean smoke_models?")


def assert_sound_or_refused(read, content):
    try:
        manifest = read(content)
    except UsageError as error:
        message = error.message
    else:
        assert manifest.name == "tiny"
        assert manifest.provider_name.isidentifier()
        assert set() < set(manifest.platforms) <= set(PLATFORMS)
        assert set() < set(manifest.smoke_models) <= set(NAMES)
        return
    assert "provider.toml: " in message


@seeded
@given(start=st.integers(0, len(TEXT)), length=st.integers(0, 20), junk=st.binary(max_size=8))
def test_any_damage_is_harmless_or_refused(read, start, length, junk):
    assert_sound_or_refused(read, TEXT.encode()[:start] + junk + TEXT.encode()[start + length :])


@seeded
@given(
    key=st.sampled_from(KEYS),
    value=st.recursive(
        st.booleans() | st.integers() | st.text(max_size=5) | st.sampled_from(NAMES + PLATFORMS),
        lambda values: st.lists(values, max_size=3),
    ),
)
def test_any_value_is_sound_or_refused(read, key, value):
    assert_sound_or_refused(read, with_value(key, json.dumps(value)))


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["cann", "CANN", "Cuda", "xnn_2"]),
            st.sampled_from([",", " ", ", ", ",,", "\t", "\N{FULLWIDTH COMMA}"]),
        )
    )
)
def test_any_spelling_of_a_list_gives_its_names(pairs):
    names = list(dict.fromkeys(name.lower() for name, _ in pairs))
    assert split_list(["".join(name + separator for name, separator in pairs)]) == names
    assert split_list(name for name, _ in pairs) == names


@seeded
@given(
    st.lists(
        st.sampled_from(
            ["FAILED: a.o", "CMake Error at x", "[1/2] Linking", "ninja: stopped", "", "x" * 5000]
        )
        | st.sampled_from(["a.cc:1:1: error: no", "required from here", "error: ld returned 1"]),
        max_size=40,
    )
)
def test_any_output_of_a_tool_gives_a_short_message(lines):
    message = tool_error("Compiling", 1, lines, None).message.splitlines()
    assert len(message) <= 9
    assert all(len(line) < 500 for line in message)
    assert len(message) > 1 or not any(lines)
