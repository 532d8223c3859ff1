"""Runs scripts written for TVM 0.6.

Call `install()` before the script's imports, or run `python -m tulle.compat script.py`. The private
modules hold what Tulle has only for such scripts, and `_names` gives them their public paths.
"""

from __future__ import annotations

import sys

from tulle import error

__all__ = ["install"]


def install() -> None:
    """Makes `import tvm` and `import topi`, and their submodules, give Tulle in this process."""
    aliases = {
        alias: module for name, module in list(sys.modules.items()) if (alias := _alias(name))
    }
    for alias in ("tvm", "topi"):
        if sys.modules.get(alias, aliases[alias]) is not aliases[alias]:
            raise error.ValueError(
                f"compat.install: another package named {alias} is already imported; "
                "call install() before it"
            )
    sys.modules.update(aliases)


def _alias(name: str) -> str | None:
    """TVM's name for a module. `import tulle` loads every module that TVM has a name for."""
    parts = name.split(".")
    if parts[0] != "tulle" or any(part.startswith("_") for part in parts):
        return None
    return ".".join(parts[1:] if parts[1:2] == ["topi"] else ["tvm", *parts[1:]])
