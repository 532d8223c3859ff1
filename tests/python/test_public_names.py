"""What `import tulle` offers, and that the manual names all of it."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tulle

DOCS = Path(__file__).parents[2] / "docs"
ABSENT = [name for name in ("onnx", "torch") if importlib.util.find_spec(name) is None]


def public_modules(package):
    yield package
    names = {found.name for found in pkgutil.iter_modules(getattr(package, "__path__", []))}
    for name in names:
        if name[0] != "_" and name not in ABSENT:
            yield from public_modules(importlib.import_module(f"{package.__name__}.{name}"))
    for name in set(package.__all__) - names:
        if inspect.ismodule(member := getattr(package, name)):
            yield from public_modules(member)


def test_the_manual_has_every_public_name():
    words = {
        word for page in DOCS.glob("*.md") for word in re.findall(r"\w+", page.read_text("utf-8"))
    }
    missing = [
        f"{module.__name__}.{name}"
        for module in public_modules(tulle)
        for name in module.__all__
        # The manual gives one rule for the names of schedules.
        if name.removeprefix("schedule_") not in words and name not in words
    ]
    assert not missing


@pytest.mark.skipif("torch" in ABSENT, reason="PyTorch is not installed")
def test_optional_libraries_are_imported_at_their_first_use():
    code = (
        "import sys, tulle; tulle.mpi.scatter; print({'torch', 'mpi4py'} & sys.modules.keys(), "
        "hasattr(tulle, 'nothing'), tulle.torch.sparsify.__name__)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120)
    assert output.split() == ["set()", "False", "sparsify"]


def test_the_archive_libraries_wait_for_a_file():
    code = "import sys, tulle; print('tulle._files.writing' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], timeout=120).strip() == b"False"


def test_without_pytorch_its_package_says_how_to_get_it():
    code = "import sys; sys.modules['torch'] = None; import tulle; tulle.torch"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert "tulle.torch needs PyTorch" in done.stderr.splitlines()[-1]
