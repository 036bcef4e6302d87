"""The kernels for older x86 processors, which this one would never choose."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.native

HERE = Path(__file__).parent
#: What each adds to those before it, in cpuinfo's words, and the float microkernels that it gets.
LEVELS = {
    "sse2": ([], "kSse2Floats"),
    "sse4": (["sse3", "ssse3", "sse4_1", "sse4_2"], "kSse2Floats"),
    "avx": (["avx"], "kAvxFloats"),
    "fma3": (["fma3", "f16c"], "kAvxFloats"),
    "avx2": (["avx2"], "kAvx2Floats"),
}
#: The other levels share these kernels with one of the levels here.
MORE_TESTS = {
    "sse2": ["test_decoding.py", "test_floats.py", "test_long_sums.py", "test_winograd_windows.py"],
    "avx": ["test_floats.py"],
    "avx2": ["test_floats.py", "test_long_sums.py", "test_winograd_windows.py"],
}


@pytest.mark.parametrize("level", LEVELS)
def test_arithmetic(built, build_dir, tmp_path, level):
    if platform.machine() != "x86_64" or " avx2 " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs an x86 processor with AVX2")
    levels = list(LEVELS)[: list(LEVELS).index(level) + 1]
    kept = "".join(f".{flag} = true, " for each in levels for flag in LEVELS[each][0])
    source, mask = tmp_path / "mask.c", tmp_path / "mask.so"
    source.write_text(
        "#include <cpuinfo.h>\n"
        "void mask(struct cpuinfo_x86_isa* isa) {\n"
        f"  *isa = (struct cpuinfo_x86_isa){{{kept}.rdtscp = true}};\n"
        "}\n"
    )
    cache = (build_dir / "CMakeCache.txt").read_text()
    sdk = re.search(r"^EPFORGE_XNNPACK_SDK_DIR:\w+=(.*)", cache, re.MULTILINE)[1]
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{sdk}/include", source, "-o", mask], check=True)

    command = [sys.executable, HERE / "older_processor.py", built.library, mask, LEVELS[level][1]]
    tests = [HERE / name for name in ["test_special_values.py", *MORE_TESTS.get(level, [])]]
    tests.append(HERE / "test_compiled.py")
    result = subprocess.run(
        [*command, "-q", "--tb=short", "-p", "no:cacheprovider", *tests],
        capture_output=True,
        text=True,
        env=os.environ | {"EPFORGE_TEST_INSTRUCTION_SET": level},
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
