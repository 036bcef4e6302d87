"""What the generator writes, and what it refuses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from epforge_symbols.lists import read_list
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from symbols.support import PROJECT, UNTIDY, generate, read, run, snapshot, write, write_symbols

ORT = "--src_root ort --version_file VERSION --output list --output_source lookup.c"
OWN = "--symbols symbols.txt --include api.h --output list --output_source lookup.c"
EXPECTED = {
    "gcc": "VERS_3.14.1 { global: OrtZ; Ort_b; Orta; local: *; };",
    "vc": "LIBRARY EXPORTS OrtZ @1 Ort_b @2 Orta @3",
    "xcode": "_OrtZ _Ort_b _Orta",
    "aix": "OrtZ Ort_b Orta",
}
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.fixture(autouse=True)
def _inputs(_work_in_a_scratch_folder):
    write("VERSION", "3.14.1\n")
    write("ort/core/providers/cpu/symbols.txt", "Orta\nOrtZ\n")
    write("ort/core/providers/cuda/symbols.txt", "Ort_b")
    write("ort/core/providers/cann/symbols.txt", "")
    write_symbols(["Beta", "Alpha"])


@pytest.mark.parametrize("style", EXPECTED)
def test_providers_are_merged_and_sorted_by_code_point(style):
    generate(f"{ORT} --style {style} --config cpu cuda cann")
    assert read("list").split() == EXPECTED[style].split()


def test_script_runs_in_an_ort_tree_with_the_standard_library_alone():
    shutil.copytree(PROJECT / "tools/symbols", "ci_build")
    arguments = f"{ORT} --style gcc --config cpu cuda".split()
    run(sys.executable, "-S", "-E", "ci_build/gen_def.py", *arguments)
    assert read("list").split() == EXPECTED["gcc"].split()

    shutil.rmtree("ci_build/epforge_symbols")
    alone = run(sys.executable, "-S", "-E", "ci_build/gen_def.py", *arguments, check=False)
    assert alone.returncode == 3
    assert "Copy the folder epforge_symbols" in alone.stdout


def test_exclusions_drop_only_the_include():
    providers = [
        "cpu",
        "winml",
        "cuda",
        "migraphx",
        "snpe",
        "xnnpack",
        "cann",
        "qnn",
        "dnnl",
        "acl",
    ]
    for name in providers:
        write_symbols([f"Use_{name}"], f"ort/core/providers/{name}/symbols.txt")
    generate(f"{ORT} --style aix --exclude qnn --exclude dnnl --config", *providers)
    assert [line for line in read("lookup.c").splitlines() if "_provider_factory" in line] == [
        "#include <core/providers/cpu/cpu_provider_factory.h>",
        "#include <core/providers/acl/acl_provider_factory.h>",
    ]
    assert read("list").split() == sorted(f"Use_{name}" for name in providers)


@pytest.mark.parametrize(
    ("arguments", "first_line"),
    [
        (f"{OWN} --style vc", "EXPORTS"),
        (f"{OWN} --style vc --library my.dll", "LIBRARY my.dll"),
        (f"{ORT} --style vc --config cpu cpu --library onnxruntime", "LIBRARY onnxruntime"),
        (f"{OWN} --style gcc", "{"),
        (f"{OWN} --style gcc --version_file VERSION --version-node MY_1", "MY_1 {"),
    ],
)
def test_heading(arguments, first_line):
    generate(arguments)
    assert read("list").splitlines()[0] == first_line


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_files_give_the_clean_result(form):
    arguments = f"{OWN} --style gcc --version_file VERSION"
    generate(arguments)
    clean = read("list"), read("lookup.c")
    for name in ("symbols.txt", "VERSION"):
        write(name, UNTIDY[form](read(name)))
    generate(arguments)
    assert (read("list"), read("lookup.c")) == clean


@pytest.fixture
def refusal(cli):
    """Returns the message for bad input, having checked its status and that nothing was written."""
    generate(f"{OWN} --style vc --ordinals ordinals.txt")
    write_symbols(["Alpha", "Beta", "Gamma"])

    def refuse(words, *arguments):
        before = snapshot()
        outcome = cli(f"generate --style vc --ordinals ordinals.txt {words}", *arguments)
        assert outcome.status == 2
        assert snapshot() == before
        return outcome.err

    return refuse


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (
            "\nBeta\n",
            "--symbols bad",
            "bad:2: duplicate symbol Beta, first listed at symbols.txt:2",
        ),
        ("Beta\n", "--extra_symbol_file bad", "bad:1: duplicate symbol Beta"),
        ("X\n#\nX\n", "--symbols bad", "bad:3: duplicate symbol X, first listed at bad:1"),
        ("", "--symbols absent.txt", "cannot read absent.txt: No such file"),
        ("", "--symbols ort", "cannot read ort: Is a directory"),
        ("", "--version_file absent", "cannot read absent"),
        ("# none\n", "--version_file bad", "bad holds no version"),
        ("1.0 {\n", "--version_file bad", "bad:1: '1.0 {' is not a version"),
        ("1.0\n2.0\n", "--version_file bad", "bad:2: '2.0' follows the version"),
        ("", "--version-node 1.0-rc", "cannot name a version node"),
        ("", "--version-node Beta", "symbols.txt:2: Beta is both a symbol and the version node"),
        ("", '--library a"b', "cannot name a Windows library"),
        ("", '--include a"b.h', "cannot be written in an #include"),
        ("", "--src_root ort --config CUDAA", "Did you mean cuda?"),
        ("", "--src_root ort --config zzz", "The providers there are cann, cpu, cuda."),
        ("", "--src_root ort/core --config cpu", "the folder that holds core/providers"),
        ("", "--config cpu", "--src_root and --config go together"),
        ("", "--style msvc", "invalid choice"),
        ("", "--output symbols.txt", "both an input and --output"),
        ("", "--output_source list", "both --output and --output_source"),
        ("", "--output_source ort", "not a regular file"),
        ("", "--output_source bad/lookup.c", "cannot write bad/lookup.c"),
    ],
)
def test_bad_input(refusal, text, arguments, message):
    write("bad", text)
    assert message in refusal(f"{OWN} {arguments}")


@pytest.mark.parametrize(
    "name", ["9Lives", "Two words", "Run;", "Run()", "ns::Run", "Ort*", "函数", "A\u200b", "int"]
)
def test_name_that_is_no_c_identifier(refusal, name):
    write_symbols(["Fine", name])
    assert f"symbols.txt:2: {name!r} is not a C identifier" in refusal(OWN)


@pytest.mark.parametrize(
    "flag", ["--symbols", "--extra_symbol_file", "--version_file", "--ordinals"]
)
def test_a_file_past_the_limit_is_refused(refusal, flag):
    write("large", "#" * (2**24 + 1))
    os.mkfifo("abandoned")
    for name in ("large", "/dev/zero"):
        assert "limit of 16 MiB" in refusal(f"{OWN} {flag} {name}")
    assert "nothing writes to the pipe" in refusal(f"{OWN} {flag} abandoned")


def test_a_file_at_the_limit_is_read():
    write("symbols.txt", "\nOmega".rjust(2**24, "#"))
    generate(f"{OWN} --style aix")
    assert read("list") == "Omega\n"


def test_a_pipe_is_read_whole_or_up_to_the_limit(cli):
    def diff_against(*command):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            return cli("diff symbols.txt", f"/dev/fd/{writer.stdout.fileno()}")

    assert diff_against("sh", "-c", "sleep 0.1; cat symbols.txt").status == 0
    assert "limit of 16 MiB" in diff_against("yes", "Alpha").err


@pytest.mark.parametrize("flag", ["--output", "--output_source"])
def test_no_input_is_overwritten(refusal, flag):
    factory = write("ort/core/providers/cpu/cpu_provider_factory.h", "int Cpu(void);\n")
    write("mine.h", "int Alpha(void);\n")
    Path("soft").symlink_to("symbols.txt")
    Path("hard").hardlink_to("symbols.txt")
    for name in ("mine.h", factory, "soft", "hard", "absent/../symbols.txt"):
        flags = f"--src_root ort --config cpu --include mine.h {flag} {name}"
        assert f"both an input and {flag}" in refusal(f"{OWN} {flags}")


def test_empty_list(refusal):
    write("symbols.txt", "# nothing yet\n\n")
    assert "no symbols are listed in symbols.txt" in refusal(OWN)
    assert "no symbol file was given" in refusal("--output list")


def test_other_encoding(refusal):
    Path("symbols.txt").write_text("Alpha\n", encoding="utf-16")
    assert "symbols.txt is not UTF-8" in refusal(OWN)


def test_lookup_without_declarations(refusal):
    assert "--include" in refusal("--symbols symbols.txt --output list --output_source lookup.c")


def test_only_changed_outputs_are_written():
    generate(f"{OWN} --style gcc")
    for name in ("list", "lookup.c"):
        os.utime(name, ns=(0, 0))
    generate(f"{OWN} --style xcode")
    assert Path("list").stat().st_mtime_ns > 0
    assert Path("lookup.c").stat().st_mtime_ns == 0


def test_a_reader_never_sees_half_an_output():
    generate(f"{OWN} --style aix")
    with Path("list").open() as reader:
        generate(f"{OWN} --style xcode")
        assert reader.read() == "Alpha\nBeta\n"
    assert read("list") == "_Alpha\n_Beta\n"


def test_replacing_keeps_links_and_permissions():
    write("real", "old").chmod(0o640)
    Path("list").symlink_to("real")
    generate(f"{OWN} --style aix")
    assert read("real") == "Alpha\nBeta\n"
    assert Path("real").stat().st_mode & 0o777 == 0o640


@seeded
@given(
    names=st.sets(st.text("AZaz_09", max_size=6).map("S".__add__), min_size=1),
    style=st.sampled_from(list(EXPECTED)),
)
def test_every_style_reads_back(names, style):
    write_symbols(names)
    generate(f"{OWN} --style {style}")
    assert read_list(Path("list")).names == names


_PIECES = ["epforge-ordinals 1\n", "EXPORTS", "global:", "/*", "*/", *'Aa_19 \n\r#;{}@"=*\0é']


@pytest.mark.parametrize(
    "command",
    [
        "generate --style gcc --output list --symbols noise",
        "generate --style gcc --output list --symbols symbols.txt --version_file noise",
        "generate --style vc --output list --symbols symbols.txt --ordinals noise",
        "diff noise noise",
    ],
)
@seeded
@given(text=st.lists(st.sampled_from(_PIECES), max_size=12).map("".join))
def test_any_text_is_accepted_or_refused_by_name(cli, command, text):
    write("noise", text)
    outcome = cli(command)
    assert outcome.status == 0 or (outcome.status == 2 and "noise" in outcome.err)
