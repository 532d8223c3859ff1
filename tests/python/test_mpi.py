"""tulle.mpi and `tulle solve --mpi`, on ranks that mpiexec starts on this machine."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse.linalg

import emulated_kernels

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
SECONDS = 240

pytestmark = pytest.mark.skipif(
    not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs mpi4py and mpiexec"
)

EVERYWHERE = [
    "cores_are_shared",
    "products",
    "balance_and_halo",
    "nothing_of_global_length",
    "own_messages_are_safe",
    "solvers",
    "bad_matrices",
    "bad_operands",
    "exceptions",
]
# Ranks that outnumber the cores wait for the scheduler at every message.
ON_TWO = [
    "odd_operands",
    "solver_options",
    "hard_systems",
    "true_residual",
    "long_messages",
    "manual",
]


def launch(ranks, *arguments, seconds=SECONDS):
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    environment.update(MPIEXEC_TIMEOUT=str(seconds), OPENBLAS_NUM_THREADS="1")
    # Open MPI would refuse root, and more ranks than cores.
    environment.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    environment.update(OMPI_MCA_rmaps_base_oversubscribe="1")
    environment.update(PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe")
    command = [MPIEXEC, "-n", str(ranks), *map(str, arguments)]
    return subprocess.run(
        command, env=environment, input="", capture_output=True, text=True, timeout=seconds + 10
    )


def check_cases(ranks, target, cases, seconds=SECONDS):
    script = Path(__file__).with_name("mpi_cases.py")
    done = launch(ranks, sys.executable, script, target, *cases, seconds=seconds)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {case: [] for case in cases}, done.stderr


@pytest.mark.llvm
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_ranks_agree_with_one_process_and_fail_together(ranks):
    check_cases(ranks, "llvm", EVERYWHERE + (ON_TWO if ranks == 2 else []))


@pytest.mark.gpu
def test_ranks_on_a_gpu():
    # On hardware, a hang must not take all the time of scripts/gpu-check.
    check_cases(2, "cuda", ["on_a_device"], SECONDS if emulated_kernels.is_emulated() else 60)


def solve_command(ranks, *arguments):
    """The exit status of each rank, and what they have printed."""
    script = '"$@"; echo "status $?" >&2'
    tulle = [sys.executable, "-m", "tulle", "solve", "--mpi"]
    done = launch(ranks, "sh", "-c", script, "sh", *tulle, *arguments)
    lines = done.stderr.splitlines()
    statuses = [int(line.split()[1]) for line in lines if line.startswith("status ")]
    return statuses, done.stdout, [line for line in lines if line.startswith("tulle solve")]


@pytest.mark.llvm
def test_solve_command_reports_once_and_ends_alike_everywhere(tmp_path):
    a = scipy.sparse.diags([-1.0, 4.0, -1.0], [-1, 0, 1], shape=(40, 40), format="csr")
    file, out = tmp_path / "a.mtx", tmp_path / "x.npy"
    scipy.io.mmwrite(file, a)

    statuses, text, errors = solve_command(4, file, "--json", "--rtol=1e-10", "-o", out)
    report = json.loads(text)
    assert (statuses, errors) == ([0] * 4, [])
    assert (report["method"], report["ranks"], report["nnz"]) == ("cg", 4, a.nnz)
    np.testing.assert_allclose(np.load(out), scipy.sparse.linalg.spsolve(a, np.ones(40)))

    statuses, text, [message] = solve_command(2, file, "--maxiter=1")
    assert (statuses, text.count("Iterations")) == ([1, 1], 1)
    assert "no convergence: maxiter" in message

    statuses, text, [message] = solve_command(2, tmp_path / "absent.mtx")
    assert (statuses, text) == ([1, 1], "")
    assert "rank 0" in message
    assert "absent.mtx" in message


ENDING = """
import sys
import numpy as np
from mpi4py import MPI
import tulle

comm = MPI.COMM_WORLD
def step(name):
    if comm.rank == 1 and name == sys.argv[1]:
        exec(sys.argv[2])
step("early")
matrix = tulle.mpi.scatter(np.eye(4))
step("late")
comm.Barrier()
"""


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("when", "failure", "report"),
    [
        ("late", "1 / 0", "ZeroDivisionError"),
        ("early", "sys.exit('no input')", "no input"),
        ("late", "raise SystemExit(3)", "rank 1 has failed"),
    ],
)
def test_a_rank_that_fails_between_calls_ends_the_job(when, failure, report):
    done = launch(2, sys.executable, "-c", ENDING, when, failure)
    assert done.returncode != 0
    assert report in done.stderr
    assert "rank 1 has failed" in done.stderr


@pytest.mark.llvm
def test_a_rank_that_ends_well_waits_for_the_others():
    caught = "try: sys.exit(3)\nexcept SystemExit as exit: print(exit.code)"
    script = ENDING + "import time; time.sleep(0 if comm.rank else 4); sys.exit()"
    done = launch(2, sys.executable, "-c", script, "late", caught)
    assert (done.returncode, done.stdout) == (0, "3\n"), done.stderr
