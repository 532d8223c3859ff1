"""Checks of a contender's result, whichever library it comes from."""

from typing import Any

import numpy as np

from benchmarks.race import Check
from tulle._cli.bench.matrices import Array
from tulle._jit.trees import leaves


def require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def as_array(value: Any) -> Array:
    """An array, tensor or sparse matrix, dense and in float64."""
    if hasattr(value, "toarray"):
        value = value.toarray()
    elif hasattr(value, "is_sparse_csr"):
        value = value.detach().double().to_dense().numpy()
    return np.asarray(value, np.float64)


def close_to(expected: Any, rtol: float = 0, atol: float = 0, of_largest: float = 0) -> Check:
    """For an array or nested tuples of them. `of_largest` is a share of the largest element."""
    wanted = [as_array(leaf) for leaf in leaves(expected)]
    margins = [atol + of_largest * abs(x).max(initial=0, where=np.isfinite(x)) for x in wanted]

    def check(result: Any) -> None:
        found = leaves(result)
        require(len(found) == len(wanted), f"{len(found)} results, not {len(wanted)}")
        for actual, desired, margin in zip(map(as_array, found), wanted, margins, strict=True):
            require(actual.shape == desired.shape, f"shape {actual.shape}, not {desired.shape}")
            np.testing.assert_allclose(actual, desired, rtol, margin)

    return check


def in_output(output: Array, check: Check) -> Check:
    """For contenders that write into one array. It is spoilt, so that each must fill it."""

    def check_output(_: object) -> None:
        check(output)
        output.fill(np.nan)

    output.fill(np.nan)
    return check_output
