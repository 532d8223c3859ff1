"""The assembler allocates a GPU's registers, so only its report shows a spill."""

import os
import re
import shutil
import subprocess

import pytest


def assert_no_spills(ptx, arch, folder):
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    ptxas = shutil.which("ptxas", path=toolkit) or shutil.which("ptxas")
    if ptxas is None:
        pytest.skip("the CUDA toolkit's ptxas is missing")
    (folder / "code.ptx").write_text(ptx)
    command = [ptxas, "-v", "--fmad=false", f"-arch={arch}", "code.ptx"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    frames = dict(re.findall(r"properties for (\w+)\s+(\d+) bytes stack", report.stderr))
    assert set(frames) >= set(re.findall(r"\.entry (\w+)", ptx)) > set()
    spills = {kernel: size for kernel, size in frames.items() if size != "0"}
    assert not spills, spills
