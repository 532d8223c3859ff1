"""Checks that one build folder compiles as another does, so that ccache serves it."""

import argparse
import json
import sys
from pathlib import Path


def commands(build: Path) -> dict[str, str]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return {entry["file"]: entry["command"].replace(str(build), "BUILD") for entry in entries}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    model = commands(arguments.model.resolve())
    for file, command in commands(arguments.build.resolve()).items():
        if command != model.get(file):
            print(f"ccache cannot reuse the object of {file}:\n  {command}\n  {model.get(file)}")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
