"""`tulle bench` and the demo, run as a user does.

Each gets its own process, since the peers bring OpenMP runtimes that cannot be unloaded.
"""

import importlib.metadata
import json
import platform
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from tulle._cli.bench import kernels
from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import pruned_layer
from tulle._cli.bench.problem import Problem
from tulle._cli.main import main

pytestmark = pytest.mark.llvm

ROOT = Path(__file__).parents[2]
INSTALLED = {distribution.name for distribution in importlib.metadata.distributions()}
CASES = ["linear-9", "linear-1", "spmm-3", "graph-1"]


def output_of(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def bench(*arguments):
    return output_of("-m", "tulle", "bench", "--rounds=1", *arguments)


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """A pattern with an empty row, in a folder of its own."""
    kept = np.random.default_rng(0).random((37, 50)) < 0.2
    kept[5] = False
    path = tmp_path_factory.mktemp("data") / "pruned" / "layer.mtx"
    path.parent.mkdir()
    scipy.io.mmwrite(path, scipy.sparse.coo_array(kept.astype(float)), field="pattern")
    return path


@pytest.fixture(scope="module")
def report(layer):
    return json.loads(bench("--json", *(f"--case={name}" for name in CASES), layer))


def test_json_compares_tulle_with_the_fastest_peer(report):
    assert list(report["cases"]) == CASES
    for case in report["cases"].values():
        [race] = case["matrices"]
        seconds = race["seconds"]
        peers = {name: seconds[name] for name in seconds if not name.startswith("Tulle")}
        assert (race["matrix"], race["shape"], race["disqualified"]) == ("layer.mtx", [37, 50], [])
        assert race["best_peer"] == min(peers, key=peers.get)
        assert case["speedup"] == pytest.approx(min(peers.values()) / seconds["Tulle"])
        for way in ("Tulle allocating", "Tulle raw"):
            assert case["ways"][way]["speedup"] == pytest.approx(min(peers.values()) / seconds[way])
        assert case["speedup_over"]["dense"] == pytest.approx(seconds["dense"] / seconds["Tulle"])
        assert ("PyTorch embedding_bag" in peers) == ("torch" in INSTALLED)
        assert list(race["plans"]) == ["Tulle"]
        assert case["share_of_peak"] == pytest.approx(case["gflops"] / report["peak"]["gflops"])


@pytest.mark.parametrize(
    ("package", "library", "variants"),
    [
        ("scipy", "SciPy", [""]),
        ("numpy", "dense", [""]),
        ("torch", "PyTorch", ["CSR addmm", "CSR reduce", "embedding_bag", "dense"]),
        ("mkl", "MKL", ["plain", "optimized", "plain, transposes", "optimized, transposes"]),
    ],
)
def test_each_installed_library_runs_every_way_it_can(report, package, library, variants):
    if package not in INSTALLED or (package == "mkl" and platform.machine() != "x86_64"):
        pytest.skip(f"{package} is not installed")
    timed = report["cases"]["linear-9"]["matrices"][0]["seconds"]
    assert library in report["peers"]
    assert [name for name in timed if name.startswith(library)] == [
        f"{library} {variant}".strip() for variant in variants
    ]


def test_tables_cover_a_folder_and_only_the_peers_asked_for(layer):
    text = bench("--peer=scipy", layer.parent)
    assert text.count("| layer.mtx | 37 x 50 |") == 3
    assert "### linear-256: X[256,K] @ A.T" in text
    assert "| SciPy" in text
    assert "| dense" not in text
    assert "Raced: SciPy. " in text
    assert "Not asked for: MKL, PyTorch, dense." in text


def test_a_graph_too_large_to_be_dense_is_named_and_gives_no_speedup(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    graph, plot = tmp_path / "large.mtx", tmp_path / "plot.svg"
    scipy.io.mmwrite(graph, scipy.sparse.eye(20_000))
    options = ["--rounds=1", "--case=graph-1", "--peer=dense", f"--plot={plot}"]
    assert main(["bench", str(graph), *options]) == 0
    text = capsys.readouterr().out
    assert "Too large for a dense product: large.mtx." in text
    assert "Raced: no peer." in text
    assert "GFLOP/s" in svg_text(plot)


def svg_text(path):
    return set(ElementTree.parse(path).getroot().itertext())


@pytest.mark.parametrize("peer", ["scipy", "dense"])
def test_a_plot_shows_each_way_on_an_edge_list(tmp_path, capsys, peer):
    pytest.importorskip("matplotlib")
    edges, plot = tmp_path / "$a_b_c$.csv", tmp_path / "plot.svg"
    edges.write_text("0,1\n1,2\n2,0\n2,1\n")
    options = ["--rounds=1", "--case=graph-4", "--tune=0.05", f"--peer={peer}", f"--plot={plot}"]
    assert main(["bench", str(edges), *options]) == 0
    assert "| Tulle tuned | Tulle " in capsys.readouterr().out
    ways = {"tuned", "prepared", "allocating", "raw CSR"}
    assert {edges.name, *ways, "Speed-up over the best peer"} <= svg_text(plot)


def test_only_the_tuned_contender_sees_the_tuning_record(monkeypatch, tmp_path):
    monkeypatch.setenv("TULLE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernels, "plan_summary", lambda plan: plan.reason)
    problem = Problem(pruned_layer((64, 64)), Case.parse("spmm-1"))
    tuned, untuned = kernels.contenders(problem, [kernels.PREPARED], tune_seconds=1)
    later = kernels.prepared(problem)
    assert ["tuning" in one.plan.lower() for one in (tuned, untuned, later)] == [True, False, True]


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "soon"])
def test_the_time_to_tune_is_a_positive_number(capsys, seconds):
    with pytest.raises(SystemExit):
        main(["bench", "a.mtx", f"--tune={seconds}"])
    assert "seconds above 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file or folder"),
        ("coordinate real general\n2 2 1\n3 1 1\n", "line 3: the row is 3"),
        ("coordinate real general\n0 2 0\n", "gives nothing to time"),
        ("coordinate real general\n2 2 1\n1 1 1e300\n", "not finite"),
    ],
)
def test_a_bad_file_gives_one_line_and_a_failure(tmp_path, capsys, content, message):
    path = tmp_path / "bad.mtx"
    if content:
        path.write_text(f"%%MatrixMarket matrix {content}")
    assert main(["bench", "--peer=dense", "--rounds=1", str(path)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"tulle bench: {path}")
    assert message in line


def test_the_demo_checks_and_times_a_file(layer):
    text = output_of(ROOT / "scripts/demo.py", layer)
    assert "Check against SciPy: passed" in text
    assert "Speed-up: " in text
    assert ("| PyTorch embedding_bag " in text) == ("torch" in INSTALLED)


def test_without_pytorch_the_demo_races_dense_and_names_what_is_absent(layer):
    run_demo = "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    program = f"import runpy, sys; sys.modules['torch'] = None; {run_demo}"
    text = output_of("-c", program, ROOT / "scripts/demo.py", layer)
    assert "| dense " in text
    assert "| Tulle allocating " in text
    assert "| PyTorch" not in text
    assert "Not installed: PyTorch (pip install torch), whose embedding_bag" in text
