"""Info files, version names and chip names."""

from itertools import pairwise

import pytest
from cann.toolkit.machine import parse
from hypothesis import given, settings
from hypothesis import strategies as st

from epforge.base.errors import HostError
from providers.cann.ascend.chips import family_of
from providers.cann.ascend.info import MAX_BYTES, read_value
from providers.cann.ascend.versions import is_version, version_key

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)

OLDEST_FIRST = [
    *("7.0.RC1", "7.0.0", "7.0.1", "8.0.T13", "8.0.RC1", "8.0.RC2", "8.0.RC2.2"),
    *("8.0.0.alpha001", "8.0.0.beta1", "8.0.0", "8.0.0.SPC100", "8.1.RC1"),
    *("8.2.RC1.B020", "8.2.RC1.B100", "8.2.RC1", "8.3.RC1.alpha002", "8.3.RC1.alpha003"),
    *("8.3.RC1", "8.5.0", "9.0.0-beta.1", "9.0.0-beta.10", "9.0.0", "9.2.0", "9.10.0", "10.0.0"),
]

numbers = st.integers(0, 120)
releases = st.tuples(numbers, numbers, numbers)
spaces = st.text(" \t", max_size=2)
other_lines = st.sampled_from(
    [
        "",
        "innerversion=V100",
        "compatible_version=[V1],[V2]",
        "# version=1",
        "version_dir=2",
        "=",
        "x",
    ]
)


def dotted(release):
    return ".".join(map(str, release))


@pytest.fixture(scope="module")
def info(tmp_path_factory):
    return tmp_path_factory.mktemp("info") / "install.info"


def test_published_versions_sort_by_age():
    assert all(map(is_version, OLDEST_FIRST))
    assert all(version_key(old) < version_key(new) for old, new in pairwise(OLDEST_FIRST))


@seeded
@given(releases, releases, st.sampled_from([".alpha", ".B0", "-beta.", ".beta", "-rc"]), numbers)
def test_a_preview_lies_between_its_release_and_every_earlier_one(a, b, stage, count):
    preview = version_key(f"{dotted(b)}{stage}{count}")
    assert preview < version_key(f"{dotted(b)}{stage}{count + 1}") < version_key(dotted(b))
    assert (version_key(dotted(a)) < preview) == (a < b)


@seeded
@given(st.text() | st.from_regex(r"[0-9][0-9A-Za-z.\"';\n -]{0,9}", fullmatch=True))
def test_any_name_can_be_ordered_and_only_plain_ones_are_versions(text):
    assert version_key(f"{text}.alpha1") < version_key(text)
    if is_version(text):
        assert not set(text) & set("\"';\\$ \n")


@seeded
@given(
    version=st.sampled_from(OLDEST_FIRST),
    padding=st.tuples(spaces, spaces, spaces, spaces),
    before=st.lists(other_lines),
    after=st.lists(other_lines),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_the_exact_key_is_read_however_the_file_was_saved(
    info, version, padding, before, after, newline, encoding
):
    line = "{}version{}={}{version}{}".format(*padding, version=version)
    info.write_bytes(newline.join([*before, line, *after]).encode(encoding))
    assert read_value(info, "version") == version


@seeded
@given(st.lists(st.binary(max_size=6) | st.sampled_from([b"\nversion=", b"\n"])).map(b"".join))
def test_any_bytes_give_a_value_from_the_file_or_a_message(info, content):
    info.write_bytes(content)
    try:
        value = read_value(info, "version")
    except HostError as error:
        outcome = str(info) in error.message and bool(error.hint)
    else:
        outcome = value is None or value.encode() in content
    assert outcome


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version=8.0.0\nversion=8.1.RC1\n", "several values"),
        ("version=8.0.0\n".encode("utf-16"), "not UTF-8"),
        (b"\n" * (MAX_BYTES + 1), "larger than"),
    ],
    ids=["ambiguous", "utf-16", "huge"],
)
def test_an_unusable_info_file_names_the_cause(info, content, cause):
    info.write_bytes(content)
    with pytest.raises(HostError, match=cause):
        read_value(info, "version")


@pytest.mark.parametrize(
    ("text", "chip"),
    [
        ("910B", "Ascend910B3"),
        ("310p", "Ascend310P3"),
        ("ASCEND910b4-1", "Ascend910B4-1"),
        ("a3", "Ascend910_9391"),
        ("910_9382", "Ascend910_9382"),
        ("310B", "Ascend310B4"),
        ("910A", "Ascend910A"),
        ("910b2c", "Ascend910B2C"),
    ],
)
def test_soc_takes_short_and_full_names_in_any_case(text, chip):
    assert parse("--soc", text).soc == chip


@pytest.mark.parametrize(("typo", "nearest"), [("901B", "910B"), ("Acsend310P3", "Ascend310P3")])
def test_a_misspelt_soc_gets_the_nearest_name(typo, nearest, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse("--soc", typo)
    assert f"Did you mean {nearest}?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("chip", "family"),
    [
        ("Ascend910B", "910"),
        ("Ascend910PremiumA", "910"),
        ("Ascend910B2C", "910b"),
        ("Ascend910_9391", "A3"),
        ("Ascend310B4", "310b"),
        ("Ascend950PR_9599", "950"),
        ("Ascend999", None),
    ],
)
def test_chip_families(chip, family):
    assert family_of(chip) == family
