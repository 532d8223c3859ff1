"""Scripts written for TVM 0.6, and the helpers that they import."""

import os

import numpy as np
import pytest
import scipy.signal
import scipy.special

import tulle
from support import call, evaluate, like, plain_schedule, raises, run_python
from tulle import topi

SCRIPT = """
import sys
import numpy as np
import tvm
import topi
import topi.testing
import tvm.contrib.sparse as tvmsp
from topi.nn.util import get_pad_tuple
from topi.util import get_const_tuple
from tvm.contrib import util

nr, nc, n = tvm.var("nr"), tvm.var("nc"), tvm.var("n")
A = tvmsp.placeholder(shape=(nr, nc), nonzeros=n, dtype=tvm.float32, name="A")
B = tvm.placeholder((5, 1), name="B")
C = tvm.placeholder((nr,), name="C")
D = topi.sparse.csrmv(A, B, C)
s = tvm.create_schedule(D.op)
dense = np.triu(np.arange(15, dtype="float32").reshape(3, 5))

for device in ["llvm", "opencl", "metal"]:
    ctx = tvm.context(device, 0)
    if not ctx.exist:
        continue
    f = tvm.build(s, [nr, A.data, A.indices, A.indptr, B, C, D], device, name="csrmv")
    a = tvmsp.array(dense, ctx)
    b = tvm.nd.array(np.ones(get_const_tuple(B.shape), "float32"), ctx)
    c = tvm.nd.array(np.ones(3, "float32"), ctx)
    d = tvm.nd.empty((3, 1), D.dtype, ctx)
    f(3, a.data, a.indices, a.indptr, b, c, d)
    tvm.testing.assert_allclose(d.asnumpy(), dense.sum(axis=1, keepdims=True) + 1)
    print(device, __name__, sys.argv[1:])
"""

MAIN_JOB = """
import sys
import numpy as np
import scipy.sparse
import tvm
import topi

target = sys.argv[1]
M, N, K, density = {sizes}
x = np.random.default_rng(0).standard_normal((M, K)).astype("float32")
w = scipy.sparse.random(N, K, density, "csr", "float32", 0)
X = tvm.placeholder(shape=x.shape, dtype="float32")
W_data = tvm.placeholder(shape=w.data.shape, dtype="float32")
W_indices = tvm.placeholder(shape=w.indices.shape, dtype="int32")
W_indptr = tvm.placeholder(shape=w.indptr.shape, dtype="int32")

ctx = tvm.context(target, 0)
with tvm.target.create(target):
    Y = topi.nn.sparse_dense(X, W_data, W_indices, W_indptr)
    s = topi.generic.schedule_sparse_dense([Y])
f = tvm.build(s, [X, W_data, W_indices, W_indptr, Y], target)
y = tvm.ndarray.array(np.zeros((M, N), "float32"), ctx)
f(*(tvm.ndarray.array(a, ctx) for a in (x, w.data, w.indices, w.indptr)), y)
tvm.testing.assert_allclose(y.asnumpy(), x @ w.T, atol=1e-4, rtol=1e-4)
print(tvm.stats()["extern_calls"])
"""

GPU_SCRIPT = """
import numpy as np
import tvm

n = tvm.var("n")
A = tvm.placeholder((n,), name="A")
B = tvm.placeholder((n,), name="B")
C = tvm.compute(A.shape, lambda i: A[i] + B[i], name="C")
s = tvm.create_schedule(C.op)
bx, tx = s[C].split(C.op.axis[0], factor=tvm.target.cuda().max_num_threads)
s[C].bind(bx, tvm.thread_axis("blockIdx.x"))
s[C].bind(tx, tvm.thread_axis("threadIdx.x"))
f = tvm.build(s, [A, B, C], "cuda", target_host="llvm", name="myadd")

ctx = tvm.gpu(0)
a = tvm.nd.array(np.arange(1500, dtype=A.dtype), ctx)
c = tvm.nd.array(np.zeros(1500, dtype=C.dtype), ctx)
f(a, a, c)
tvm.testing.assert_allclose(c.asnumpy(), 2 * a.asnumpy())
print(f.imported_modules[0].get_source())
"""


@pytest.mark.products
def test_the_main_job_as_a_tvm_script(tmp_path, target):
    script = tmp_path / "script.py"
    script.write_text(MAIN_JOB.format(sizes=(7, 33, 19, 0.3)))
    assert run_python("-m", "tulle.compat", script, target) == str(int("cusparse" in target))


@pytest.mark.products
def test_the_main_job_after_install(target):
    script = "import tulle.compat; tulle.compat.install()" + MAIN_JOB.format(
        sizes=(1, 100, 128, 0.1)
    )
    assert run_python("-c", script, target) == str(int("cusparse" in target))


@pytest.mark.gpu
def test_a_tvm_script_with_its_own_gpu_schedule(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(GPU_SCRIPT)
    assert "__global__" in run_python("-m", "tulle.compat", script)


@pytest.mark.llvm
def test_a_tvm_script_runs_unchanged(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    assert run_python("-m", "tulle.compat", script, "-h", 3) == "llvm __main__ ['-h', '3']"


def test_a_bound_schedule_lowers_without_a_target():
    x = tulle.placeholder((64,))
    y = x + 1
    s = tulle.create_schedule(y.op)
    assert "launch" not in str(tulle.lower(s, [x, y], simple_mode=True))
    s[y].bind(y.op.axis[0], tulle.thread_axis("threadIdx.x"))
    assert "launch with threads(64, 1, 1)" in str(tulle.lower(s, [x, y], simple_mode=True))
    with tulle.target.cuda():
        s = topi.generic.schedule_injective(y)
    assert "launch" in str(tulle.lower(s, [x, y]))
    with raises(ValueError, "'llvm' does not have"):
        tulle.lower(s, [x, y], target="llvm")


def test_true_division_gives_extents_and_tensors_convert(target):
    values = np.linspace(0, 9, 8, dtype="float32")
    x = tulle.placeholder((tulle.convert(16 / 2),))
    assert tulle.nd.empty((16 / 2,)).shape == (8,)
    whole, k = x.astype("int32"), tulle.reduce_axis((0, 8 / 2))
    y = tulle.compute((8 / 4,), lambda i: tulle.sum(whole[i * 4 + k], k))
    s = plain_schedule(y, target)
    s[y].split(k, factor=4 / 2)
    expected = values.astype("int32").reshape(2, 4).sum(1, dtype="int32")
    np.testing.assert_array_equal(evaluate(y, {x: values}, target, s), expected, strict=True)
    with raises(TypeError, "must be an integer, but got 2.5"):
        tulle.placeholder((5 / 2,))


@pytest.mark.gpu
@pytest.mark.parametrize("is_attached", [True, False])
def test_an_intermediate_stage_takes_a_store_predicate(is_attached):
    values = np.arange(120, dtype="float32").reshape(3, 40)
    x, k = like(values), tulle.reduce_axis((0, 40))
    sums = tulle.compute((3,), lambda i: tulle.sum(x[i, k], k))
    y = sums + 1
    s, block, lane = (
        tulle.create_schedule(y.op),
        *map(tulle.thread_axis, ["blockIdx.x", "threadIdx.x"]),
    )
    s[y].bind(y.op.axis[0], block)
    if is_attached:
        s[sums].compute_at(s[y], y.op.axis[0])
        s[sums].bind(s[sums].split(k, 32)[1], lane)
        s[y].set_store_predicate(lane.var.equal(0))
    else:
        s[sums].bind(sums.op.axis[0], lane)
    s[sums].set_store_predicate(lane.var.equal(0))
    np.testing.assert_array_equal(evaluate(y, {x: values}, "cuda", s), values.sum(1) + 1)


@pytest.mark.parametrize("is_constant", [True, False])
def test_a_buffer_may_say_more_or_less_than_its_tensor(target, is_constant):
    n = tulle.var("n")
    x = tulle.placeholder((2, n if is_constant else 3), name="x")
    y = x * 2
    width = 3 if is_constant else n
    binds = {x: tulle.decl_buffer((2, width), strides=[width, 1])}
    f = tulle.build(plain_schedule(y, target), [x, y], target, binds=binds)
    values = np.arange(8, dtype="float32").reshape(2, 4)
    (doubled,) = call(f, target, [values[:, :3].copy()], [((2, 3), "float32")])
    np.testing.assert_array_equal(doubled, 2 * values[:, :3])
    with raises(ValueError, "shape"):
        call(f, target, [values], [((2, 4), "float32")])


def test_install_gives_the_same_modules():
    script = """
        import importlib.util, sys, tulle
        assert importlib.util.find_spec("tvm") is None
        tulle.compat.install()
        tulle.compat.install()
        import topi.nn, tvm.expr
        assert tvm is tulle and topi.nn is tulle.topi.nn and tvm.expr.Expr is tulle.expr.Expr
        sys.modules["tvm"] = sys
        try:
            tulle.compat.install()
        except tulle.Error as error:
            print(error)
    """
    assert "another package named tvm" in run_python("-c", script)


def test_each_path_can_be_the_first_import():
    script = """
        import tulle.contrib.sparse, pickle, tulle.make, tulle.testing, tulle.topi.testing
        from tulle.topi.util import get_const_int
        from tulle.ndarray import cl
        assert pickle.loads(b"ctulle.contrib.sparse\\narray\\n.") is tulle.contrib.sparse.array
        schedule = tulle.topi.generic.schedule_dense
        assert pickle.loads(pickle.dumps(schedule)) is schedule
        print(get_const_int(tulle.const(3)), cl is tulle.cl)
    """
    assert run_python("-c", script) == "3 True"


def test_importing_tulle_imports_no_heavy_package():
    code = "import sys, tulle; print({'scipy', 'torch', 'ml_dtypes'} & sys.modules.keys())"
    assert run_python("-c", code) == "set()"


def test_tempdir():
    folder = tulle.contrib.util.tempdir()
    path = folder.relpath("file")
    with open(path, "w"):
        assert folder.listdir() == ["file"]
    del folder
    assert not os.path.exists(os.path.dirname(path))


def test_assert_allclose():
    tulle.testing.assert_allclose(tulle.nd.array([1.0]), [1.05], atol=0.1)
    with pytest.raises(AssertionError):
        tulle.testing.assert_allclose(tulle.nd.array([1.0]), [1.05])


def test_constants_of_shapes():
    n = tulle.var("n")
    assert topi.util.get_const_int(n + 3 - n) == 3
    three, symbolic = topi.util.get_const_tuple(tulle.placeholder((3, n)).shape)
    assert (type(three), three, symbolic.same_as(n)) == (int, 3, True)
    with raises(ValueError, "n is not a constant"):
        topi.util.get_const_int(n)


def test_softmax_and_dilation_references(rng):
    a = rng.standard_normal((3, 5)) + 1000
    np.testing.assert_allclose(topi.testing.softmax_python(a), scipy.special.softmax(a, 1))
    np.testing.assert_allclose(topi.testing.log_softmax_python(a), scipy.special.log_softmax(a, 1))
    assert topi.testing.dilate_python(np.array([[1, 2]]), (2, 3)).tolist() == [[1, 0, 0, 2]]


def test_convolution_reference(rng):
    a, w = rng.standard_normal((1, 4, 6, 7)), rng.standard_normal((6, 2, 2, 3))
    result = topi.testing.conv2d_nchw_python(a, w, (2, 1), "SAME", groups=2)
    padded = np.pad(a[0], [(0, 0), (1, 0), (1, 1)])
    for f in range(6):
        exact = scipy.signal.correlate(padded[f // 3 * 2 :][:2], w[f], "valid")
        np.testing.assert_allclose(result[0, f], exact[0, ::2])


@pytest.mark.parametrize(
    ("kind", "count_padding", "expected"),
    [
        ("max", True, [12, 24, 0, 36]),
        ("avg", True, [6, 12, 12, 18]),
        ("avg", False, [12, 12, 12, 36]),
    ],
)
def test_pooling_gradient_reference(kind, count_padding, expected):
    a, incoming = np.array([[[[-1.0, 5, 5, 2]]]]), np.array([[[[12.0, 24, 36]]]])
    gradient = topi.testing.pool_grad_nchw(
        a, incoming, (1, 2), (1, 2), (0, 1, 0, 0), kind, True, count_padding
    )
    assert gradient.ravel().tolist() == expected
