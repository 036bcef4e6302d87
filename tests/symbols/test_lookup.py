"""GetFunctionEntryByName compiles cleanly, finds what it should, and does so in few steps."""

import pytest
from symbols.loader import LoadedLibrary, call
from symbols.support import GNU_LD, STRICT, generate, require, run, write, write_symbols

LOOKUP = "GetFunctionEntryByName"
OWN = "--symbols symbols.txt --style gcc --output exports.lds --output_source lookup.c"

AWKWARD_HEADER = """\
#ifdef __cplusplus
extern "C" {
#endif
double Takes(int, const char*);
__attribute__((deprecated)) void Outdated(void);
extern const int kConstant;
extern char table[];
#ifdef __cplusplus
}
#endif
"""

COUNTER = """\
#define UNCOUNTED __attribute__((no_instrument_function))
static int calls;
UNCOUNTED void __cyg_profile_func_enter(void* function, void* site) { ++calls; }
UNCOUNTED void __cyg_profile_func_exit(void* function, void* site) {}
UNCOUNTED int TakeCalls(void) { int taken = calls; calls = 0; return taken; }
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "language",
    ["-xc -std=c89 -Wmissing-prototypes", "-xc -std=c17", "-xc++ -std=c++11", "-xc++ -std=c++17"],
)
def test_compiles_without_warnings(compiler, language):
    header = write("头 文件/api.h", AWKWARD_HEADER)
    write_symbols(["Takes", "Outdated", "kConstant", "table", LOOKUP])
    generate(OWN, "--include", header)
    result = run(require(compiler), *language.split(), *STRICT, "-O2", "-c", "lookup.c")
    assert result.stdout == ""


def test_ort_tree_looks_up_excluded_providers_but_not_winml_or_extras():
    write("ort/onnxruntime_c_api.h", "int OrtUseCuda(int device);\n")
    write("ort/core/providers/cpu/cpu_provider_factory.h", "int OrtUseCpu(void);\n")
    providers = {"cpu": "OrtUseCpu", "cuda": "OrtUseCuda", "winml": "OrtGetWinMLAdapter"}
    for provider, name in providers.items():
        write_symbols([name], f"ort/core/providers/{provider}/symbols.txt")
    write_symbols(["Extra"], "first.txt")
    write_symbols([LOOKUP], "second.txt")
    names = [*providers.values(), "Extra"]
    write("code.c", "".join(f"int {name}(void) {{ return 0; }}\n" for name in names))
    generate(
        "--src_root ort --config cpu cuda winml --style gcc --output exports.lds "
        "--output_source lookup.c --extra_symbol_file first.txt --extra_symbol_file second.txt"
    )
    library = LoadedLibrary(
        GNU_LD.link("code.c", "lookup.c", "-Iort", *STRICT, export_list="exports.lds")
    )
    for name in ("OrtUseCpu", "OrtUseCuda"):
        assert library.look_up(name) == library.address(name)
    for name in ("OrtGetWinMLAdapter", "Extra"):
        assert library.address(name)
        assert library.look_up(name) is None


@pytest.mark.parametrize(
    "command", ["gcc -xc -std=c89", "gcc -xc -flto", "clang -xc -std=c17", "g++ -xc++"]
)
def test_an_excluded_provider_needs_no_c_header(command):
    """ORT's C header declares the symbols of some excluded providers, and not those of others."""
    write("ort/onnxruntime_c_api.h", "struct Status* OrtUseCuda(int device);\n")
    providers = {"cuda": "OrtUseCuda", "cann": "OrtUseCann", "mine": "OrtUseMine"}
    for provider, name in providers.items():
        write_symbols([name], f"ort/core/providers/{provider}/symbols.txt")
        write(f"ort/core/providers/{provider}/{provider}_provider_factory.h", "namespace ort {}\n")
    write_symbols([LOOKUP])
    definitions = (
        f"struct Status* {name}(int device) {{ return 0; }}\n" for name in providers.values()
    )
    write("code.c", "".join(definitions))
    generate(f"{OWN} --src_root ort --config cuda cann mine --exclude mine")

    compiler, *flags = command.split()
    run(require(compiler), *flags, *STRICT, "-fPIC", "-Iort", "-c", "lookup.c")
    library = LoadedLibrary(
        GNU_LD.link("code.c", "lookup.o", "-flto", "-Werror", export_list="exports.lds")
    )
    for name in providers.values():
        assert library.look_up(name) == library.address(name) != 0


def test_nothing_to_look_up():
    write_symbols([])
    write_symbols([LOOKUP], "extra.txt")
    generate(f"{OWN} --extra_symbol_file extra.txt")
    library = LoadedLibrary(GNU_LD.link("lookup.c", *STRICT, export_list="exports.lds"))
    assert [library.look_up(name) for name in (None, "", LOOKUP)] == [None] * 3


@pytest.mark.parametrize(("count", "most"), [(10, 4), (1_000, 10), (10_000, 14)])
def test_comparisons_grow_logarithmically(count, most):
    names = [f"S{number}" for number in range(count)]
    write_symbols(names)
    write_symbols([LOOKUP, "TakeCalls"], "extra.txt")
    write("api.h", "".join(f"char {name} = 1;\n" for name in names))
    write("counter.c", COUNTER)
    generate(f"{OWN} --include api.h --extra_symbol_file extra.txt")
    path = GNU_LD.link("lookup.c", "counter.c", "-finstrument-functions", export_list="exports.lds")
    library = LoadedLibrary(path)

    def comparisons(name, expected):
        assert library.look_up(name) == expected
        # Every call but the lookup's own compares two names.
        return call(library.address("TakeCalls")) - 1

    hits = [comparisons(name, library.address(name)) for name in names]
    misses = [comparisons(name + "_", None) for name in names]
    assert max(hits) == max(misses) == most
