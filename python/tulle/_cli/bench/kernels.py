"""Tulle's side of a race: what a user's script does, with all checks on."""

import contextlib
import os
import tempfile
import time
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import tulle
from tulle import ops, topi
from tulle._cli.bench.cases import Operator
from tulle._cli.bench.matrices import Array
from tulle._cli.bench.problem import Contender, Problem, Role
from tulle._cli.text import plan_summary

TARGET = "llvm"

# The names of Tulle's contenders.
PREPARED, ALLOCATING, TUNED, RAW = "Tulle", "Tulle allocating", "Tulle tuned", "Tulle raw"
UNTUNED_WAYS = (PREPARED, ALLOCATING, RAW)


def compile_product(
    operator: Operator,
    arrays: list[Array],
    target: str = TARGET,
    choices: dict[str, int] | None = None,
) -> tulle.module.Module:
    """Compiles a function of (operand, data, indices, indptr, output), given the first four.

    `choices` replace parameters of the default GPU schedule.
    """
    operand, *weights = (tulle.placeholder(array.shape, str(array.dtype)) for array in arrays)
    data, indices, indptr = weights
    with tulle.target.create(target):
        if operator is Operator.LINEAR:
            output = topi.nn.sparse_dense(operand, data, indices, indptr)
        else:
            output = topi.sparse.spmm(data, indices, indptr, operand)
        schedule = topi.generic._with_choices([output], choices or {})
    return tulle.build(schedule, [operand, *weights, output], target)


def contender(
    problem: Problem, variant: str = "", weights: tuple[Array, Array, Array] | None = None
) -> Contender:
    """A kernel for raw arrays of static shapes.

    `weights` are data, indices and indptr in another format than the problem's CSR.
    """
    inputs = [problem.operand, *(weights or problem.matrix.arrays)]
    started = time.perf_counter()
    function = compile_product(problem.case.operator, inputs)
    seconds = time.perf_counter() - started
    # Views, not copies: Tulle works on the very memory that its peers do.
    arguments = map(tulle.nd.from_dlpack, [*inputs, problem.output])
    call = partial(function, *arguments)
    return Contender("Tulle", variant, call, Role.TULLE, preparation_seconds=seconds)


def _factors(problem: Problem) -> tuple[tulle.SparseMatrix, tuple[Any, Any]]:
    """A new SparseMatrix, and the left and right factor of the product with it."""
    matrix = tulle.sparse(problem.matrix.arrays, problem.matrix.shape, target=TARGET)
    if problem.case.operator is Operator.LINEAR:
        return matrix, (problem.operand, matrix.T)
    return matrix, (matrix, problem.operand)


def prepared(problem: Problem, tune_seconds: float | None = None) -> Contender:
    """`ops.matmul` on a SparseMatrix. Its preparation lasts until the first product is done."""
    is_linear = problem.case.operator is Operator.LINEAR
    started = time.perf_counter()
    matrix, factors = _factors(problem)
    call = partial(ops.matmul, *factors, out=problem.output)
    if tune_seconds:
        with tulle.tuning(seconds=tune_seconds, progress=False):
            call()
    call()
    seconds = time.perf_counter() - started
    plan = plan_summary(matrix._plan("float32", is_linear, problem.case.width))
    variant = "tuned" if tune_seconds else ""
    return Contender("Tulle", variant, call, Role.TULLE, preparation_seconds=seconds, plan=plan)


def allocating(problem: Problem) -> Contender:
    """`A @ B` on a SparseMatrix, which allocates its result as several of the peers must."""
    started = time.perf_counter()
    _, (left, right) = _factors(problem)

    def call() -> object:
        return left @ right

    call()
    seconds = time.perf_counter() - started
    return Contender(
        "Tulle", "allocating", call, Role.TULLE, returns_result=True, preparation_seconds=seconds
    )


@contextlib.contextmanager
def fresh_cache() -> Iterator[None]:
    """Inside, this process and its children start without cached kernels or tuning records."""
    before = os.environ.get("TULLE_CACHE_DIR")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TULLE_CACHE_DIR"] = folder
        try:
            yield
        finally:
            if before is None:
                del os.environ["TULLE_CACHE_DIR"]
            else:
                os.environ["TULLE_CACHE_DIR"] = before


def contenders(
    problem: Problem, ways: Collection[str], tune_seconds: float | None = None
) -> list[Contender]:
    """Those of the named ways, and before them the tuned one if there is time to tune."""
    found = [prepared(problem, tune_seconds)] if tune_seconds else []
    # These would take up the tuned plan if they saw the record, or if a search came after them.
    with fresh_cache() if tune_seconds else contextlib.nullcontext():
        if PREPARED in ways:
            found.append(prepared(problem))
        if ALLOCATING in ways:
            found.append(allocating(problem))
    if RAW in ways:
        found.append(contender(problem, "raw"))
    return found
