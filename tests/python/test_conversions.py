"""A matrix's arrays in each format, against SciPy's."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import raises

pytestmark = pytest.mark.products


def samples(rng):
    for shape, density in [((12, 150), 0.1), ((6, 6), 1), ((6, 12), 0), ((0, 6), 1), ((6, 0), 1)]:
        dense = rng.standard_normal(shape, "float32") * (rng.random(shape) < density)
        dense[2:5] = 0
        yield dense


def check(found, expected, dense, target):
    for name in found._fields[:3]:
        array = getattr(found, name)
        assert array.ctx == tulle.context(target, 0)
        np.testing.assert_array_equal(array.asnumpy(), getattr(expected, name))
    back = tulle.sparse(found)
    assert (back.nnz, back.target) == (expected.nnz, target.split()[0])
    np.testing.assert_array_equal(back.toarray(), dense, strict=True)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_there_and_back(rng, form, target):
    for a in samples(rng):
        A = tulle.sparse(a, target=target)
        for matrix, dense in ((A, a), (A.T, a.T)):
            expected = scipy.sparse.csr_array(dense).asformat(form)
            check(getattr(matrix, f"to_{form}")(), expected, dense, target)
            assert matrix.to_scipy(form).format == form
            np.testing.assert_array_equal(matrix.to_scipy(form).toarray(), dense)


@pytest.mark.parametrize("blocksize", [(1, 1), (2, 3), (6, 1), (3, 6)])
def test_blocks(rng, blocksize, target):
    for a in samples(rng):
        A = tulle.sparse(a, target=target)
        for matrix, dense in ((A, a), (A.T, a.T)):
            expected = scipy.sparse.csr_array(dense).tobsr(blocksize).sorted_indices()
            check(matrix.to_bsr(blocksize), expected, dense, target)
            np.testing.assert_array_equal(matrix.to_scipy("bsr", blocksize).toarray(), dense)


def test_dense(rng, target):
    for a in samples(rng):
        a[:1, :1] = np.nan
        dense = tulle.sparse(a.T, target=target).T.to_dense()
        assert dense.ctx == tulle.context(target, 0)
        np.testing.assert_array_equal(dense.asnumpy(), a, strict=True)
        # The samples hold minus zero, which is not stored.
        back = tulle.sparse(tulle.nd.array(a, dense.ctx))
        assert back.nnz == np.count_nonzero(a)
        np.testing.assert_array_equal(back.toarray(), a)


def test_the_arrays_that_a_matrix_shares_are_read_only(target):
    arrays = tulle.sparse(np.eye(2, dtype="float32"), target=target).to_csr()
    for array in arrays[:3]:
        with raises(ValueError, "read-only"):
            array.copyfrom(array.asnumpy())


@pytest.mark.llvm
def test_mistakes():
    A = tulle.sparse(np.eye(4, dtype="float32"))
    blocks = A.to_bsr((2, 2))
    for mistake, kind, message in [
        (lambda: A.to_bsr((3, 2)), ValueError, r"shape \(3, 2\) do not tile .* \(4, 4\)"),
        (lambda: A.to_bsr((0, 2)), ValueError, "do not tile"),
        (lambda: A.to_bsr(2), TypeError, "to_bsr: blocksize"),
        (lambda: A.to_scipy("dok"), ValueError, "to_scipy: format"),
        (lambda: A.to_scipy("csr", (2, 2)), ValueError, "only 'bsr'"),
        (lambda: tulle.sparse(blocks._replace(indices=[0, 2])), ValueError, "block columns"),
        (lambda: tulle.sparse(blocks._replace(indptr=[0, 3, 2])), ValueError, "indptr"),
        (lambda: tulle.sparse(blocks._replace(data=np.ones(2))), ValueError, "a block for each"),
        (lambda: tulle.sparse(blocks._replace(shape=(5, 4))), ValueError, "do not tile"),
    ]:
        with raises(kind, message):
            mistake()


@pytest.mark.llvm
def test_blocks_beyond_memory_are_refused():
    shape = (1 << 16, 1 << 40)
    with raises(MemoryError, f"to_bsr: the result has 1 entries of {2**59 + 8} bytes"):
        tulle.sparse(([1.0], ([0], [0])), shape).to_bsr(shape)
