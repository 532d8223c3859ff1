"""Products in each inspected format, built by hand, against SciPy."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import assert_close, call, raises, random_array
from tulle import topi
from tulle.topi.sparse import formats

LAYOUTS = {
    "csr": ("csr", {}),
    "segments": ("segments", {}),
    "sorted": ("sorted", {}),
    "clustered": ("clustered", {}),
    "binned": ("binned", {"short": 6, "medium": 12}),
    "bsr": ("bsr", {"height": 4, "width": 3}),
    "tall bsr": ("bsr", {"height": 16, "width": 1}),
    "panels": ("panels", {"panel": 16, "window": 16}),
    "tiled panels": ("panels", {"panel": 16, "height": 3, "window": 16}),
    "sliced": ("sliced", {}),
    "panels of blocks": ("panels", {"panel": 16, "height": 3, "blocks": 1}),
    "spans": ("spans", {"window": 16}),
    "tiles": ("tiles", {}),
    "dense": ("dense", {}),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def pattern(rng, shape=(37, 41)):
    """With empty rows at both ends and in the middle, a full row, and an empty first column."""
    stored = rng.random(shape) < 0.2
    stored[shape[0] // 3] = True
    stored[[0, shape[0] // 2, -1]] = stored[:, 0] = False
    return scipy.sparse.csr_array(stored)


def matrix_of(rng, stored, dtype="float32", index="int32"):
    """A SparseMatrix, and its values in float64."""
    data = random_array(rng, stored.nnz, dtype)
    structure = (stored.indices.astype(index), stored.indptr.astype(index))
    exact = scipy.sparse.csr_array((data.astype(np.float64), *structure), stored.shape)
    return tulle.sparse((data, *structure), stored.shape), exact


def inspected(matrix, layout):
    name, parameters = LAYOUTS[layout]
    return formats.inspect(matrix, name, **parameters)


class Built:
    """A product. `form` is the shape of the dense operand, whose axis "K" meets the matrix."""

    def __init__(self, inspection, target, form, dtype="float32", shape=None, epilogue=None):
        self.target, self.form, self.transposed = target, form, form[0] != "K"
        sizes = {"K": shape[1] if shape else tulle.var("K"), "n": tulle.var("n")}
        W = inspection.declare(shape or (tulle.var("M"), sizes["K"]))
        X = tulle.placeholder([sizes.get(size, size) for size in form], dtype, "X")
        with tulle.target.create(target):
            Y = W.product(X, transposed=self.transposed)
            if epilogue:
                Y = epilogue(Y)
            self.function = tulle.build(topi.generic.schedule_spmm(Y), [*W.tensors, X, Y])
        self.dtype, self.result_type = dtype, Y.dtype

    def operand(self, rng, exact, width=None):
        sizes = {"K": exact.shape[1], "n": width}
        return random_array(rng, [sizes.get(size, size) for size in self.form], self.dtype)

    def expected(self, exact, x):
        wide = x.astype(np.float64)
        return (exact @ wide.T).T if self.transposed else exact @ wide

    def __call__(self, arrays, x, shape):
        inputs = [
            *(array if isinstance(array, np.ndarray) else array.asnumpy() for array in arrays)
        ]
        return call(self.function, self.target, [*inputs, x], [(shape, self.result_type)])[0]

    def check(self, inspection, exact, x):
        expected = self.expected(exact, x)
        assert_close(self(inspection.arrays(), x, expected.shape), expected)


@each_layout
@pytest.mark.sampled
@pytest.mark.parametrize("form", [("K",), ("K", "n"), ("n", "K")], ids=str)
def test_one_function_serves_every_size(rng, target, layout, form):
    built = None
    for shape, width in [((37, 41), 37), ((5, 3), 1), ((64, 48), 3), ((70, 19), 130)]:
        matrix, exact = matrix_of(rng, pattern(rng, shape))
        inspection = inspected(matrix, layout)
        built = built or Built(inspection, target, form)
        built.check(inspection, exact, built.operand(rng, exact, width))


# Each layout meets each case of a list once or twice, in place of the whole grid.
FORMS = [("K",), ("K", 3), (20, "K"), ("K", 1), ("K", 35), (2, "K")]
TYPES = [
    ("float64", "float64", "float64"),
    ("float16", "float16", "float32"),
    ("int8", "int8", "int32"),
    ("bfloat16", "float32", "float32"),
    ("int64", "int32", "int64"),
]


@each_layout
@pytest.mark.sampled
@pytest.mark.parametrize("turn", range(3))
def test_constant_sizes_and_types(rng, target, layout, turn):
    number = 3 * list(LAYOUTS).index(layout) + turn
    values, dense, sums = TYPES[number % len(TYPES)]
    matrix, exact = matrix_of(rng, pattern(rng), values, ["int32", "int64"][number % 2])
    inspection = inspected(matrix, layout)
    built = Built(inspection, target, FORMS[number % len(FORMS)], dense, exact.shape)
    assert built.result_type == sums
    built.check(inspection, exact, built.operand(rng, exact))


@each_layout
@pytest.mark.every_vector_width
def test_only_stored_entries_meet_infinities_and_the_epilogue_sees_empty_rows(rng, target, layout):
    def plus_one(Y):
        return tulle.compute(Y.shape, lambda *at: Y[at] + 1)

    matrix, exact = matrix_of(rng, pattern(rng))
    inspection = inspected(matrix, layout)
    form = ("K",) if layout in ("sliced", "spans", "tall bsr") else ("K", 19)
    built = Built(inspection, target, form, shape=exact.shape, epilogue=plus_one)
    x = built.operand(rng, exact)
    x[0], x[7], x[-1] = np.nan, np.inf, -np.inf
    expected = built.expected(exact, x) + 1
    assert np.isfinite(expected).any()
    assert_close(built(inspection.arrays(), x, expected.shape), expected)


@each_layout
def test_empty_matrices_and_malformed_structure(rng, target, layout):
    name, parameters = LAYOUTS[layout]
    parameters = {**parameters, **({"masked": 1} if name == "bsr" else {})}
    matrix, exact = matrix_of(rng, pattern(rng))
    inspection = formats.inspect(matrix, name, **parameters)
    built = Built(inspection, target, ("K", 2))
    for shape in [(5, 7), (0, 7), (5, 0)]:
        empty = scipy.sparse.csr_array(shape, dtype="float32")
        built.check(formats.inspect(empty, name, **parameters), empty, built.operand(rng, empty))

    x = built.operand(rng, exact)
    arrays = [array.asnumpy() for array in inspection.arrays()]
    # Those that index memory. The panels' own columns are taken modulo the panel.
    panels = [2, 3] if "height" in parameters else [2]
    indexing = {"sorted": [1, 2, 3], "binned": [2, 3, 4, 5], "panels": panels, "spans": [2, 3]}
    indexing |= {"clustered": indexing["sorted"], "tiles": [1, 2, 4], "dense": []}
    for position in indexing.get(name, [1, 2]):
        wrong = list(arrays)
        wrong[position] = np.full_like(arrays[position], np.iinfo(arrays[position].dtype).max)
        wrong[position].flat[0] = 0
        with pytest.raises(tulle.Error):
            built(wrong, x, (exact.shape[0], 2))
    with pytest.raises(tulle.Error):
        built([arrays[0][:1], *arrays[1:]], x, (exact.shape[0], 2))


@pytest.mark.gpu
@pytest.mark.cusparse
@pytest.mark.parametrize("layout", ["csr", "bsr"])
@pytest.mark.parametrize("form", [("K",), ("n", "K")], ids=str)
def test_variable_sizes_with_cusparse(rng, layout, form):
    matrix, exact = matrix_of(rng, pattern(rng))
    inspection = inspected(matrix, layout)
    built = Built(inspection, "cuda -libs=cusparse", form)
    x = built.operand(rng, exact, 5)
    x.T[0] = np.inf
    built.check(inspection, exact, x)


@pytest.mark.parametrize("block", [(1, 1), (2, 5), (16, 1), (7, 7), (256, 256)], ids=str)
def test_blocks_are_those_of_scipy(rng, block):
    matrix, exact = matrix_of(rng, pattern(rng))
    inspection = formats.inspect(matrix, "bsr", height=block[0], width=block[1], masked=1)
    exact.resize([-(-size // side) * side for size, side in zip(exact.shape, block, strict=True)])
    expected = exact.tobsr(block)
    expected.sort_indices()
    references = [expected.data, expected.indices, expected.indptr, expected.data != 0]
    for array, reference in zip(inspection.arrays(), references, strict=True):
        np.testing.assert_array_equal(array.asnumpy(), reference)


@pytest.mark.parametrize("form", [("K",), ("K", "n"), ("n", "K")], ids=str)
def test_full_blocks_need_no_mask_whatever_the_sizes(rng, target, form):
    stored = scipy.sparse.csr_array(np.kron(rng.random((6, 5)) < 0.5, np.ones((3, 2))))
    stored.resize(19, 11)
    matrix, exact = matrix_of(rng, stored)
    inspection = formats.inspect(matrix, "bsr", height=3, width=2)
    assert inspection.parameters == {"height": 3, "width": 2, "masked": 0}
    built = Built(inspection, target, form)
    built.check(inspection, exact, built.operand(rng, exact, 9))


def test_sorted_rows_are_longest_first():
    inspection = formats.inspect(np.array([[0, 1, 0], [0, 0, 0], [2, 3, 4], [5, 0, 0]]), "sorted")
    expected = [[2, 3, 4, 1, 5], [0, 1, 2, 1, 0], [0, 3, 4, 5, 5], [1, 3, 0, 2], [2, 0, 3, 1]]
    assert [array.asnumpy().tolist() for array in inspection.arrays()] == expected


@each_layout
def test_other_values_take_the_same_places(rng, layout):
    stored = pattern(rng)
    (first, _), (second, _) = matrix_of(rng, stored), matrix_of(rng, stored, "float64")
    found = inspected(first, layout).with_values(second.data).arrays()
    for array, reference in zip(found, inspected(second, layout).arrays(), strict=True):
        np.testing.assert_array_equal(array.asnumpy(), reference.asnumpy(), strict=True)


def test_mistakes():
    eye = scipy.sparse.eye(3, dtype="float32")
    with raises(ValueError, "no format 'ell'.*bsr"):
        formats.inspect(eye, "ell")
    with raises(ValueError, "no parameter 'size'.*height"):
        formats.inspect(eye, "bsr", size=2)
    with raises(ValueError, "height of the format bsr is 0"):
        formats.inspect(eye, "bsr", height=0)
    with raises(TypeError, "inspect: width must be an integer"):
        formats.inspect(eye, "bsr", width=2.5)
    inspection = formats.inspect(eye, "bsr")
    with raises(ValueError, "shape must have 2 axes"):
        inspection.declare((3,))
    with raises(ValueError, "3"):
        inspection.with_values(np.ones(2))
    with raises(ValueError, "columns is 3.*is 4"):
        inspection.declare().product(tulle.placeholder((4, 2)))
    with raises(ValueError, "rank 2"):
        inspection.declare().product(tulle.placeholder((3,)), transposed=True)
