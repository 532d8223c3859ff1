"""`tulle.scipy`'s arrays against SciPy's own, in unchanged scikit-learn and in bare products."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

import tulle
from benchmarks.checks import close_to
from benchmarks.options import Options, name_of
from benchmarks.race import Race

# Documents, words, and the words that are drawn for each document.
CORPORA = {"20,000 documents": (20_000, 30_000, 150), "100,000 documents": (100_000, 20_000, 60)}


def corpus(documents: int, words: int, length: int) -> Any:
    """Rows of length 1, whose columns follow Zipf's law."""
    rng = np.random.default_rng(0)
    columns = rng.permutation(words)[(words ** rng.random(documents * length)).astype(int) - 1]
    rows = np.arange(documents, dtype="int32").repeat(length)
    X = scipy.sparse.csr_array(
        (np.ones(len(rows)), (rows, columns.astype("int32"))), (documents, words)
    )
    X = X * np.log((1 + documents) / (1 + (X != 0).sum(0)))
    return scipy.sparse.csr_array(X / np.sqrt((X * X).sum(1))[:, None])


def estimators(X: Any) -> dict[str, Callable[[Any], Any]]:
    y = X @ np.random.default_rng(1).standard_normal(X.shape[1])
    rank = min(50, X.shape[1] // 2)
    return {
        "TruncatedSVD": lambda x: TruncatedSVD(rank, random_state=0).fit(x).singular_values_,
        "NMF": lambda x: NMF(20, init="random", max_iter=10, random_state=0).fit(x).components_,
        "Ridge": lambda x: Ridge(0.01, tol=1e-8, max_iter=60).fit(x, y).score(x, y),
        "LogisticRegression": lambda x: LogisticRegression(C=100).fit(x, y > 0).score(x, y > 0),
    }


def subclass(options: Options) -> Iterator[Race]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, size in options.some([*CORPORA.items()]):
        X = corpus(*options.sized(size, (60, 40, 5)))
        ours = tulle.scipy.csr_array(X)
        for estimator, fit in estimators(X).items():
            peers = {"SciPy": partial(fit, X)}
            check = close_to(np.asarray(fit(X)), rtol=1e-2)
            yield Race("scikit-learn", f"{estimator}, {name}", partial(fit, ours), peers, check)
    rng = np.random.default_rng(0)
    for kind in ("graphs", "science"):
        for file in options.files(kind):
            matrix = tulle.read(file, "float64")
            for form in ("csr", "csc"):
                plain, ours = matrix.to_scipy(form), getattr(matrix, f"to{form}")()
                for table, tail in {"a vector": (), "16 columns": (16,)}.items():
                    x = rng.random((plain.shape[1], *tail))
                    call, peers = partial(ours.dot, x), {"SciPy": partial(plain.dot, x)}
                    check = close_to(plain @ x, rtol=1e-9)
                    yield Race(f"{form}_array times {table}", name_of(file), call, peers, check)
