"""The configuration format, against ORT's own parser; merging; and the Markdown page."""

import json
import os
import random
from pathlib import Path

import pytest
from explain.support import epforge
from onnxruntime.tools.reduced_build_config_parser import parse_config as parse_with_ort

from epforge.base.errors import UsageError
from epforge.build.ops.config import ALL_OPERATORS, CUSTOM, TYPE_NAMES, format_config, unite
from epforge.build.ops.pages import config_page
from epforge.build.ops.parser import parse_config, read_config

#: ORT keeps the types of these.
TYPED = ["Abs", "Add", "Cast", "Conv", "Gather", "Pow", "Where"]
TYPES = list(TYPE_NAMES.values())[:18]
CLEAN = '# a\nai.onnx;12,13;Add,Cast{"inputs": {"0": ["float", "bool"]}}\ncom.microsoft;1;Gelu\n'


def parse(text):
    return parse_config(text, "ops.config")


def random_types(draw, name):
    if name == "OneHot":
        return {"custom": [draw.choices(TYPES, k=3) for _ in range(draw.randint(1, 3))]}
    return {
        side: {str(i): draw.sample(TYPES, draw.randint(1, 4)) for i in draw.sample(range(3), 2)}
        for side in draw.sample(["inputs", "outputs"], draw.randint(1, 2))
    }


def random_config(seed):
    """It keeps clear of ORT's faults: an operator has one list of types, and an opset that shares
    a line with another is in no later line."""
    draw = random.Random(seed)
    kind = draw.choice(["plain", "global", "typed", "typed"])
    typed = draw.sample([*TYPED, "OneHot"], 5) if kind == "typed" else []
    types = {name: json.dumps(random_types(draw, name)) for name in typed}
    lines, shared = ["", "  # ai.onnx;1;Hidden", " \t"], iter(range(20, 99))

    def pad(text):
        return f"{' ' * draw.randint(0, 1)}{text}{' ' * draw.randint(0, 1)}"

    for _ in range(draw.randint(0, 6)):
        domain = draw.choice(["ai.onnx", "ai.onnx", "com.microsoft", "my_domain"])
        several = [next(shared) for _ in range(draw.randint(2, 3))]
        opsets = draw.choice([several, [draw.randint(1, 3)]])
        names = draw.sample([*TYPED, "OneHot", "Reshape", "Foo_Bar2"], draw.randint(1, 5))
        limited = types if domain == "ai.onnx" else {}
        entries = [
            n + limited[n] if n in limited and draw.random() < 0.7 else pad(n) for n in names
        ]
        lines.append(f"{pad(domain)};{','.join(map(pad, opsets))};{','.join(entries)}")
    if kind == "global":
        lines.append(pad(f"!globally_allowed_types;{','.join(map(pad, draw.sample(TYPES, 3)))}"))
    if draw.random() < 0.3:
        lines.append(pad(ALL_OPERATORS))
    draw.shuffle(lines)
    return "\n".join(lines)


def assert_ort_reads(path, config):
    required, types = parse_with_ort(str(path), enable_type_reduction=True)
    assert (required is None) == config.keeps_all
    listed = {
        (domain, name, opset)
        for domain, opsets in (required or {}).items()
        for opset, names in opsets.items()
        for name in names
    }
    assert listed == {(*op, opset) for op, opsets in config.opsets.items() for opset in opsets}
    if config.allowed_types is not None:
        assert set(types.global_type_list()) == config.allowed_types
        return
    assert (types is not None) == bool(config.limits)
    for operator in config.opsets if types else ():
        if operator[0] != "ai.onnx" or operator[1] not in (*TYPED, "OneHot"):
            continue
        entry = json.loads(types._manager.get_config_entry(*operator) or "{}")
        custom = frozenset(map(json.dumps, entry.pop("custom", [])))
        limits = {(side, int(i)): set(each) for side in entry for i, each in entry[side].items()}
        assert limits | ({CUSTOM: custom} if custom else {}) == config.limits.get(operator, {})


def test_ort_reads_random_configurations_and_our_copies_of_them_as_we_do(tmp_path):
    path = tmp_path / "ops.config"
    for seed in range(300):
        path.write_text(random_config(seed))
        config = read_config(path)
        assert_ort_reads(path, config)
        path.write_text(format_config(config, "A copy."))
        assert read_config(path) == config
        assert_ort_reads(path, config)


def test_orts_faults_are_not_ours():
    assert parse("ai.onnx;12,13;Add\nai.onnx;12;Mul").opsets["ai.onnx", "Mul"] == {12}
    twice = 'ai.onnx;7;Add{"inputs": {"0": ["float"]}}\nai.onnx;14;Add{"inputs": {"0": ["bool"]}}'
    assert parse(twice).limits["ai.onnx", "Add"] == {("inputs", 0): {"float", "bool"}}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " # Mul, Sub; and {more}\n\n"),
        CLEAN.replace("\n", ",\n").replace("13", "13,"),
        CLEAN.replace("\n", ";\n"),
        CLEAN.replace(";", " ;\t").replace("Cast", " Cast ").replace("}}", "}} "),
        CLEAN.replace("ai.onnx", ""),
        CLEAN + "\ufeff" + CLEAN.partition("\n")[2],
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "ops.config").write_bytes(text.encode())
    assert read_config(tmp_path / "ops.config") == parse(CLEAN)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ai.onnx;12", "DOMAIN;OPSETS;OPERATORS"),
        ("ai.onnx;12;Add;Mul", "DOMAIN;OPSETS;OPERATORS"),
        ("ai.onnx;twelve;Add", "'twelve' is not an opset"),
        ("ai.onnx;0;Add", "not an opset"),
        ("ai.onnx;;Add", "not an opset"),
        ("ai.onnx;12;,", "no operator"),
        ("ai.onnx;12;Add Mul", "'Add Mul' is not the name"),
        ("ai.onnx;12;Add\N{FULLWIDTH COMMA}Mul", "is not the name"),
        ('ai.onnx;12;Add{"inputs": {"0": ["float"]}', "not valid JSON"),
        ('ai.onnx;12;Add{"inputs": ' + "[" * 100_000, "not valid JSON"),
        ('ai.onnx;12;Add{"inputs": {"0": ["float"]}}Mul', "comma is missing"),
        ('ai.onnx;12;Add{"input": {"0": ["float"]}}', "right form"),
        ('ai.onnx;12;Add{"inputs": {"0": "float"}}', "right form"),
        ('ai.onnx;12;Add{"inputs": {"0": ["float16"]}}', "Did you mean"),
        ('ai.onnx;12;Add{"inputs": {"0": ["float"]}}', "cannot be combined"),
        ("!globally_allowed_types;bool", "twice"),
        ("!globally_alowed_types;bool", "Did you mean !globally_allowed_types?"),
    ],
    ids=lambda text: text[:45],
)
def test_a_malformed_line_is_named(line, cause):
    with pytest.raises(UsageError) as caught:
        parse(f"!globally_allowed_types;float\r\n\n{line}\n")
    assert caught.value.message.startswith("ops.config:3: ")
    assert cause in caught.value.message + caught.value.hint


def test_any_damage_gives_a_configuration_or_a_message():
    for seed in range(1500):
        draw = random.Random(seed)
        text = list(random_config(seed % 50))
        for _ in range(3):
            place = draw.randrange(len(text))
            text[place : place + 1] = draw.choice(["", *';,{}[]":!#0 \x00é'])
        try:
            config = parse("".join(text))
        except UsageError:
            continue
        assert parse(format_config(config, "")) == config


def accepts(config, operator, opset, place, name):
    if not (config.keeps_all or opset in config.opsets.get(operator, ())):
        return False
    if config.allowed_types is not None:
        return name in config.allowed_types
    return name in config.limits.get(operator, {}).get(place, {name})


def test_a_union_accepts_whatever_a_part_does():
    for seed in range(150):
        parts = [parse(random_config(3 * seed + each)) for each in range(3)]
        united = parse(format_config(unite(parts), ""))
        assert united == unite(parts[::-1])
        for part in parts:
            for operator, opsets in part.opsets.items():
                for node in ((min(opsets), ("inputs", i), t) for i in range(2) for t in TYPES):
                    assert accepts(united, operator, *node) or not accepts(part, operator, *node)


def test_merge_unites_types(tmp_path):
    (tmp_path / "a").write_text('ai.onnx;13;Add{"inputs": {"0": ["float"]}},Relu\n')
    (tmp_path / "b").write_text('ai.onnx;17;Add{"inputs": {"0": ["MLFloat16"]}}\n')
    epforge("ops", "merge", "a", "b", "--output", "c", cwd=tmp_path).ok()
    both = 'Add{"inputs": {"0": ["MLFloat16", "float"]}}'
    merged = (tmp_path / "c").read_text()
    assert merged.splitlines()[1:] == [f"ai.onnx;13;{both},Relu", f"ai.onnx;17;{both}"]

    (tmp_path / "b").write_bytes("ai.onnx;17;Add\n".encode("utf-16"))
    epforge("ops", "merge", "a", "b", "--output", "c", cwd=tmp_path).fails(2, "b:1:", "UTF-8")
    assert (tmp_path / "c").read_text() == merged


def test_a_configuration_without_an_end_or_a_writer_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, words in ((Path("/dev/zero"), "16 MiB"), (tmp_path / "pipe", "Nothing writes")):
        with pytest.raises(UsageError, match=words):
            read_config(path)


def test_the_page_has_orts_table(tmp_path):
    (tmp_path / "c").write_text(
        "!globally_allowed_types;uint8_t,float\nx.y;1;A|<b>_\nai.onnx;13,9;Less,LRN\nai.onnx;10;LRN"
    )
    page = epforge("ops", "docs", "c", cwd=tmp_path).ok().stdout
    assert "\n- float\n- uint8_t\n" in page
    assert page.endswith(
        "\n|Operator|Opsets|\n|--------|------|\n"
        "|**ai.onnx**||\n|ai.onnx:LRN|9, 10, 13|\n|ai.onnx:Less|9, 13|\n|||\n"
        "|**x.y**||\n|x.y:A\\|\\<b\\>\\_|1|\n|||\n"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [(CLEAN, "|ai.onnx:Cast|input 0|bool, float|"), (ALL_OPERATORS, "Every"), ("", "No operator")],
)
def test_the_page_of_other_kinds_of_configuration(text, words):
    assert words in config_page(parse(text))
