"""Runs clang-tidy on every source file, except those that passed before with the same content."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from sources import ROOT, includes

TIDY = "clang-tidy-19"
# Most of the time goes to templates in system headers that nothing instantiates.
OPTIONS = ("--quiet", "--extra-arg=-fdelayed-template-parsing")
# These flags decide only how symbols are bound, which no check looks at.
LINKAGE_FLAGS = re.compile(r" -I\S*/exporting\b| -fno-semantic-interposition")

# Outside the checkout, so that every clone on the machine shares it.
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tulle-clang-tidy"


def with_headers(source: Path) -> list[Path]:
    """`source` and every project header that it reaches."""
    files = [source]
    for file in files:
        for include in includes(file):
            if include.file and include.file not in files:
                files.append(include.file)
    return files


def fingerprint(source: Path, command: str, tool: bytes) -> str:
    flags = LINKAGE_FLAGS.sub("", command.replace(str(ROOT), ""))
    digest = hashlib.sha256(tool + flags.encode())
    for file in (Path(".clang-tidy"), *with_headers(source)):
        digest.update(hashlib.sha256((ROOT / file).read_bytes()).digest())
    return digest.hexdigest()


def passes(build: Path, tool: bytes, source: Path, command: str) -> bool:
    record = PASSES / fingerprint(source, command, tool)
    if record.exists():
        return True
    arguments = [TIDY, *OPTIONS, "-p", build, source]
    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    record.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("paths", nargs="*", type=Path, help="check only the sources under these")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.paths] or [ROOT]

    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if any(map(source.is_relative_to, wanted)):
            commands[source.relative_to(ROOT)] = entry["command"]

    PASSES.mkdir(parents=True, exist_ok=True)
    tool = subprocess.check_output([TIDY, "--version"]) + " ".join(OPTIONS).encode()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(partial(passes, build, tool), commands, commands.values()))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
