"""Which kernel a SparseMatrix gets on a GPU, and that each is right. Choosing needs no GPU."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse

import tulle
from spills import assert_no_spills
from support import assert_close, random_array
from tulle import topi
from tulle.topi.sparse import formats

ARCH = "cuda -arch=sm_90"


def with_lengths(lengths, columns):
    """Scattered entries, which form no blocks."""
    rng = np.random.default_rng(0)
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    starts = np.repeat(rng.integers(0, columns, len(lengths)) - 7 * indptr[:-1], lengths)
    indices = (starts + 7 * np.arange(indptr[-1])) % columns
    parts = (random_array(rng, indptr[-1]), indices.astype("int32"), indptr.astype("int32"))
    return scipy.sparse.csr_array(parts, (len(lengths), columns))


def with_blocks(block, fill):
    rng = np.random.default_rng(0)
    stored = np.kron(rng.random((20, 60)) < 0.05, np.ones(block))
    stored *= rng.random(stored.shape) < fill
    return scipy.sparse.csr_array((stored * random_array(rng, stored.shape)).astype("float32"))


PATTERNS = {
    "diagonal": lambda: scipy.sparse.eye(300, dtype="float32", format="csr"),
    "tridiagonal": lambda: scipy.sparse.diags(
        [1.0, 2, 3], [-1, 0, 1], (300, 300), "csr", "float32"
    ),
    "short": lambda: with_lengths([5] * 90, 1000),
    "medium": lambda: with_lengths([6] * 90, 1000),
    "long": lambda: with_lengths([100] * 40, 1000),
    "many long": lambda: with_lengths([33] * 2100, 1000),
    "giant row": lambda: with_lengths([0, 3, 1500, 0] + [2] * 200, 9000),
    "uneven": lambda: with_lengths([900, 20, 20, 20] * 150, 9000),
    "few rows": lambda: with_lengths([700] * 5, 9000),
    "many rows": lambda: with_lengths([520] * 600, 9000),
    "mildly uneven": lambda: with_lengths([4, 44, 24] * 220, 1000),
    "full blocks": lambda: with_blocks((8, 8), 1),
    "tall blocks": lambda: with_blocks((16, 1), 1),
    "padded blocks": lambda: with_blocks((16, 16), 0.65),
    "thin blocks": lambda: with_blocks((8, 8), 0.3),
}


@cache
def pattern(name):
    return PATTERNS[name]()


def plan(name, width, transposed=False, dtype="float32", target=ARCH, **options):
    matrix = tulle.sparse(pattern(name), dtype=dtype, target=target, **options)
    return matrix._plan(dtype, transposed, width)


RULES = [
    ("diagonal", 1, False, "csr", {"columns": 1, "ways": 1}, "Each thread takes a row"),
    ("tridiagonal", 1, False, "csr", {"ways": 4}, "4 lanes share"),
    ("short", 1, False, "csr", {"ways": 4}, "5 entries on average"),
    ("medium", 3, False, "csr", {"columns": 4, "ways": 8}, "8 lanes share"),
    ("long", 1, False, "csr", {"ways": 32}, "32 lanes share"),
    ("long", 11, True, "csr", {"columns": 8, "ways": 32}, "32 lanes share"),
    ("short", 11, False, "csr", {"columns": 0, "lanes": 4, "stage": 0}, "across the columns"),
    ("short", 32, False, "csr", {"lanes": 8, "stage": 0}, "across the columns"),
    ("many long", 256, False, "csr", {"lanes": 32, "stage": 1}, "staged"),
    ("long", 133, True, "csr", {"lanes": 32, "stage": 0, "ways": 4}, "4 such groups"),
    ("giant row", 1, False, "segments", {"segment": 256}, "1500 entries"),
    ("giant row", 6, True, "segments", {"columns": 8, "segment": 256}, "1500 entries"),
    ("giant row", 64, True, "segments", {"stage": 0, "segment": 256}, "1500 entries"),
    ("few rows", 128, False, "segments", {"segment": 256}, "5 rows cannot occupy"),
    ("mildly uneven", 1, False, "sorted", {"segment": 0}, "Longer rows go first"),
    ("full blocks", 1, False, "bsr", {}, "8 by 8 are about 100% full"),
    ("full blocks", 20, False, "bsr", {}, "8 by 8 are about 100% full"),
    ("tall blocks", 70, True, "bsr", {}, "16 by 1"),
    ("padded blocks", 128, False, "bsr", {}, "16 by 16 are about 6"),
    ("padded blocks", 9, True, "bsr", {}, "16 by 16"),
]
# These differ from one above only in why they are chosen, so they need not be run.
REASONS = [
    ("uneven", 1, False, "segments", {"segment": 256}, "uneven"),
    ("many rows", 1, False, "csr", {"segment": 0}, "32 lanes share"),
    ("thin blocks", 1, False, "csr", {}, "on average"),
]
KERNELS = [rule[:3] for rule in RULES]


@pytest.mark.parametrize("rule", RULES + REASONS, ids=lambda rule: str(rule[:3]))
def test_the_selection_rule(rule):
    name, width, transposed, layout, choices, reason = rule
    found = plan(name, width, transposed)
    assert found.format == layout
    assert choices.items() <= found.choices.items()
    assert reason in found.reason


@pytest.mark.parametrize(
    ("name", "layout"),
    [("full blocks", "csr"), ("mildly uneven", "csr"), ("giant row", "segments")],
)
def test_an_unprepared_matrix_keeps_its_arrays(name, layout):
    assert plan(name, 1, prepare=False).format == layout


def test_cusparse_gets_the_floating_products():
    target = f"{ARCH} -libs=cusparse"
    floating, integer = (plan("giant row", 8, dtype=t, target=target) for t in ("float16", "int32"))
    assert floating.format == "csr"
    assert "tulle.cusparse.product" in floating.ir
    assert integer.format == "segments"
    assert "cusparse" not in integer.ir


@pytest.mark.gpu
@pytest.mark.sanitizer
@pytest.mark.parametrize(("name", "width", "transposed"), KERNELS)
def test_each_planned_kernel_is_right(rng, name, width, transposed):
    exact = pattern(name).astype(np.float64)
    matrix = tulle.sparse(pattern(name), target="cuda")
    x = random_array(rng, (exact.shape[1], width))
    x[exact.indices[0]] = np.inf
    if transposed:
        found = (tulle.nd.array(x.T, tulle.gpu()) @ matrix.T).asnumpy().T
    else:
        found = (matrix @ tulle.nd.array(x, tulle.gpu())).asnumpy()
    assert_close(found, exact @ x)


@pytest.mark.nvrtc
@pytest.mark.parametrize(("name", "width", "transposed"), KERNELS)
def test_planned_kernels_do_not_spill(tmp_path, name, width, transposed):
    found = plan(name, width, transposed)
    W = formats.inspect(pattern(name), found.format, **found.parameters).declare(
        (tulle.var("rows"), columns := tulle.var("columns"))
    )
    # As wide as the kernel that the matrix itself builds.
    n = width if width in (32, 64) else tulle.var("n") * (1 if width % 128 else 128)
    X = tulle.placeholder(
        (columns,) if width == 1 else (n, columns) if transposed else (columns, n)
    )
    with tulle.target.create(f"{ARCH} -unchecked"):
        Y = W.product(X, transposed=transposed)
        module = tulle.build(topi.generic._with_choices(Y, found.choices), [*W.tensors, X, Y])
    assert_no_spills(module.get_source("ptx"), "sm_90", tmp_path)
