"""The kinds of dense operand and output that a product takes, and mistakes with them."""

import contextlib
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.lib.stride_tricks import as_strided

import foreign_gpu
import tulle
from support import raises, run_python
from tulle import ops

DENSE = np.float32([[0, 2, 0], [1, 0, 3]])
X = np.float32([[1, 2], [3, 4], [5, 6]])
PRODUCT = [[6, 8], [16, 20]]


class Subclass(np.ndarray):
    pass


def misaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", np.uint8)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.view(Subclass),
        lambda x: x.view(np.matrix),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        lambda x: x.astype(">f4"),
        np.ndarray.tolist,
        memoryview,
        misaligned,
        field,
    ],
)
def test_whatever_numpy_takes_gives_a_plain_array(target, convert):
    matrix = tulle.sparse(DENSE, target=target)
    for result in (matrix @ convert(X), (convert(X.T.copy()) @ matrix.T).T):
        assert type(result) is np.ndarray
        assert result.tolist() == PRODUCT


@pytest.mark.products
def test_tulle_arrays_stay_on_their_device(target):
    matrix = tulle.sparse(DENSE, target=target)
    for ctx in {tulle.cpu(), tulle.context(target)}:
        result = matrix @ tulle.nd.array(X, ctx)
        assert (result.ctx, result.asnumpy().tolist()) == (ctx, PRODUCT)
        assert ops.matmul(tulle.nd.array(X.T, ctx), matrix.T, out=result, beta=-1) is result
        assert result.asnumpy().tolist() == [[0, 8], [-8, 0]]


@pytest.mark.llvm
def test_factors_and_a_wider_output():
    matrix = tulle.sparse(DENSE)
    assert (ops.matmul(matrix, X, alpha=np.float32(0.5)) * 2).tolist() == PRODUCT
    out = ops.matmul(tulle.sparse(np.float32([[1, 2**-40]])), np.ones(2, "f4"), out=np.empty(1))
    assert out.tolist() == [1 + 2**-40]
    integers = tulle.sparse(np.int64([[1]]))
    assert ops.matmul(integers, np.int64([1]), alpha=np.int64(2**60 + 1)).tolist() == [2**60 + 1]
    with pytest.raises(tulle.Error, match="alpha"):
        ops.matmul(integers, np.int64([1]), alpha=0.5)


def read_only(array):
    array.setflags(write=False)
    return array


@pytest.mark.parametrize(
    ("dense", "options", "builtin", "message"),
    [
        (X.T, {}, ValueError, "3"),
        (np.float32(2), {}, ValueError, "matmul"),
        (None, {}, TypeError, "the dense operand must be an array, but got None"),
        ("text", {}, TypeError, "the dense operand must be an array"),
        (X.astype("clongdouble"), {}, TypeError, "the dense operand.*complex256"),
        (X.astype(object), {}, TypeError, "the dense operand.*object"),
        (np.ma.masked_equal(X, 2), {}, ValueError, "masked"),
        (X, {"beta": 1}, ValueError, "no out to scale"),
        (X, {"alpha": "2"}, TypeError, "alpha must be a real number"),
        (X, {"alpha": 1j}, TypeError, "alpha must be a real number"),
        (X, {"out": [[0, 0], [0, 0]]}, TypeError, "out must be an array"),
        (X, {"out": np.empty((2, 3), "f4")}, ValueError, "out"),
        (X, {"out": np.empty((2, 2), "i4")}, TypeError, "out"),
        (X, {"out": np.empty((2, 2), ">f4")}, TypeError, "out.*swapped"),
        (X, {"out": as_strided(np.empty(2, "f4"), (2, 2), (0, 4))}, ValueError, "share memory"),
        (X, {"out": read_only(np.empty((2, 2), "f4"))}, ValueError, "out.*read-only"),
    ],
)
def test_mistakes(target, dense, options, builtin, message):
    with raises(builtin, message):
        ops.matmul(tulle.sparse(DENSE, target=target), dense, **options)


def test_other_libraries_sparse_factors_are_refused():
    matrix = tulle.sparse(DENSE)
    with raises(TypeError, "both factors are sparse"):
        scipy.sparse.csr_array(X) @ matrix
    captured = scipy.sparse.csr_array(DENSE)
    with raises(TypeError, "matmul: a is sparse; convert it once with tulle.sparse"):
        tulle.jit(lambda x: ops.matmul(captured, x))(X)


@pytest.mark.products
def test_the_output_may_not_overlap_the_operand(target):
    matrix = tulle.sparse(np.float32([[0, 1], [1, 0]]), target=target)
    for ctx in (tulle.cpu(), tulle.context(target)):
        x = tulle.nd.array(np.float32([1, 2]), ctx)
        with raises(ValueError, "overlap"):
            ops.matmul(matrix, x, out=x)
        assert x.asnumpy().tolist() == [1, 2]


def test_a_result_too_large_to_hold():
    with raises(MemoryError, "result"):
        tulle.sparse(np.ones((64, 1))) @ np.broadcast_to(1.0, (1, 2**58))


@pytest.mark.gpu
def test_arrays_on_the_wrong_device():
    on_gpu = tulle.nd.array(X, tulle.gpu())
    with raises(ValueError, r"is on gpu\(0\), but the matrix is on cpu\(0\)"):
        tulle.sparse(DENSE) @ on_gpu
    with raises(ValueError, r"out is on cpu\(0\), but the dense operand is on gpu\(0\)"):
        ops.matmul(tulle.sparse(DENSE).to(tulle.gpu()), on_gpu, out=np.empty((2, 2), "f4"))


@pytest.mark.gpu
def test_cupy_gets_its_own_kind_in_the_order_of_its_stream(monkeypatch):
    class Device(contextlib.nullcontext):
        id = 0

    def array(values):
        result = foreign_gpu.Array(tulle.nd.array(values, tulle.gpu()))
        result.shape, result.dtype, result.device = values.shape, values.dtype, Device()
        return result

    with contextlib.closing(foreign_gpu.Stream()) as stream:
        cupy = foreign_gpu.as_library(stream)
        cupy.empty = lambda shape, dtype: array(np.full(shape, np.nan, dtype))
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        result = tulle.sparse(DENSE, dtype="int32", target="cuda") @ array(X)
        np.testing.assert_array_equal(stream.read(result.array), np.float64(PRODUCT), strict=True)


@pytest.mark.llvm
def test_numpy_is_all_that_it_needs():
    program = """
        import pickle, sys, tulle
        A = tulle.sparse([[1.0, 2.0]], dtype="bfloat16")
        print(pickle.loads(pickle.dumps(A)) @ [3.0, 4.0])
        print({"scipy", "torch", "ml_dtypes"} & set(sys.modules))
    """
    assert run_python("-c", program) == "[11.]\nset()"
