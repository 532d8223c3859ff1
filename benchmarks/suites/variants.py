"""Tulle's products against other products of its own."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import tulle
from benchmarks import ROOT
from benchmarks.checks import close_to, require
from benchmarks.options import Options
from benchmarks.race import Check, Race
from tulle import ops
from tulle._cli.bench import kernels
from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import aligned_copy, load, pruned_layer
from tulle._cli.bench.problem import Contender, Problem
from tulle._cli.bench.report import WAY_TITLES

Product = tuple[Problem, Contender]


def _check(problem: Problem, contender: Contender) -> Check:
    """The result lies in the problem's output, which `fault_of` spoils before a call of its own."""
    return lambda _: require(not problem.fault_of(contender), "its error is too large")


def _race(table: str, name: str, ours: Product, peer: str, other: Product, **more: bool) -> Race:
    peers, checks = {peer: other[1].call}, {peer: _check(*other)}
    return Race(table, name, ours[1].call, peers, _check(*ours), checks, **more)


def blocks(options: Options) -> Iterator[Race]:
    shapes = options.sized([(2048, 512), (512, 2048)], [(32, 16)])
    for block, batch, shape in itertools.product(
        [(16, 1), (4, 4)], options.some([1, 32, 256]), shapes
    ):
        matrix = pruned_layer(shape, block=block)
        bsr = csr_array(matrix.arrays, shape).tobsr(block).sorted_indices()
        weights = aligned_copy(bsr.data), aligned_copy(bsr.indices), aligned_copy(bsr.indptr)
        problem = Problem(matrix, Case.parse(f"linear-{batch}"))
        ours, plain = kernels.contender(problem, weights=weights), kernels.contender(problem)
        table = f"Blocks of {block[0]} × {block[1]}, batch {batch}"
        yield _race(table, f"{shape[0]} × {shape[1]}", (problem, ours), "CSR", (problem, plain))


def widths(options: Options) -> Iterator[Race]:
    matrix = pruned_layer(options.sized((2048, 512), (32, 16)))
    lanes = tulle.target.create(kernels.TARGET).vector_lanes()
    for way, family, width in itertools.product(
        [kernels.PREPARED, kernels.RAW],
        options.some(["linear", "spmm"]),
        options.some([3, 7, 47, 100, 200]),
    ):
        # A width that is a multiple already, such as 200 with 8 lanes, meets the one after it.
        multiple = (width // lanes + 1) * lanes
        problems = [Problem(matrix, Case.parse(f"{family}-{n}")) for n in (width, multiple)]
        odd, even = ((problem, *kernels.contenders(problem, [way])) for problem in problems)
        name = f"{family}-{width} and {multiple}"
        yield _race(WAY_TITLES[way], name, odd, "the multiple", even, as_cost=True)


def integers(options: Options) -> Iterator[Race]:
    """The values are those of the layer, scaled to fill int8. Those of X fill uint8."""
    rng = np.random.default_rng(0)
    for matrix, batch in itertools.product(
        map(load, options.files("pruned")), options.some([256, 32, 1])
    ):
        values, *pattern = matrix.arrays
        steps = np.round(values * (127 / abs(values).max())).astype(np.int8)
        x = rng.integers(0, 256, (batch, matrix.shape[1]), np.uint8)
        expected = x @ csr_array((steps.astype(np.int64), *pattern), matrix.shape).T
        narrow, wide = (
            partial(ops.matmul, operand, tulle.sparse((weights, *pattern), matrix.shape).T)
            for operand, weights in [(x, steps), (x.astype(np.float32), steps.astype(np.float32))]
        )
        checks = {"float32": close_to(expected, of_largest=1e-5)}
        yield Race(
            f"Batch {batch}", matrix.name, narrow, {"float32": wide}, close_to(expected), checks
        )


def tutorial(options: Options) -> Iterator[Race]:
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    defined: dict[str, Any] = {"print": lambda *_: None}
    for code in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        exec(code, defined)
    for matrix, batch in itertools.product(
        map(load, options.files("pruned")), options.some([256, 32])
    ):
        problem = Problem(matrix, Case.parse(f"linear-{batch}"))
        arrays = map(tulle.nd.from_dlpack, [problem.operand, *matrix.arrays, problem.output])
        call = partial(defined["build_linear"](batch, *matrix.shape, matrix.nnz), *arrays)
        ours, by_topi = (problem, Contender("", "", call)), (problem, kernels.contender(problem))
        yield _race(f"Batch {batch}", matrix.name, ours, "topi", by_topi, as_cost=True)
