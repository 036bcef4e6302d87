"""A compiled model that is cut short, altered or made for something else is refused."""

import os
import random
import struct

import onnx
import pytest
from compiled import archive
from compiled.sampler import sampler, sampler_feeds
from compiled.support import (
    AGAIN,
    assert_same,
    attribute,
    compile_to,
    compiler_for,
    context_nodes,
    open_with,
    set_text,
    settings_for,
    side_file,
)
from support.checks import error_of, error_or_none
from support.models import dense_layer, floats

pytestmark = pytest.mark.native


@pytest.fixture(scope="module")
def compiled(plugin):
    return onnx.load_from_string(compiler_for(plugin, sampler(), embed=True).compile_to_bytes())


@pytest.fixture(scope="module")
def records(compiled):
    return archive.split(archive.data_of(compiled))


@pytest.fixture
def path(plugin, tmp_path):
    (folder := tmp_path / "model").mkdir()
    return compile_to(folder / "compiled.onnx", plugin, dense_layer())


def refusal(plugin, model):
    return error_of(plugin.open, model, allow_cpu=True)


def test_the_format_is_as_the_manual_says(compiled, records):
    assert archive.xxh64(b"") == 0xEF46DB3751D8E999
    assert archive.xxh64(b"Nobody inspects the spammish repetition") == 0xFBCEA83C8A378BF1
    assert archive.with_records(compiled, records) == compiled
    assert [records[0][0], records[1][0], records[-1]] == [b"TRGT", b"PART", (b"DONE", b"")]


def damaged(data, seed):
    choose = random.Random(seed)
    # Half of the changes fall among the records' heads and checksums.
    ends = [0, *(data.find(tag) for tag in (b"TRGT", b"PART", b"DONE")), len(data) - 8]
    at = choose.randrange(len(data)) if seed % 2 else choose.choice(ends) + choose.randrange(8)
    flipped = bytes([data[at] ^ 1 << choose.randrange(8)])
    return choose.choice(
        [
            data[:at] + flipped + data[at + 1 :],
            data[:at] + flipped + data[at + 1 :],
            data[:at],
            data[:at] + data[at + choose.randint(1, 64) :],
            data[:at] + choose.randbytes(choose.randint(1, 64)) + data[at:],
        ]
    )


def test_any_damage_is_refused(plugin, compiled):
    data = archive.data_of(compiled)
    for seed in range(200):
        # With the seal renewed, only the checksums within the data stand in the way.
        model = archive.with_data(compiled, damaged(data, seed), sealed=seed % 4 >= 2)
        assert AGAIN in refusal(plugin, model), seed


def forged(records, seed):
    choose, records = random.Random(seed), list(records)
    index = choose.randrange(len(records))
    if seed % 8 == 0:
        records.insert(choose.randrange(len(records)), records[index])
    elif seed % 8 == 1:
        del records[index]
    elif seed % 8 == 2:
        records[index] = records[index][0], records[index][1][: -choose.randint(1, 64)]
    else:
        index = choose.choice([n for n, (tag, _) in enumerate(records) if tag == b"PART"])
        body = records[index][1]
        while (
            abs(old := struct.unpack_from("<q", body, at := choose.randrange(len(body) - 8))[0])
            > 99
        ):
            pass
        new = choose.choice([old + 1, old - 1, 0, 1, -1, choose.randrange(64), 2**62, -(2**63)])
        records[index] = b"PART", body[:at] + struct.pack("<q", new) + body[at + 8 :]
    return records


def test_a_change_under_right_checksums_is_an_error_or_another_model(plugin, compiled, records):
    outcomes = set()
    for seed in range(int(os.environ.get("EPFORGE_TEST_FORGERIES", "120"))):
        model = archive.with_records(compiled, forged(records, seed))
        try:
            session = plugin.open(model, allow_cpu=True)
        except Exception as error:  # ORT's exceptions have no base class of their own.
            assert AGAIN in str(error), seed  # noqa: PT017
            outcomes.add("refused")
        else:
            outcomes.add("failed" if error_or_none(session.run, sampler_feeds()) else "ran")
    assert {"refused", "ran"} <= outcomes


def replaced(records, old, new):
    assert any(old in body for _, body in records)
    return [(tag, body.replace(old, new)) for tag, body in records]


def field(name, *numbers):
    return archive.word(name) + struct.pack(f"<{len(numbers)}q", *numbers)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (field("strides", 2, 2, 2), field("strides", 2, 2, 0), "its attributes do not suit"),
        (field("strides", 2, 2, 2), field("strides", 1, 2), "its attributes do not suit"),
        (field("groups", 16), field("groups", 0), "its attributes do not suit"),
        (field("on_host", 1), field("on_host", 0), "cannot run where it is placed"),
        (archive.word("Gather"), archive.word("Add"), "cannot have a tensor of int64"),
        (archive.word("Tanh"), archive.word("Warp"), "the operation Warp, which this release"),
        (archive.word("ceil_mode"), archive.word("warp"), "the field warp, which this release"),
    ],
    ids=["stride", "strides", "groups", "place", "type", "kind", "field"],
)
def test_a_graph_that_no_model_gives_is_refused(plugin, compiled, records, old, new, words):
    message = refusal(plugin, archive.with_records(compiled, replaced(records, old, new)))
    assert words in message
    assert AGAIN in message


def test_a_later_release_may_add_records(plugin, compiled, records):
    expected = plugin.open(compiled, allow_cpu=True).run(sampler_feeds())
    more = [each for record in records for each in ((b"tune", b"choices"), record)]
    session = plugin.open(archive.with_records(compiled, more), allow_cpu=True)
    assert_same(session.run(sampler_feeds()), expected)

    needed = [*records[:-1], (b"MUST", b"choices"), records[-1]]
    for model in (
        archive.with_records(compiled, needed),
        archive.with_records(compiled, records, 2),
    ):
        assert "this release of the provider does not know" in refusal(plugin, model)


def test_a_field_that_an_earlier_release_lacked_keeps_its_default(plugin, compiled, records):
    marks = struct.pack("<q", 4) + archive.word("node")
    older = replaced(records, marks, struct.pack("<q", 3) + archive.word("node"))
    for flag in (0, 1):
        older = replaced(older, field("small", flag), b"")
    assert_same(
        plugin.open(archive.with_records(compiled, older), allow_cpu=True).run(sampler_feeds()),
        plugin.open(compiled, allow_cpu=True).run(sampler_feeds()),
    )


def test_a_model_for_another_machine_says_so(plugin, compiled, records):
    target = b"".join(map(archive.word, [plugin.provider_name, "Abacus 9", ""]))
    model = archive.with_records(compiled, [(b"TRGT", target), *records[1:]])
    [entry] = (each for each in model.metadata_props if each.key.endswith(plugin.provider_name))
    entry.value = "epforge format 1 for Abacus 9"
    message = refusal(plugin, model)
    assert "made for another machine: for Abacus 9, and this is " in message
    assert AGAIN in message


@pytest.mark.parametrize("change", ["input", "output", "partition", "notes"])
def test_a_node_that_does_not_fit_its_data_is_refused(plugin, path, change):
    model = onnx.load(path)
    [node] = context_nodes(model)
    if change == "input":
        node.input.append("x")
    elif change == "output":
        model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT8
    else:
        attribute(node, "partition_name" if change == "partition" else change).s = b"7"
    onnx.save(model, path)
    assert AGAIN in refusal(plugin, path)


def test_the_side_file_must_be_whole_and_the_model_s_own(plugin, path, tmp_path):
    file = side_file(path)
    data = file.read_bytes()
    other = dense_layer()
    other.graph.initializer[0].raw_data = floats(16, 16, seed=5).tobytes()
    others = side_file(compile_to(tmp_path / "other.onnx", plugin, other)).read_bytes()
    assert len(others) == len(data)
    for content, words in [
        (data[:-1], f"has {len(data) - 1} bytes, and should have {len(data)}"),
        (b"", "has 0 bytes"),
        (data[:-40] + bytes([data[-40] ^ 1]) + data[-39:], "a checksum does not match"),
        (others, "another compilation"),
    ]:
        file.write_bytes(content)
        assert words in refusal(plugin, path)
    file.unlink()
    assert f"{file}': No such file or directory. Keep it beside" in refusal(plugin, path)
    os.mkfifo(file)
    assert "it is not a file" in refusal(plugin, path)


def test_a_side_file_past_the_limit_is_not_read(plugin, path):
    size = 257 * 2**30
    os.truncate(side_file(path), size)
    set_text(path, "notes", f"{size} 0")
    assert "over 256 GiB" in refusal(plugin, path)
    side_file(path).unlink()


def test_a_side_file_must_lie_inside_the_model_s_folder(plugin, path, tmp_path):
    outside = side_file(path).rename(tmp_path / "data.bin")
    (path.parent / "link.bin").symlink_to(outside)
    (path.parent / "up").symlink_to(tmp_path)
    (sibling := tmp_path / "model 2").mkdir()
    (sibling / "data.bin").write_bytes(outside.read_bytes())
    (path.parent / "beside").symlink_to(sibling)
    for name in (str(outside), "../data.bin", "link.bin", "up/data.bin", "beside/data.bin"):
        set_text(path, "ep_cache_context", name)
        assert "which is not inside its folder" in refusal(plugin, path), name

    sibling.rename(path.parent / "inner")
    set_text(path, "ep_cache_context", "inner/data.bin")
    assert plugin.open(path).placement.provider_nodes == ("EPContext",)


def test_a_compiled_model_is_not_compiled_again(plugin, path):
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert "compiled already" in error_of(compile_to, path.with_stem("twice"), plugin, path)
    settings = settings_for(plugin, ep__context_enable=1)
    assert "compiled already" in error_of(open_with, plugin, path, settings)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
