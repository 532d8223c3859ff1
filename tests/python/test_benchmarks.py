"""The harness of benchmarks/. Suites run in processes of their own, as they do for a user."""

import importlib.util
import json
import re
import subprocess
import sys

import numpy as np
import pytest

import availability
from benchmarks import ROOT, report
from benchmarks.checks import close_to
from benchmarks.race import Figure, Race, Result, run
from benchmarks.suites import SUITES
from benchmarks.suites.mpi import MPIEXEC
from tulle import ops
from tulle._cli.bench.timing import Pace, WrongResultError

ONCE = Pace(1, 0)
RIGHT = np.float32([1, 2])
WITHOUT_PYTORCH = """products preparation blocks widths integers tutorial overheads deployment
accuracy reuse algorithms spgemm algebra extended mpi reading gpu_race gpu_sweep"""
TESTED_APART = {"sweep", "streams", "products", "gpu_race", "gpu_sweep"}
# Parts of the report that show that the suite's strongest peer took part.
EXPECTED = {
    "calls": ["Time over SciPy", "SparseLinear with backward"],
    "convolution": ["Over dense NHWC", "Over embedding_bag"],
    "fusion": ["Over torch.compile"],
    "gathers": ["Over embedding_bag", "bfloat16", "TF-IDF"],
    "gcn": ["Over embedding_bag", "with trained values"],
    "geometric": ["Over edge_index", "Over CSR"],
    "gpu_operators": ["Over dense cuBLAS", "attention", "sddmm", "Jacobi CG"],
    "graphs": ["Over embedding_bag", "attention"],
    "mlp": ["Over embedding_bag", "Time over x @ W.T"],
    "models": ["Over ONNX Runtime", "Over dense PyTorch", "| int8"],
    "pooling": ["Over NHWC"],
    "tensors": ["Over SciPy", "Over PyTorch", "Min-plus product"],
    "solvers": ["Over a loop on PyTorch CSR", "| cg", "| bicgstab"],
}


def right():
    return RIGHT


def wrong():
    return RIGHT + 1


def benchmarks(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def tiny_run(folder, suite, *options):
    """The report, and the suite's part of the JSON file."""
    if suite not in WITHOUT_PYTORCH.split():
        pytest.importorskip("torch")
    done = benchmarks(suite, "--tiny", f"--json={folder / 'figures.json'}", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout, json.loads((folder / "figures.json").read_text())[suite]


def table_rows(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]


def test_a_wrong_result_of_tulle_fails_the_race():
    race = Race("sums", "first", {"good": right, "bad": wrong}, {"peer": right}, close_to(RIGHT))
    with pytest.raises(WrongResultError, match="sums, first: the result of bad is wrong"):
        run(race, ONCE)


def test_a_wrong_peer_is_left_out_and_named():
    result = run(Race("sums", "first", right, {"A": right, "B": wrong}, close_to(RIGHT)), ONCE)
    assert list(result.peers) == ["A"]
    assert "Left out for a wrong result in sums, first: B." in report.as_markdown([result])


def test_a_race_without_a_right_peer_fails():
    with pytest.raises(WrongResultError, match="no peer is right"):
        run(Race("sums", "first", right, {"B": wrong}, close_to(RIGHT)), ONCE)


def test_every_call_follows_its_preparation():
    steps = []
    call, before = (lambda step=step: steps.append(step) for step in ("call", "before"))
    run(Race("sums", "first", call, {}, lambda _: None, before=before), ONCE)
    assert steps == ["before", "call"] * 3


@pytest.mark.parametrize("result", [RIGHT * np.nan, RIGHT[None], (RIGHT, RIGHT), RIGHT + 0.1])
def test_a_check_sees_values_shapes_and_counts(result):
    check = close_to(RIGHT, of_largest=0.01)
    check(RIGHT + 0.01)
    with pytest.raises(AssertionError):
        check(result)


@pytest.mark.parametrize(
    ("as_cost", "mean", "worst"),
    [
        (False, ["2.00x", "4.00x", "4.00x", "0.25x"], ["1.00x", "1.00x", "4.00x", "0.25x"]),
        (True, ["0.50x", "0.25x", "0.25x", "4.00x"], ["1.00x", "1.00x", "0.25x", "4.00x"]),
    ],
)
def test_the_best_peer_is_chosen_for_each_input(as_cost, mean, worst):
    results = [
        Result("sums", name, {"Tulle": 1.0}, peers, {"easier": 0.25}, [], as_cost)
        for name, peers in [("first", {"A": 1.0}), ("second", {"A": 16.0, "B": 4.0})]
    ]
    rows = table_rows("\n".join(report.as_markdown([*results, Figure("Sent", "All", 2048, "B")])))
    assert ["Geometric mean", "-", *mean] in rows
    assert ["Worst", "-", *worst] in rows
    assert ["All", "2,048 B"] in rows


@pytest.mark.llvm
@pytest.mark.parametrize("suite", sorted(SUITES.keys() - TESTED_APART))
def test_each_suite_runs_at_a_tiny_size(suite, tmp_path):
    if suite == "mpi" and not (MPIEXEC and importlib.util.find_spec("mpi4py")):
        pytest.skip("needs mpi4py and mpiexec")
    for package in ("onnxruntime", "onnxscript", "transformers") * (suite == "models"):
        pytest.importorskip(package)
    if suite in ("geometric", "batches") and not importlib.util.find_spec("torch_geometric"):
        pytest.skip("needs torch_geometric")
    if suite == "gpu_operators" and (reason := availability.gpu()):
        pytest.skip(reason)
    text, figures = tiny_run(tmp_path, suite)
    assert figures["races"] or figures["figures"]
    assert not [race["left_out"] for race in figures["races"] if race["left_out"]]
    assert [part for part in EXPECTED.get(suite, []) if part not in text] == []


@pytest.mark.llvm
def test_the_product_table_and_the_chart_show_the_figures_of_one_race(tmp_path):
    pytest.importorskip("matplotlib")
    chart = tmp_path / "chart.svg"
    text, figures = tiny_run(tmp_path, "products", "--case=linear-32", f"--plot={chart}")
    ways = figures["cases"]["linear-32"]["ways"]
    speedups = [ways[way]["speedup"] for way in ("Tulle", "Tulle allocating", "Tulle raw")]
    cells = ["`linear-32`", *(f"{speedup:.2f}x ({speedup:.2f}x)" for speedup in speedups)]
    assert cells in [row[:4] for row in table_rows(text)]
    for label in (f"{speedups[0]:.2f}×", f"{speedups[1]:.2f}×", "NumPy dense"):
        assert label in chart.read_text("utf-8")


@pytest.mark.gpu
@pytest.mark.cusparse
@pytest.mark.parametrize(("suite", "way"), [("gpu_race", "ops.matmul"), ("gpu_sweep", "ways=2")])
def test_a_gpu_suite_times_tulle_beside_cusparse(tmp_path, suite, way):
    (sets := tmp_path / "sets.json").write_text('{"graph-1": [{"ways": 2}]}')
    text, figures = tiny_run(tmp_path, suite, "--case=graph-1", f"--sets={sets}")
    [result] = figures["results"]
    assert {way, "cuSPARSE CSR_ALG1"} <= result["times"].keys()
    assert "### graph-1" in text


def test_a_suite_without_its_data_says_so(tmp_path):
    done = benchmarks("algebra", f"--data={tmp_path}")
    assert done.returncode == 1
    assert done.stderr == f"benchmarks: {tmp_path / 'science'}: no such file or folder\n"


def test_the_docs_name_only_suites_that_exist():
    page = (ROOT / "docs/benchmarks.md").read_text("utf-8")
    named = set(re.findall(r"suites? `(\w+)`", page))
    assert "products" in named
    assert named <= SUITES.keys()


@pytest.fixture
def sweep():
    return pytest.importorskip("torch") and pytest.importorskip("benchmarks.sweep.suite")


def test_the_sweep_has_every_operator(sweep):
    swept = {getattr(ops, job.operator, None) for job in sweep.jobs()}
    assert [name for name in ops.__all__ if getattr(ops, name) not in swept] == []


@pytest.mark.llvm
def test_the_sweep_races_each_interface_and_lists_the_worst_first(tmp_path):
    others = ["sparse", "one_product", "with_values", "diagonal", "SparseLinear"]
    options = ["--operator", "relu", *others, "--type", "bfloat16"]
    _, figures = tiny_run(tmp_path, "sweep", *options)
    assert figures["faults"] == []
    cells = figures["cells"]
    assert {cell["job"].split()[0] for cell in cells} == {"relu", *others}
    interfaces = {cell["interface"] for cell in cells if cell["job"] == "relu (d)"}
    assert interfaces == {"numpy", "torch", "jit", "exported"}

    speedups = [min(cell["peers"].values()) / cell["seconds"] for cell in cells if cell["peers"]]
    assert speedups == sorted(speedups)
    single = {(c["job"], c["interface"]): c for c in cells if c["type"] == "float32"}
    assert all(cell["peers"] for cell in single.values())
    costs = [
        (c["over_float32"], c["seconds"] / single[c["job"], c["interface"]]["seconds"])
        for c in cells
        if c["type"] == "bfloat16"
    ]
    assert len(costs) == len(single)
    assert all(listed == actual for listed, actual in costs)


@pytest.mark.llvm
def test_a_wrong_operator_gives_a_fault_and_no_cell(sweep):
    [job] = [job for job in sweep.jobs() if job.name == "abs (d)"]
    broken = job._replace(trial=lambda point: job.trial(point)._replace(call=ops.negative))
    [fault] = sweep.measure(broken, "small", None, "float32", ["numpy"], ONCE)
    assert fault.is_wrong
    assert "abs (d)" in fault.message


@pytest.mark.llvm
def test_a_product_that_wraps_is_no_fault(sweep):
    [job] = [job for job in sweep.jobs() if job.name == "dot (dd)"]
    [cell] = sweep.measure(job, "medium", None, "int8", ["numpy"], ONCE)
    assert "NumPy" in cell.peers


@pytest.mark.llvm
def test_a_stream_counts_compilations(tmp_path):
    _, figures = tiny_run(tmp_path, "streams", "--operator=relu")
    assert "All 2 jobs" in [figure["name"] for figure in figures["figures"]]
