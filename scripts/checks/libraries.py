"""Checks what the shared libraries need, what they export, and the size of the runtime."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MAX_RUNTIME_BYTES = 1_000_000

_STANDARD = re.compile(r"(libc|libm|libdl|libpthread|librt|libgcc_s|libstdc\+\+|ld-linux.*)\.so")
# LLVM's own code can compress. auditwheel puts a hash in the name of its copy of libzstd.
_OURS_OR_COMPRESSION = re.compile(r"(libtulle_\w+|libz|libzstd(-[0-9a-f]+)?)\.so")
_MANGLED_IN_TULLE = re.compile(r"_Z(T[ISV])?NK?[RO]?5tulle")
_QUALIFIED_NAME = re.compile(r"tulle(::~?\w+)+")
# Through these, the compiler's library hands over what it has built or cached, and opens NVRTC.
_FOR_THE_COMPILER = re.compile(
    r"tulle::runtime::(make_module|program_of|why_cannot_run|pack_module|"
    r"read_description|write_description|cuda::Library::\w+)\b"
)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def needed(library: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", output("readelf", "--dynamic", library))


def exported(library: Path) -> dict[str, str]:
    """The readable name of each symbol."""
    command = ("nm", "--dynamic", "--defined-only", "--no-sort", "--format=just-symbols", library)
    mangled, readable = output(*command), output(*command, "--demangle")
    return dict(zip(mangled.splitlines(), readable.splitlines(), strict=True))


def code(header: Path) -> str:
    return re.sub(r"//[^\n]*|/\*.*?\*/", "", header.read_text("utf-8"), flags=re.DOTALL)


def runtime_faults(library: Path, headers: Path) -> Iterator[str]:
    yield from (f"needs {name}" for name in needed(library) if not _STANDARD.match(name))

    with tempfile.TemporaryDirectory() as folder:
        output("strip", "-o", Path(folder, "stripped"), library)
        size = Path(folder, "stripped").stat().st_size
    print(f"{library.name}: {size:,} bytes stripped")
    if size >= MAX_RUNTIME_BYTES:
        yield f"has {size:,} bytes stripped, but must stay under {MAX_RUNTIME_BYTES:,}"

    symbols = exported(library)
    c_functions = set(re.findall(r"\b(tulle_\w+)\(", code(headers / "c_api.h")))
    yield from (f"lacks {name}" for name in sorted(c_functions - symbols.keys()))
    public = "".join(code(h) for part in ("base", "runtime") for h in headers.glob(f"{part}/*.h"))
    words = set(re.findall(r"\w+", public))
    for symbol, readable in symbols.items():
        name = _QUALIFIED_NAME.search(readable) if _MANGLED_IN_TULLE.match(symbol) else None
        is_public = name and words.issuperset(re.findall(r"\w+", name[0]))
        if not is_public and symbol not in c_functions and not _FOR_THE_COMPILER.match(readable):
            yield f"exports {readable}, which no public header declares"


def upper_faults(library: Path) -> Iterator[str]:
    """For what stands on the runtime: the compiler, topi and the Python extension."""
    for name in needed(library):
        if not _STANDARD.match(name) and not _OURS_OR_COMPRESSION.match(name):
            yield f"needs {name}"
    for symbol, readable in exported(library).items():
        is_ours = _MANGLED_IN_TULLE.match(symbol) or symbol == "PyInit__core"
        if not is_ours or "llvm::" in readable:
            yield f"exports {readable}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the folder with include/ and lib/")
    prefix = parser.parse_args().prefix
    (runtime,) = prefix.glob("lib/libtulle_runtime.so.*")
    faults = [(runtime, fault) for fault in runtime_faults(runtime, prefix / "include/tulle")]
    for library in {*prefix.glob("lib/libtulle_*.so.*"), *prefix.glob("_core*.so")} - {runtime}:
        faults += [(library, fault) for fault in upper_faults(library)]
    for library, fault in faults:
        print(library.name, fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
