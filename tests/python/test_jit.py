"""Tracing, caching, explaining and exporting."""

import collections
import concurrent.futures
import inspect
import math
import os
import re

import numpy as np
import pytest

import tulle
from support import assert_close, raises, random_array, run_python
from tulle import ops


def pruned(rng, shape, **options):
    dense = random_array(rng, shape) * (rng.random(shape) < 0.2)
    return tulle.sparse(dense, **options), dense


def load_and_run(path, *inputs):
    function = tulle.module.load(path).entry_func
    outputs = [np.full(shape, np.nan, "float32") for shape in function.output_shapes(*inputs)]
    function(*inputs, *outputs)
    return outputs


@pytest.fixture
def builds():
    """Counts the functions that are built, whether or not the kernel cache holds their code."""

    def total():
        return tulle.stats()["kernels_compiled"] + tulle.stats()["cache_hits"]

    before = total()
    return lambda: total() - before


@pytest.mark.llvm
def test_what_is_closed_over_is_read_at_each_call(rng, builds):
    (W, w), bias, scale = pruned(rng, (9, 8)), random_array(rng, 9), 2.0
    x = random_array(rng, (40, 8))
    layer = tulle.jit(lambda x: (x @ W.T + ops.negative(bias)) * scale)
    assert_close(layer(x), (x @ w.T - bias) * 2)
    bias += 1
    W, scale = W.with_values(W.data * 3), -7
    assert_close(layer(x), (x @ (3 * w).T - bias) * -7)
    assert builds() == 1


@pytest.mark.llvm
def test_lengths_of_one_class_share_their_code(rng, builds):
    centred = tulle.jit(lambda x: x - x.mean(1, keepdims=True) * 1.5)
    for shape in [(40, 50), (60, 41), (100, 33)]:
        x = random_array(rng, shape)
        assert_close(centred(x), x - x.mean(1, keepdims=True) * 1.5)
    assert builds() == 1
    chain = tulle.jit(lambda x: x * x - x / 2)
    for shape in [(60,), (7, 9), (2, 5, 7)]:
        x = random_array(rng, shape)
        assert_close(chain(x), x * x - x / 2)
    assert builds() == 2


@pytest.mark.llvm
def test_lengths_that_agree_by_chance(rng):
    joined = tulle.jit(lambda a, b: ops.concatenate([a, a]) + b)
    spread = tulle.jit(lambda a, b: ops.broadcast_to(a[:, None], (len(a), len(a))) + b[0])
    for n in (40, 41):
        a, b = random_array(rng, n), random_array(rng, 2 * n)
        assert_close(joined(a, b), np.concatenate([a, a]) + b)
        assert_close(spread(a, b), np.broadcast_to(a[:, None], (n, n)) + b[0])


@pytest.mark.llvm
def test_a_second_process_compiles_nothing(tmp_path):
    script = """
        import numpy as np, tulle
        W = tulle.sparse(np.eye(3))
        assert tulle.jit(lambda x: (W @ x + 1).sum())(np.ones(3)) == 6
        print(tulle.stats()["kernels_compiled"])
    """
    env = {**os.environ, "TULLE_CACHE_DIR": str(tmp_path)}
    env.pop("TULLE_CACHE_SIZE", None)
    assert [run_python("-c", script, env=env) == "0" for _ in range(2)] == [False, True]


@pytest.mark.llvm
def test_nested_arguments_results_and_functions():
    Pair = collections.namedtuple("Pair", "first second")
    double = tulle.jit(lambda x: x * 2)
    kept = np.arange(3.0)

    @tulle.jit
    def function(inputs, *, times):
        y = inputs["a"][0]
        for _ in range(times):
            y = double(y)
        return {"pair": Pair(y, y), "input": [inputs["a"][0]], "kept": kept, "text": "as it is"}

    x = np.ones(3)
    result = function({"a": [x]}, times=3)
    arrays = [*result["pair"], result["input"][0], result["kept"]]
    np.testing.assert_array_equal(arrays, [8 * x, 8 * x, x, kept])
    assert len({array.ctypes.data for array in [*arrays, x, kept]}) == 6
    assert (type(result["pair"]), result["text"]) == (Pair, "as it is")


@pytest.mark.llvm
def test_methods_and_numpy_functions(rng):
    class Layer:
        weights = random_array(rng, (4, 4))

        def plain(self, x):
            y = np.where(x > 0, np.tanh(self.weights @ x), np.float32(2) * x)
            return np.sum(y, axis=1) + np.max(np.abs(x)) + np.dot(x, self.weights[0])

        traced = tulle.jit(plain)

    x = random_array(rng, (4, 4))
    assert_close(Layer().traced(x), Layer().plain(x))


@pytest.mark.llvm
def test_threads_trace_apart(builds):
    function = tulle.jit(lambda x, k: (x + k).sum() - 3)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: function(np.ones(50), k), range(200)))
    assert results == [50 * (1 + k) - 3 for k in range(200)]
    assert builds() == 1


def test_results_follow_the_operands(rng, target):
    ctx, x = tulle.context(target, 0), random_array(rng, (5, 8))
    result = (
        ops.add(x, tulle.nd.array(x, ctx)) if target == "cuda" else ops.add(tulle.nd.array(x), x)
    )
    assert result.ctx == ctx
    assert_close(result.numpy(), x + x)
    W, _ = pruned(rng, (9, 8), target=target)
    assert f"on '{target}'" in tulle.jit(lambda x: x @ W.T + 1).explain(x)
    with tulle.target.create(target):
        assert f"on '{target}'" in tulle.jit(ops.exp).explain(x)


@pytest.mark.llvm
def test_pytorch_operands(rng):
    torch = pytest.importorskip("torch")
    (W, w), x, bias = pruned(rng, (9, 8)), random_array(rng, (8, 5)), torch.ones(9)
    result = tulle.jit(lambda x: bias + bias * (x @ W.T))(torch.from_numpy(x).T)
    assert_close(result.numpy(), 1 + x.T @ w.T)
    with raises(TypeError, "PyTorch's relu is not supported"):
        tulle.jit(lambda x: torch.relu(x))(bias)


@pytest.mark.products
def test_traced_values_in_a_product(rng, target):
    (A, a), x = pruned(rng, (9, 8), target=target), random_array(rng, (9, 3))
    function = tulle.jit(lambda x, v: ops.sin(A.with_values(v)).T @ x)
    assert_close(function(x, 2 * A.data), np.sin(2 * a).T @ x)


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, TypeError, "if, while, and, or and not cannot use"),
        (lambda x: math.sin(x[0, 0]), TypeError, "cannot become a Python number"),
        (lambda x: np.asarray(x), TypeError, "cannot become a NumPy array"),
        (lambda x: np.sort(x), TypeError, "numpy.sort is not supported"),
        (lambda x: np.linalg.norm(x), TypeError, "numpy.linalg.norm is not supported"),
        (lambda x: np.add.reduce(x), TypeError, "numpy.add.reduce is not supported"),
        (lambda x: np.sum(x, dtype="int8"), TypeError, "numpy.sum: the argument 'dtype'"),
        (lambda x: np.sum(x, 0, "int8"), TypeError, "numpy.sum: at most 2 argument"),
        (lambda x: x.sum(dtype="int8"), TypeError, "sum: .*'dtype'"),
        (lambda x: x.reshape(3, 2, order="F"), TypeError, "reshape: .*'order'"),
        (lambda x: x.argsort(), AttributeError, "no attribute 'argsort'"),
        (lambda x: x.__setitem__(0, 1), TypeError, "assigning to elements"),
        (lambda x: np.ones((2, 3)).__iadd__(x), TypeError, "writing into an array"),
        (lambda x: x[x > 0], TypeError, "a mask as a subscript"),
        (lambda x: x[2], ValueError, "outside axis 0 of length 2"),
        (lambda x: x + x.T, ValueError, r"\[2, 3\] and \[3, 2\] do not broadcast"),
        (lambda x: tulle.sparse(np.eye(3)) @ x, ValueError, r"\[3, 3\] and \[2, 3\] do not fit"),
        (lambda x: ops.matmul(x, x.T, out=np.eye(2)), TypeError, "matmul with out="),
    ],
)
def test_errors_name_the_line(function, kind, message):
    place = re.escape(f"{__file__}:{function.__code__.co_firstlineno}: ")
    with raises(kind, f"^{place}.*{message}"):
        tulle.jit(function)(np.ones((2, 3)))


def test_a_leaked_value_raises():
    leaked = []
    tulle.jit(leaked.append)(np.ones(2))
    line = inspect.currentframe().f_lineno + 1
    for use in [lambda x: x + 1, lambda x: float(x), lambda x: tulle.jit(lambda: x)()]:
        with raises(ValueError, f":{line}: a traced value is used outside"):
            use(leaked[0])


def test_wrong_decorations():
    with raises(TypeError, r"jit\(target=...\)"):
        tulle.jit("cuda")
    with raises(ValueError, "opencl"):
        tulle.jit(target="opencl")


def test_explain(rng, target):
    (W, _), x = pruned(rng, (64, 48), target=target), random_array(rng, (64, 48))
    bias, before = np.ones(64, "float32"), tulle.stats()["kernels_compiled"]
    layer = tulle.jit(lambda x: ops.relu(x @ W.T + bias)).explain(x)
    last = layer.kernels[-1]
    assert {"product", "add", "relu"} <= set(last.computes)
    assert last.stores == ("result0",)
    assert "stores   result0" in layer
    assert layer.ir.startswith("def ")
    (kernel,) = tulle.jit(lambda x: x / x.sum(1, keepdims=True), target=target).explain(x).kernels
    assert (kernel.reads, kernel.stores) == (("input0",), ("result0",))
    assert tulle.stats()["kernels_compiled"] == before


@pytest.mark.llvm
@pytest.mark.parametrize("example", [1, 8])
def test_export_copies_weights_and_frees_the_batch(rng, tmp_path, example):
    (W, w), V, bias = pruned(rng, (12, 8)), random_array(rng, (8, 12)), random_array(rng, 12)

    def model(x, residual, W):
        assert x.shape[0] == residual.shape[0]
        y = np.maximum(x.reshape(x.shape[0], -1) @ W.T + bias, 0) @ V.T * 0.5 + residual
        return y, y.mean(0)

    path = tmp_path / "model.so"
    examples = np.zeros((example, 2, 4), "float32"), np.zeros((example, 8), "float32")
    tulle.jit(model).export(path, *examples, W)
    assert tulle.module.load(path).entry_name == "model"
    inputs = [(random_array(rng, (n, 2, 4)), random_array(rng, (n, 8))) for n in (1, 8, 37)]
    expected = [model(*operands, w) for operands in inputs]
    bias += 1
    for operands, wanted in zip(inputs, expected, strict=True):
        for actual, value in zip(load_and_run(path, *operands), wanted, strict=True):
            assert_close(actual, value)


@pytest.mark.llvm
def test_export_frees_the_width_of_a_right_operand(rng, tmp_path):
    (A, a), path, x = pruned(rng, (8, 8)), tmp_path / "f.so", random_array(rng, (8, 21))
    tulle.jit(lambda x: A @ x + x).export(path, np.zeros((8, 8), "float32"))
    assert_close(load_and_run(path, x)[0], a @ x + x)


@pytest.mark.llvm
@pytest.mark.parametrize(
    "function",
    [lambda x: x / x.shape[0], lambda x: x if len(x) < 1000 else -x, lambda x: x[:3] + 1],
)
def test_export_fixes_a_batch_size_that_the_function_uses(rng, tmp_path, function):
    path, x = tmp_path / "f.so", random_array(rng, (4, 3))
    with pytest.warns(UserWarning, match="takes only the shapes of the example"):
        tulle.jit(function).export(path, x)
    assert_close(load_and_run(path, x)[0], function(x))
    with raises(ValueError, "argument 1"):
        load_and_run(path, random_array(rng, (2, 3)))


@pytest.mark.gpu
def test_export_for_a_gpu(rng, tmp_path):
    (W, w), path, x = pruned(rng, (12, 8)), tmp_path / "f.so", random_array(rng, (5, 8))
    tulle.jit(lambda x: ops.relu(x @ W.T)).export(path, x[:2], target="cuda")
    y = tulle.nd.empty((5, 12), "float32", tulle.gpu())
    tulle.module.load(path)(tulle.nd.array(x, tulle.gpu()), y)
    assert_close(y.numpy(), np.maximum(x @ w.T, 0))


def test_export_needs_arrays(tmp_path):
    A = tulle.sparse(np.eye(2))
    with raises(ValueError, "returns no array"):
        tulle.jit(lambda: None).export(tmp_path / "f.so")
    with raises(TypeError, "returns a sparse matrix"):
        tulle.jit(lambda: A * 2).export(tmp_path / "f.so")


def test_export_checks_its_path_before_it_traces():
    with raises(TypeError, "export: path must be a path, but got ndarray"):
        tulle.jit(lambda x: x @ x).export(np.ones((2, 2)), "f.so")


@pytest.mark.products
def test_matrices_of_new_shapes_share_their_code(target, rng):
    def network(A, x):
        scaled = A / (A.sum(1, keepdims=True) + 1)
        mixed = ops.relu(scaled @ x + 1) + ops.matmul(A, x, reduce="max")
        return mixed + ops.attention(A, x, x, x) + ops.softmax(ops.sddmm(A, x, x)) @ x, A.sum(0)

    function, counts = tulle.jit(network), []
    for nodes in (60, 61, 66):
        dense = np.eye(nodes, dtype="float32") * rng.integers(1, 9, nodes).astype("float32")
        x, diagonal = random_array(rng, (nodes, 5)), dense.diagonal()[:, None]
        result, sums = function(tulle.sparse(dense, target=target), x)
        scaled = np.maximum(diagonal / (diagonal + 1) * x + 1, 0)
        assert_close(result, scaled + diagonal * x + 2 * x)
        assert_close(sums, dense.sum(0))
        counts.append(sum(tulle.stats()[name] for name in ("kernels_compiled", "cache_hits")))
    assert len(set(counts)) == 1


def test_a_long_chain_of_reshapes(target):
    def shuffle(x):
        for _ in range(30):
            x = x.T.reshape(6, 10)
        return x

    x = np.arange(60.0).reshape(6, 10)
    np.testing.assert_array_equal(tulle.jit(shuffle, target=target)(x), shuffle(x))
