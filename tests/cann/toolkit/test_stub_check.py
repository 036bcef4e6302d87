"""The stubs are compared with fake toolkits, which are altered copies of them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cann.toolkit.machine import install_new, write

from epforge.sdk.toolchain import find_cmake, find_ninja
from providers.cann import sdk

PROVIDER = Path(sdk.__file__).parent
STUBS = PROVIDER / "stub"


@pytest.fixture
def toolkit(tmp_path):
    return shutil.copytree(STUBS, tmp_path / "tool kit 昇腾")


@pytest.fixture
def check(toolkit, compiler, tmp_path):
    def run(stubs=STUBS):
        report = tmp_path / "report.txt"
        flags = ["--stubs", stubs, "--toolkit", toolkit, "--report", report, "--", *compiler]
        command = [sys.executable, "-B", "-m", "stub_check", *flags]
        result = subprocess.run(command, cwd=PROVIDER, capture_output=True, text=True)
        assert report.exists() == (result.returncode == 0)
        assert "Traceback" not in result.stderr
        return result

    return run


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    write(path, text.replace(old, new))


def differing(result):
    assert result.returncode == 1
    return set(re.findall(r"^error: (\w+) differs", result.stderr, re.MULTILINE))


def test_every_function_and_constant_is_compared(toolkit, check):
    changed = set()
    for header in toolkit.rglob("*.h"):
        text = re.sub(r"//.*", "", header.read_text(encoding="utf-8"))
        changed.update(re.findall(r"\b(acl\w+)\(", text), re.findall(r"(\w+)(?: =)? -?\d+\b", text))
        text = re.sub(r"\b(acl\w+)\(", r"\1(char extra, ", text).replace(", )", ")")
        write(header, re.sub(r" (-?\d+)\b", lambda number: f" {int(number[1]) + 1}", text))
    assert {"aclInit", "aclnnAdd", "ACL_FLOAT", "ACL_ERROR_RT_NO_DEVICE", "OK"} < changed
    assert differing(check()) == changed


def test_each_kind_of_difference_is_named_with_both_sides(toolkit, check):
    base, runtime = toolkit / "acl/acl_base.h", toolkit / "acl/acl.h"
    edit(base, "typedef void* aclrtContext", "typedef char* aclrtContext")
    edit(base, "const int ACL_SUCCESS", "const unsigned ACL_SUCCESS")
    edit(base, "ACL_BF16 = 27", "ACL_BF16 = 28")
    edit(base, "ACL_FORMAT_NC = 35,", "ACL_FORMAT_WIDE = 1LL << 40,")
    edit(base, "} aclFormat;", "} aclFormat; enum Other { ACL_FORMAT_NC = 35 };")
    edit(runtime, "aclError aclrtFree(", "void aclrtFree(")
    edit(runtime, "(uint32_t* count)", "(int32_t* count)")
    edit(toolkit / "aclnn/acl_meta.h", "struct aclScalar aclScalar", "int aclScalar")
    edit(toolkit / "aclnnop/aclnn_relu.h", 'extern "C"', 'extern "C++"')
    result = check()
    assert differing(result) == {
        *("aclrtContext", "ACL_SUCCESS", "ACL_BF16", "aclFormat", "ACL_FORMAT_NC", "aclrtFree"),
        *("aclrtGetDeviceCount", "aclScalar", "aclnnRelu", "aclnnReluGetWorkspaceSize"),
    }
    assert "stub    acl/acl.h: aclError aclrtGetDeviceCount(uint32_t* count)\n" in result.stderr
    assert "toolkit acl/acl.h: aclError aclrtGetDeviceCount(int32_t* count)\n" in result.stderr
    assert "toolkit acl/acl_base.h: ACL_BF16 = 28\n" in result.stderr


def test_other_spellings_of_the_same_interface_agree(toolkit, check, monkeypatch):
    base, runtime = toolkit / "acl/acl_base.h", toolkit / "acl/acl.h"
    edit(base, "static const int ACL_SUCCESS = 0;", "#define ACL_SUCCESS (0x0)")
    edit(
        base, "#define ACL_ERROR_RT_NO_DEVICE 207004", "const int ACL_ERROR_RT_NO_DEVICE = 207004;"
    )
    edit(base, "ACL_FLOAT16 = 1,", "ACL_FLOAT16, ACL_NEW_TYPE = 40,")
    edit(runtime, "(uint32_t* count)", '(unsigned *const n) __attribute__((deprecated("a; {")))')
    edit(runtime, '}  // extern "C"', "}\ninline aclError aclrtFree(int*) { return 0; }")
    for header in toolkit.rglob("*.h"):
        header.write_bytes(b"\xef\xbb\xbf" + header.read_bytes().replace(b"\n", b"\r\n"))
    alias = toolkit.with_name("latest")
    alias.symlink_to(toolkit)
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(alias))
    result = check()
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"\d+ stub declarations and constants agree .*\n", result.stdout)


def test_outputs_may_lose_their_const_but_inputs_may_not(toolkit, check):
    for output in ("yOut", "rstdOut", "xOut"):
        header = toolkit / "aclnnop/aclnn_add_rms_norm.h"
        edit(header, f"const aclTensor* {output}", f"aclTensor* {output}")
    edit(toolkit / "aclnnop/aclnn_rms_norm.h", "const aclTensor* gamma", "aclTensor* gamma")
    assert differing(check()) == {"aclnnRmsNormGetWorkspaceSize"}


def test_what_an_older_toolkit_lacks_or_has_elsewhere_is_told_and_is_no_failure(toolkit, check):
    (toolkit / "aclnnop/aclnn_relu.h").unlink()
    runtime = toolkit / "acl/acl.h"
    edit(runtime, "aclError aclmdlRIDestroy(aclmdlRI modelRI);", "")
    edit(toolkit / "acl/acl_base.h", "ACL_BF16 = 27,", "")
    edit(toolkit / "acl/acl_base.h", "const char* aclrtGetSocName();", "")
    edit(
        runtime, "aclError aclFinalize();", "aclError aclFinalize(); const char* aclrtGetSocName();"
    )
    result = check()
    assert result.returncode == 0, result.stderr
    told = dict(line.split(": ") for line in result.stdout.splitlines()[1:])
    absent = {"aclnnRelu", "aclnnReluGetWorkspaceSize", "aclmdlRIDestroy", "ACL_BF16"}
    assert set(told["Not in this toolkit"].split(", ")) == absent
    assert told["In another header of this toolkit"] == "aclrtGetSocName"


@pytest.mark.parametrize("fault", ['#include "gone.h"', "unknown_type value;"])
def test_headers_that_do_not_compile_are_not_blamed_on_the_stubs(toolkit, check, fault):
    edit(toolkit / "acl/acl.h", "#pragma once", f"#pragma once\n{fault}")
    result = check()
    assert differing(result) == set()
    assert "do not compile" in result.stderr


def test_a_toolkit_with_nothing_in_common_fails(toolkit, check):
    shutil.rmtree(toolkit)
    write(toolkit / "acl/acl.h")
    assert "declares nothing" in check().stderr


@pytest.mark.parametrize(
    "form",
    ["struct aclPair { int a; };", "#define ACL_MAX(a) a", "inline int aclOne() { return 1; }"],
)
def test_a_stub_that_cannot_be_checked_is_not_skipped(tmp_path, check, form):
    write(tmp_path / "stubs/acl/acl.h", f"{form}\n")
    result = check(tmp_path / "stubs")
    assert result.returncode == 1
    assert "cannot be checked" in result.stderr


def test_the_build_checks_again_after_an_upgrade_that_keeps_old_dates(machine):
    include = install_new(machine.system) / "include"
    shutil.copytree(STUBS, include, dirs_exist_ok=True)
    source = write(machine.root / "project/provider.cc").parent
    write(
        source / "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(host CXX)\n"
        "add_library(epforge_cann OBJECT provider.cc)\n"
        'add_subdirectory("${PROVIDER}/stub_check" stub_check)\n',
    )

    def build():
        defines = {"PROVIDER": PROVIDER, "Python3_EXECUTABLE": sys.executable}
        defines |= {"CMAKE_MAKE_PROGRAM": find_ninja(), **machine.sdk().cmake_defines}
        flags = [f"-D{name}={value}" for name, value in defines.items()]
        configure = [find_cmake(), "-GNinja", "-S", source, "-B", machine.build_dir, *flags]
        subprocess.run(configure, check=True, capture_output=True)
        command = [find_cmake(), "--build", machine.build_dir, "--target", "epforge_cann"]
        return subprocess.run(command, capture_output=True, text=True)

    def upgrade(old, new):
        edit(include / "acl/acl_base.h", old, new)
        os.utime(include / "acl/acl_base.h", (1, 1))

    assert "agree with the toolkit" in build().stdout
    assert "no work to do" in build().stdout
    upgrade("#pragma once", "#pragma once  // Patched.")
    output = build().stdout
    assert "agree with the toolkit" in output
    assert "provider.cc" in output
    upgrade("ACL_BF16 = 27", "ACL_BF16 = 270")
    result = build()
    assert result.returncode != 0
    assert "ACL_BF16 differs" in result.stdout
