"""Seeded random expressions, against NumPy's einsum and a plain loop."""

import os

import numpy as np
import pytest

import tulle
from einsum_reference import (
    OWN,
    SEMIRINGS,
    Operand,
    assert_result,
    by_loops,
    is_sparse_by_default,
    random_expression,
    random_layout,
    random_operand,
)
from tulle import ops

# Each case compiles. The release check runs many more.
ROUNDS = int(os.environ.get("TULLE_EINSUM_ROUNDS", "1"))


def seeds(target, count):
    return range(ROUNDS * (count if target == "llvm" else count // 8))


def given(rng, operands, target):
    return [x.given(target, **random_layout(rng, x.values.ndim)) for x in operands]


def random_output(rng, subscripts, operands):
    """The argument, and whether the result is sparse."""
    output = [None, None, "dense", "sparse"][rng.integers(3 if subscripts.endswith(">") else 4)]
    return output, output == "sparse" if output else is_sparse_by_default(subscripts, operands)


def check(seed, target, semiring, most_operands=4, is_jitted=False, is_masked=False):
    rng = np.random.default_rng(seed)
    subscripts, operands = random_expression(rng, most_operands)
    output, is_sparse = random_output(rng, subscripts, operands)
    totals, reached = by_loops(subscripts, operands, semiring)
    if semiring == "plus_times":
        assert np.array_equal(
            totals, np.einsum(subscripts, *(x.values * x.present for x in operands))
        )
    options = {"semiring": OWN if semiring == "own" else semiring, "output": output}
    if is_masked and totals.ndim:
        chosen, complement = rng.random(totals.shape) < 0.5, bool(rng.integers(2))
        mask = Operand(np.zeros(chosen.shape), chosen) if rng.integers(2) else Operand(chosen)
        options |= {"mask": given(rng, [mask], target)[0], "complement": complement}
        options["output"] = "sparse" if is_sparse else "dense"
        reached &= chosen != complement
        totals[~reached] = SEMIRINGS[semiring][1]
    arguments = given(rng, operands, target)

    def of_values(*values):
        pairs = zip(arguments, values, strict=True)
        own = [v if isinstance(x, np.ndarray) else x.with_values(v) for x, v in pairs]
        return ops.einsum(subscripts, *own, **options)

    try:
        if is_jitted:
            values = [x if isinstance(x, np.ndarray) else x.data for x in arguments]
            result = tulle.jit(of_values)(*values)
        else:
            result = ops.einsum(subscripts, *arguments, **options)
        assert_result(result, totals, reached, is_sparse)
    except Exception as failure:
        failure.add_note(f"seed {seed}: {subscripts} of {arguments} with {options}")
        raise


@pytest.mark.products
def test_ordinary_expressions(target):
    for seed in seeds(target, 80):
        check(seed, target, "plus_times")


@pytest.mark.sampled
@pytest.mark.parametrize("semiring", [*SEMIRINGS][1:])
@pytest.mark.host_too
def test_other_semirings(target, semiring):
    for seed in seeds(target, 16):
        check([seed, [*SEMIRINGS].index(semiring)], target, semiring)


def test_masks_and_their_complements(target):
    for seed in seeds(target, 48):
        check([seed, 10], target, ["plus_times", "min_plus"][seed % 2], is_masked=True)


@pytest.mark.host_too
def test_traced_values(target):
    for seed in seeds(target, 40):
        check([seed, 11], target, ["plus_times", "max_plus"][seed % 2], is_jitted=True)


@pytest.mark.llvm
def test_more_operands_than_are_searched(target):
    for seed in seeds(target, 12):
        check([seed, 12], target, "plus_times", most_operands=9)


@pytest.mark.llvm
def test_gradients_are_those_of_dense_pytorch(target):
    torch = pytest.importorskip("torch")
    for seed in seeds(target, 30):
        rng = np.random.default_rng([seed, 13])
        subscripts, operands = random_expression(rng)
        leaves = [torch.tensor(x.values, requires_grad=True) for x in operands]
        arguments = [
            leaf if x.stored is None else own.with_values(leaf[coords_of(own)])
            for x, own, leaf in zip(operands, given(rng, operands, target), leaves, strict=True)
        ]
        result = ops.einsum(subscripts, *arguments)
        dense = [leaf * torch.tensor(x.present) for x, leaf in zip(operands, leaves, strict=True)]
        expected = torch.einsum(subscripts, *dense)
        if not isinstance(result, torch.Tensor):
            result, expected = result.torch_values(), expected[coords_of(result)]
        weights = torch.tensor(random_operand(rng, result.shape).values)
        ours, theirs = (
            torch.autograd.grad((y * weights).sum(), leaves) for y in (result, expected)
        )
        torch.testing.assert_close(
            (result, *ours), (expected, *theirs), msg=f"{seed}: {subscripts}"
        )


def coords_of(x):
    return (
        x.coords
        if x.ndim != 2
        else (np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), x.indices.copy())
    )
