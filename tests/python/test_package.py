"""`tulle config`, the CMake package, and what a build says when a dependency is missing."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import tulle

ROOT = Path(__file__).parents[2]
PROGRAM = """
#include <stdio.h>
#include <tulle/c_api.h>
int main(void) { return puts(tulle_version()) < 0; }
"""

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="there is no CMake")


def run(*command, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)


def output(*command, **variables):
    done = run(*command, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def config(*options, **variables):
    return output(sys.executable, "-m", "tulle", "config", *options, **variables)


def copy_package(folder):
    """Lays it out as the wheel does."""
    prefix = Path(config("--cmakedir")).parents[2]
    skipped = shutil.ignore_patterns("lib", "include")
    shutil.copytree(Path(tulle.__file__).parent, folder / "tulle", ignore=skipped)
    for part in ("lib", "include"):
        shutil.copytree(prefix / part, folder / "tulle" / part)


@pytest.mark.parametrize("folder", [None, "with spaces", "it's, odd"])
def test_the_flags_build_a_program_that_runs(tmp_path, folder):
    variables = {}
    if folder:
        copy_package(tmp_path / folder)
        variables["PYTHONPATH"] = str(tmp_path / folder)
    flags = shlex.split(config("--cflags", "--libs", "topi", **variables))
    assert not folder or f"-I{tmp_path / folder}/tulle/include" in flags
    (tmp_path / "main.c").write_text(PROGRAM)
    output("cc", tmp_path / "main.c", *flags, "-o", tmp_path / "main")
    assert output(tmp_path / "main") == tulle.__version__


def test_the_default_library_is_the_runtime_alone():
    assert [f for f in shlex.split(config("--libs")) if f.startswith("-l")] == ["-ltulle_runtime"]


@pytest.mark.parametrize("options", [[], ["--cflags", "--cmakedir"]])
def test_config_wants_one_kind_of_answer(options):
    done = run(sys.executable, "-m", "tulle", "config", *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert "expected --cflags" in done.stderr


def configure_c_project(folder, request):
    (folder / "main.c").write_text(PROGRAM)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\n"
        f"find_package(tulle {request})\n"
        "add_executable(main main.c)\ntarget_link_libraries(main tulle::runtime)\n"
    )
    package = f"-Dtulle_DIR={config('--cmakedir')}"
    return run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", package)


def test_a_project_in_plain_c_finds_the_package(tmp_path):
    done = configure_c_project(tmp_path, f"{tulle.__version__} REQUIRED COMPONENTS runtime topi")
    assert done.returncode == 0, done.stderr
    output("cmake", "--build", tmp_path / "build")
    assert output(tmp_path / "build/main") == tulle.__version__


@pytest.mark.parametrize(
    ("wanted", "reason"),
    [("99 REQUIRED", 'version "99"'), ("REQUIRED COMPONENTS relay", "no component 'relay'")],
)
def test_the_package_refuses_what_it_is_not(tmp_path, wanted, reason):
    done = configure_c_project(tmp_path, wanted)
    assert done.returncode != 0
    assert reason in " ".join(done.stderr.split())


def advice(folder, *options, **variables):
    """The commands that a failing configuration of Tulle gives."""
    options = ("-G", "Ninja", f"-DPython_EXECUTABLE={sys.executable}", *options)
    done = run("cmake", "-S", ROOT, "-B", folder, *options, **variables)
    assert done.returncode != 0
    assert done.stderr.count("CMake Error") == 1, done.stderr
    lines = map(str.strip, done.stderr.splitlines())
    return [line for line in lines if line.startswith(("sudo ", "python "))]


def without(package):
    return f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON"


def test_a_missing_compiler_is_named_and_then_found(tmp_path):
    assert advice(tmp_path, CXX=str(tmp_path / "absent")) == ["sudo apt-get install g++"]
    output("cmake", "-S", ROOT, "-B", tmp_path, "-DTULLE_RUNTIME_ONLY=ON")


def test_everything_missing_is_named_at_once(tmp_path):
    options = [f"-D{name}_INCLUDE_DIR={tmp_path}" for name in ("DMLC", "DLPACK", "XXHASH")]
    options += ["-DTULLE_BUILD_TESTS=ON", without("LLVM"), without("GTest")]
    options += [f"-DCMAKE_IGNORE_PATH={sysconfig.get_path('include')}"]
    assert advice(tmp_path, *options) == [
        "sudo apt-get install libdmlc-dev libdlpack-dev libxxhash-dev llvm-19-dev libzstd-dev "
        "zlib1g-dev python3-dev libgtest-dev"
    ]


@pytest.mark.llvm
def test_what_llvm_and_the_extension_lack_is_named(tmp_path):
    assert advice(tmp_path, without("zstd"), without("ZLIB"), without("pybind11")) == [
        "sudo apt-get install libzstd-dev zlib1g-dev",
        "python -m pip install 'pybind11>=3'",
    ]


def test_the_check_of_the_libraries_names_each_fault(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "include").symlink_to(ROOT / "include")
    (tmp_path / "faulty.cc").write_text(
        "namespace llvm { void leaked() {} }\n"
        "namespace tulle::runtime { char ballast[1000000] = {1}; }\n"
    )
    compile_library = ("c++", "-shared", "-fPIC", tmp_path / "faulty.cc")
    output(*compile_library, "-Wl,-soname,libLLVM.so", "-o", tmp_path / "libLLVM.so")
    for name in ("runtime", "compiler"):
        library = tmp_path / f"lib/libtulle_{name}.so.0"
        output(*compile_library, "-Wl,--no-as-needed", tmp_path / "libLLVM.so", "-o", library)
    done = run(sys.executable, ROOT / "scripts/checks/libraries.py", tmp_path)
    assert done.returncode == 1
    for fault in (
        "runtime.so.0 needs libLLVM.so",
        "runtime.so.0 exports tulle::runtime::ballast",
        "runtime.so.0 lacks tulle_module_load",
        "must stay under 1,000,000",
        "compiler.so.0 needs libLLVM.so",
        "compiler.so.0 exports llvm::leaked()",
    ):
        assert fault in done.stdout
