"""What a dense width costs beside the next multiple of the vector width."""

import sys

import tulle
from arguments import run_on_matrices
from tulle._bench import kernels, report
from tulle._bench.cases import Case
from tulle._bench.markdown import duration, ratio, table, verdict
from tulle._bench.matrices import Matrix
from tulle._bench.problem import Contender, Problem
from tulle._bench.race import run_race
from tulle._bench.timing import best_times

WIDTHS = (3, 7, 47, 100, 200)
ALLOWED_RATIO = 1.15


def checked_contender(matrix: Matrix, case: Case, way: str) -> Contender:
    problem = Problem(matrix, case)
    [contender] = kernels.contenders(problem, [way])
    run_race(problem, [contender], rounds=1)
    return contender


def compare(matrix: Matrix, way: str, family: str, width: int, lanes: int) -> list[str]:
    # A width that is a multiple already, such as 200 with 8 lanes, meets the one after it.
    multiple = (width // lanes + 1) * lanes
    cases = [Case.parse(f"{family}-{n}") for n in (width, multiple)]
    odd, even = best_times([checked_contender(matrix, case, way) for case in cases])
    return [
        matrix.name,
        report.WAY_TITLES[way],
        cases[0].name,
        duration(odd),
        str(multiple),
        duration(even),
        ratio(odd / even),
        verdict(odd <= ALLOWED_RATIO * even),
    ]


def run(matrices: list[Matrix]) -> None:
    lanes = tulle.target.create(kernels.TARGET).vector_lanes()
    print(f"{report.machine()}, {lanes} lanes. Target: a cost of {ALLOWED_RATIO}x at most.\n")
    rows = [
        compare(matrix, way, family, width, lanes)
        for matrix in matrices
        for way in (kernels.PREPARED, kernels.RAW)
        for family in ("linear", "spmm")
        for width in WIDTHS
    ]
    header = ["Matrix", "Tulle", "Case", "Time", "Next multiple", "Its time", "Cost", "Verdict"]
    print(table(header, rows))


if __name__ == "__main__":
    with kernels.fresh_cache():
        sys.exit(run_on_matrices(__doc__, run))
