"""Element-wise algebra and conversions in float64: SciPy's time over Tulle's."""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import tulle
from arguments import chosen_suites, suite_parser
from tulle._bench.markdown import ratio, table
from tulle._bench.timing import best_of_rounds
from tulle._cli import exit_status

SUITES = {"science": ["science-1"]}
OPERATIONS = ["A + Aᵀ", "A ∘ Aᵀ", "Row maxima", "To COO"]


def speedups(file: Path, rounds: int) -> list[float]:
    """Both sides hold the transpose as CSR beforehand."""
    A = tulle.read(file, "float64")
    a = A.to_scipy()
    b = a.T.tocsr()
    B = tulle.sparse(b)
    if ((A + B).to_scipy() != a + b).nnz or ((A * B).to_scipy() != a.multiply(b)).nnz:
        raise tulle.Error(f"{file}: the results differ from SciPy's")
    pairs: list[tuple[Callable[[], object], Callable[[], object]]] = [
        (lambda: a + b, lambda: A + B),
        (lambda: a.multiply(b), lambda: A * B),
        (lambda: a.max(1), lambda: A.max(1)),
        (lambda: a.tocoo(copy=False), A.to_coo),
    ]
    return [theirs / ours for theirs, ours in (best_of_rounds(pair, rounds) for pair in pairs)]


def main() -> int:
    parser = suite_parser(__doc__, SUITES)
    arguments = parser.parse_args()

    def run() -> None:
        ((files, _),) = chosen_suites(arguments, SUITES)
        found = {file.name.split(".")[0]: speedups(file, arguments.rounds) for file in files}
        columns = zip(*found.values(), strict=True)
        found["Geometric mean"] = [*map(statistics.geometric_mean, columns)]
        rows = [[name, *map(ratio, figures)] for name, figures in found.items()]
        print(f"### {tulle.get_num_threads()} threads\n\n{table(['Matrix', *OPERATIONS], rows)}")

    return exit_status(parser.prog, run)


if __name__ == "__main__":
    sys.exit(main())
