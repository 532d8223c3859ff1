"""Runs the Python examples of the README and the docs.

The blocks of one page share a namespace. A `text` block directly after an example is what the
example prints.
"""

import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
PAGES = [
    page
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


def case(page):
    """Examples that build do so for the CPU; lowering needs no back end."""
    builds = any("build(" in example[1] for example in EXAMPLE.finditer(page.read_text("utf-8")))
    name = str(page.relative_to(ROOT))
    return pytest.param(page, id=name, marks=[pytest.mark.llvm] if builds else [])


@pytest.mark.parametrize("page", [case(page) for page in PAGES])
def test_examples_run_and_print_what_is_shown(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        code, shown = example.groups()
        for package in re.findall(r"^(?:import|from) (?:tulle\.)?(onnx|torch\w*)", code, re.M):
            if importlib.util.find_spec(package) is None:
                pytest.skip(f"needs {package}")
        line = text.count("\n", 0, example.start(1))
        exec(compile("\n" * line + code, page, "exec"), namespace)  # Tracebacks show page lines.
        printed = capsys.readouterr().out
        if shown is not None:
            assert printed == shown, f"{page.name}, line {line}"
