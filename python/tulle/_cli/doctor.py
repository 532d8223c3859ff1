"""The command `tulle doctor`."""

from __future__ import annotations

import argparse
import json
import os
from dataclasses import asdict, dataclass

import tulle
from tulle import _core
from tulle._cli.text import aligned

SUMMARY = "say which targets work here, what is missing and how to get it"

_NO_LLVM = "this build of Tulle has no llvm target. Build it with LLVM 19 and -DTULLE_USE_LLVM=ON."
_TITLES = {"llvm": "LLVM", "driver": "NVIDIA driver", "nvrtc": "NVRTC", "cusparse": "cuSPARSE"}
_NEEDS = {
    "llvm": ("llvm",),
    "cuda": ("driver", "nvrtc"),
    "cuda -libs=cusparse": ("driver", "nvrtc", "cusparse"),
}


@dataclass(frozen=True)
class Component:
    usable: bool
    version: str | None = None
    path: str | None = None
    problem: str | None = None

    def describe(self) -> str:
        if not self.usable:
            return f"missing: {self.problem}"
        return f"{self.version}, {self.path}" if self.path else "built in"


@dataclass(frozen=True)
class Gpu:
    id: int
    name: str
    compute_version: str
    memory_bytes: int

    def describe(self) -> str:
        gibibytes = self.memory_bytes / 2**30
        return f"{self.name}, compute capability {self.compute_version}, {gibibytes:.1f} GiB"


def _components() -> dict[str, Component]:
    found = {
        "llvm": Component(True) if _core.built_with_llvm else Component(False, problem=_NO_LLVM)
    }
    names = ("driver", "nvrtc", "cusparse")
    for name, (path, version, problem) in zip(names, _core.inspect_cuda(), strict=True):
        found[name] = Component(
            not problem, version or None, os.fsdecode(path) or None, os.fsdecode(problem) or None
        )
    driver, nvrtc = found["driver"].version, found["nvrtc"].version
    if driver and nvrtc and _major(driver) < _major(nvrtc):
        mismatch = (
            f"NVRTC {nvrtc} makes code that a driver for CUDA {driver} cannot load. "
            f"Update the driver, or put CUDA {_major(driver)}'s NVRTC on LD_LIBRARY_PATH."
        )
        found["nvrtc"] = Component(False, nvrtc, found["nvrtc"].path, mismatch)
    return found


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def _gpus() -> list[Gpu]:
    contexts = map(tulle.gpu, range(_core.gpu_count()))
    return [
        Gpu(ctx.device_id, ctx.device_name, ctx.compute_version, ctx.total_global_memory)
        for ctx in contexts
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(arguments: argparse.Namespace) -> None:
    components, gpus = _components(), _gpus()
    lacking = {
        target: [_TITLES[name] for name in needs if not components[name].usable]
        for target, needs in _NEEDS.items()
    }
    if arguments.json:
        report = {
            "version": tulle.__version__,
            **{name: asdict(component) for name, component in components.items()},
            "gpus": [asdict(gpu) for gpu in gpus],
            "targets": {target: not names for target, names in lacking.items()},
        }
        print(json.dumps(report, indent=2))
        return
    rows = [("Tulle", tulle.__version__)]
    rows += [(_TITLES[name], component.describe()) for name, component in components.items()]
    rows += [(f"gpu({gpu.id})", gpu.describe()) for gpu in gpus] or [("GPUs", "none")]
    rows += [
        (f"Target {target}", f"needs {' and '.join(names)}" if names else "ready")
        for target, names in lacking.items()
    ]
    print(aligned(rows))
