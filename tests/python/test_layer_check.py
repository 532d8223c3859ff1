"""The check that includes point one way between the layers."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEADERS = [
    "src/ir/nodes.h",
    "src/te/stage.h",
    "include/tulle/te/tensor.h",
    "topi/formats/format.h",
    "include/tulle/topi/matrix.h",
]


def check(root, file, directive):
    shutil.copy(ROOT / "CMakeLists.txt", root)
    for name in [*HEADERS, file]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"#include {directive}\n" if name == file else "")
    command = [sys.executable, ROOT / "scripts/checks/layers.py", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "directive"),
    [
        ("src/driver/a.cc", '"ir/nodes.h"'),
        ("topi/schedule/a.cc", '"tulle/te/tensor.h"'),
        ("src/codegen/llvm/a.cc", "<llvm/IR/Module.h>"),
        ("topi/ops/a.cc", '"formats/format.h"'),
        ("topi/graph/operators/a.cc", '"tulle/topi/matrix.h"'),
    ],
)
def test_accepts_an_include_that_points_down(tmp_path, file, directive):
    assert check(tmp_path, file, directive).returncode == 0


@pytest.mark.parametrize(
    ("file", "directive", "reason"),
    [
        ("src/ir/a.cc", '"tulle/te/tensor.h"', "ir may use only base"),
        ("src/ir/a.cc", '"../te/stage.h"', "ir may use only base"),
        ("src/runtime/a.cc", '"ir/nodes.h"', "runtime may use only base"),
        ("topi/a.cc", '"ir/nodes.h"', "only the public headers"),
        ("python/bindings/a.cc", '"te/stage.h"', "only the public headers"),
        ("include/tulle/te/a.h", '"te/stage.h"', "may include only public headers"),
        ("include/tulle/te/a.h", "<dmlc/logging.h>", "only src and topi may see it"),
        ("src/driver/a.cc", "<llvm/IR/Module.h>", "only src/codegen/llvm may see it"),
        ("topi/schedule/cpu/a.cc", '"formats/format.h"', "formats lies above topi/schedule"),
        ("topi/ops/a.cc", '"tulle/topi/matrix.h"', "matrix lies above topi/ops"),
        ("include/tulle/topi/dense.h", '"tulle/topi/matrix.h"', "matrix lies above topi/ops"),
    ],
)
def test_rejects_an_include_that_points_the_wrong_way(tmp_path, file, directive, reason):
    result = check(tmp_path, file, directive)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{file}:1: ")
    assert reason in result.stdout


@pytest.mark.parametrize("file", ["topi/new/a.cc", "include/tulle/topi/new.h"])
def test_rejects_a_part_of_topi_that_has_no_place_in_its_order(tmp_path, file):
    result = check(tmp_path, file, "<vector>")
    assert result.returncode == 1
    assert result.stdout.startswith(f"{file}: has no place")
