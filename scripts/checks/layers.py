"""Rejects an #include that points the wrong way between layers, or between topi's folders."""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sources import ROOT, Include, cpp_files, includes

_PUBLIC = Path("include/tulle")
_DECLARATION = re.compile(r"^ *tulle_layer\((\w+) ([\w/]+)([^)]*)\)", re.MULTILINE)

# Third-party headers, by prefix, and the only folders that may see them.
_CONFINED = {
    "llvm/": ("src/codegen/llvm",),
    "llvm-c/": ("src/codegen/llvm",),
    "cuda.h": ("src/runtime",),
    "cusparse.h": ("src/runtime",),
    "nvrtc.h": ("src/codegen/cuda", "src/runtime"),
    "dmlc/": ("src", "topi"),
    "xxhash.h": ("src", "topi"),
    "pybind11/": ("python",),
    "Python.h": ("python",),
}

# topi's folders from the bottom up, each with the public headers that it implements. Files outside
# any folder come first. The launcher, in kernels, schedules what it builds.
_TOPI = {
    "": "promotion.h",
    "schedule": "schedules.h",
    "kernels": "semiring.h",
    "formats": "formats.h layouts.h request.h",
    "ops": """aggregation.h attention.h convolution.h dense.h elementwise.h operand.h padding.h
        pooling.h recurrent.h reductions.h scans.h softmax.h sparse.h sparse_convolution.h
        sparse_to_dense.h transform.h""",
    "matrix": "borrowed.h matrix.h prepared.h tuning.h",
    "structure": "algebra.h conversions.h selection.h sparse_tensor.h spgemm.h",
    "blas1": "blas1.h",
    "solvers": "inverses.h solvers.h",
    "graph": "graph",
    "einsum": "einsum.h",
}


@dataclass(frozen=True)
class Layer:
    name: str
    folder: Path
    # The layers below it, directly or not.
    uses: frozenset[str]
    public_headers_only: bool

    def owns(self, file: Path) -> bool:
        if file == _PUBLIC / "c_api.h":
            return self.name == "runtime"
        public_folder = _PUBLIC / str(self.folder).removeprefix("src/")
        return file.is_relative_to(self.folder) or file.is_relative_to(public_folder)


def read_layers(root: Path) -> list[Layer]:
    """A layer can use only those declared before it, so no cycle can be declared."""
    layers: dict[str, Layer] = {}
    for name, folder, options in _DECLARATION.findall((root / "CMakeLists.txt").read_text()):
        direct = options.partition("USES")[2].partition("LINKS")[0].split()
        uses = frozenset(direct).union(*(layers[used].uses for used in direct))
        layers[name] = Layer(name, Path(folder), uses, "PUBLIC_HEADERS_ONLY" in options)
    return [*layers.values(), Layer("python", Path("python"), frozenset(layers), True)]


def topi_folder(file: Path) -> str | None:
    """That of a file of the layer topi, if the order has a place for it."""
    if file.is_relative_to(_PUBLIC):
        name = file.relative_to(_PUBLIC / "topi").parts[0]
        return next((folder for folder, headers in _TOPI.items() if name in headers.split()), None)
    folder = file.parts[1] if len(file.parts) > 2 else ""
    return folder if folder in _TOPI else None


def objection_in_topi(file: Path, included: Path) -> str | None:
    own, other = topi_folder(file), topi_folder(included)
    order = list(_TOPI)
    if own is None or other is None or order.index(other) <= order.index(own):
        return None
    return f"topi/{other} lies above topi/{own}"


def objection(file: Path, layer: Layer, include: Include, layers: list[Layer]) -> str | None:
    if include.file is None:
        for prefix, folders in _CONFINED.items():
            if include.name.startswith(prefix) and not any(map(file.is_relative_to, folders)):
                return f"only {' and '.join(folders)} may see it"
        return None
    is_private = not include.file.is_relative_to(_PUBLIC)
    if is_private and file.is_relative_to(_PUBLIC):
        return "a public header may include only public headers"
    if layer.owns(include.file):
        return objection_in_topi(file, include.file) if layer.name == "topi" else None
    if not any(other.owns(include.file) for other in layers if other.name in layer.uses):
        return f"{layer.name} may use only {', '.join(sorted(layer.uses)) or 'itself'}"
    if is_private and layer.public_headers_only:
        return f"{layer.name} may use only the public headers of other layers"
    return None


def violations(root: Path) -> Iterator[str]:
    layers = read_layers(root)
    for file in cpp_files(root):
        if file.parts[0] in ("tests", "examples", "benchmarks", "cmake"):
            continue
        layer = next((layer for layer in layers if layer.owns(file)), None)
        if layer is None:
            yield f"{file}: belongs to no layer of CMakeLists.txt"
            continue
        if layer.name == "topi" and topi_folder(file) is None:
            yield f"{file}: has no place in the order of topi's folders, in {Path(__file__).name}"
        for include in includes(file, root):
            if reason := objection(file, layer, include, layers):
                yield f"{file}:{include.line}: includes {include.name}, but {reason}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=ROOT)
    found = list(violations(parser.parse_args().root.resolve()))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
