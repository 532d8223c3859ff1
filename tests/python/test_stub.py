"""The extension's type stub says what the extension does."""

import subprocess
import sys
from pathlib import Path

CHECK = Path(__file__).parents[2] / "scripts/checks/stub.py"

# Each line is wrong in one way.
FAULTY = """
version: int
def absent() -> None: ...
def get_num_threads(extra: int, /) -> int: ...
def set_num_threads(count: object) -> None: ...
def stats() -> dict[str, str]: ...
def min_value(dtype: int, /) -> Expr: ...
def transpose(x: Tensor, axes: list[str] | None, /) -> Tensor: ...
def choose_stream(ctx: Context, stream: int | None, /) -> int: ...
class Axis: ...
class Module:
    def entry_name(self) -> str: ...
    def get_function(self, title: str) -> Function: ...
    def get_source(self, fmt: str = "ll") -> str: ...
"""


def check(*stub):
    done = subprocess.run([sys.executable, CHECK, *stub], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_stub_agrees_with_the_extension():
    assert check() == (0, "")


def test_the_check_names_each_fault(tmp_path):
    (tmp_path / "faulty.pyi").write_text(FAULTY)
    status, report = check(tmp_path / "faulty.pyi")
    assert status == 1
    for fault in (
        "version has the type str",
        "absent is not in the extension",
        "get_num_threads is () -> int",
        "set_num_threads is (arg0: object, /)",
        "stats is () -> dict[str, int]",
        "min_value is (arg0: str, /)",
        "transpose is (arg0: Tensor, arg1: Sequence[int] | None, /)",
        "choose_stream is (arg0: Context, arg1: int | None, /) -> int | None",
        "Axis has the bases ['Expr']",
        "Module.entry_name is a property",
        "Module.get_function is (self: Module, name: object)",
        "Module.get_source is (self: Module, fmt: object='')",
        "Module.save is not in the stub",
        "gpu_count is not in the stub",
    ):
        assert f"faulty.pyi: {fault}" in report
