"""Rejects an #include that points the wrong way between the layers of CMakeLists.txt."""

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
        return None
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
