"""Pooling and its gradients, against a loop over the windows in float64."""

import ctypes
import mmap

import ml_dtypes
import numpy as np
import pytest

import tulle
from operator_list.pooling import adaptive, pooled, sliding
from support import evaluate, like, raises, random_array
from tulle import ops, topi

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, at NaN.

CASES = {
    "resnet": ((2, 3, 9, 37), {"kernel_size": 3, "stride": 2, "padding": 1}),
    "halving": ((1, 2, 5, 35), {"kernel_size": 2}),
    "ceil": ((2, 6, 8), {"kernel_size": (3, 2), "stride": (2, 3), "padding": 1, "ceil_mode": True}),
    "large": ((40, 1, 7, 12), {"kernel_size": 5, "stride": 1, "padding": (2, 1)}),
    "global": ((2, 5, 7, 7), {"output_size": 1}),
    "uneven": ((1, 2, 3, 23), {"output_size": (5, 4)}),
}


def both(kind, arguments, target):
    name = f"{'adaptive_' if 'output_size' in arguments else ''}{kind}_pool2d"
    forward, backward = getattr(ops, name), getattr(ops, f"{name}_backward")
    return tulle.jit(
        lambda x, dy: (forward(x, **arguments), backward(x, dy, **arguments)), target=target
    )


def problem(rng, case, dtype="float32", **more):
    shape, arguments = CASES[case][0], {**CASES[case][1], **more}
    windows = (adaptive if "output_size" in arguments else sliding)(shape, **arguments)
    dy = random_array(rng, (*shape[:-2], *map(len, windows)), dtype)
    return random_array(rng, shape, dtype), dy, arguments, windows


def check(results, kind, x, dy, windows):
    """A sum has at most 16 roundings in float32 or wider, and then the result's own."""
    eps = float(ml_dtypes.finfo(dy.dtype).eps)
    sizes = pooled(kind, abs(x), windows), pooled(kind, x, windows, abs(dy))
    for result, gradient, size in zip(results, (None, dy), sizes, strict=True):
        expected = pooled(kind, x, windows, gradient)
        assert (result.dtype, result.shape) == (dy.dtype, expected.shape)
        if kind == "max" and gradient is None:
            np.testing.assert_array_equal(result.astype(np.float64), expected)
        else:
            bound = (eps + 8 * min(eps, 2**-23)) * size + ml_dtypes.finfo(dy.dtype).tiny * eps
            assert (abs(result.astype(np.float64) - expected) <= bound).all()


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("case", CASES)
def test_results_and_gradients(target, rng, case, kind):
    x, dy, arguments, windows = problem(rng, case)
    function = both(kind, arguments, target)
    check(function(x, dy), kind, x, dy, windows)
    if kind == "max":
        x = rng.choice(np.float32([-np.inf] * 8 + [-1] * 3 + [np.nan]), x.shape)
        check(function(x, dy), kind, x, dy, windows)


@pytest.mark.llvm
@pytest.mark.every_vector_width
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_types(target, rng, dtype):
    for kind, case, more in [("max", "halving", {}), ("avg", "ceil", {"count_include_pad": False})]:
        x, dy, arguments, windows = problem(rng, case, dtype, **more)
        check(both(kind, arguments, target)(x, dy), kind, x, dy, windows)


@pytest.mark.llvm
def test_maximum_of_integers_never_takes_the_padding():
    x = np.full((1, 1, 3, 40), -128, np.int8)
    x[0, 0, 2, 39] = -5
    expected = pooled("max", x, sliding(x.shape, 3, 2, 1))
    np.testing.assert_array_equal(ops.max_pool2d(x, 3, 2, 1), expected.astype(np.int8), strict=True)


@pytest.mark.llvm
@pytest.mark.parametrize(("kind", "case"), [("max", "resnet"), ("avg", "uneven")])
def test_finite_differences(rng, kind, case):
    x, dy, arguments, _ = problem(rng, case, "float64")
    function, step = both(kind, arguments, "llvm"), 1e-7 * rng.standard_normal(x.shape)
    change = ((function(x + step, dy)[0] - function(x - step, dy)[0]) * dy).sum() / 2
    assert change == pytest.approx((function(x, dy)[1] * step).sum(), rel=1e-6)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("case", CASES)
def test_the_reference_is_pytorch(rng, case, kind):
    torch = pytest.importorskip("torch")
    x, dy, arguments, windows = problem(rng, case, "float64")
    if kind == "max":
        x = rng.choice([-np.inf, -1, -1, 0, 0, 0, np.nan], x.shape)
    name = f"{'adaptive_' if 'output_size' in arguments else ''}{kind}_pool2d"
    leaf = torch.tensor(x, requires_grad=True)
    y = getattr(torch.nn.functional, name)(leaf, **arguments)
    y.backward(torch.tensor(dy))
    np.testing.assert_allclose(pooled(kind, x, windows), y.detach().numpy(), atol=1e-14)
    np.testing.assert_allclose(pooled(kind, x, windows, dy), leaf.grad.numpy(), atol=1e-14)


@pytest.mark.sampled
@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_topi(target, rng, layout, kind):
    """Its ceil_mode pads, so the last windows are whole, and here a row of them is empty."""
    x, dy = random_array(rng, (2, 9, 4, 18)), random_array(rng, (2, 9, 3, 10))
    order = ["NCHW".index(axis) for axis in layout]
    data, grads = (np.ascontiguousarray(a.transpose(order)) for a in (x, dy))
    inputs = {like(data, "x"): data, like(grads, "dy"): grads}
    X, DY = inputs
    arguments = ((2, 3), (2, 2), (0, 2, 1, 0), kind, True)
    outputs = [
        topi.nn.pool(X, *arguments, layout),
        topi.nn.pool_grad(DY, X, *arguments, layout),
        topi.nn.global_pool(X, kind, layout),
        topi.nn.adaptive_pool(X, (2, 5), kind, layout),
    ]
    results = evaluate(outputs, inputs, target, lambda o: topi.generic.schedule_pool(o, layout))
    fill = -np.inf if kind == "max" else 0
    padded = np.pad(x, [(0, 0), (0, 0), (0, 2), (2, 1)], constant_values=fill)
    expected = [
        pooled(kind, padded, sliding(padded.shape, (2, 3), 2)),
        topi.testing.pool_grad_nchw(x, dy, *arguments),
        pooled(kind, x, adaptive(x.shape, 1)),
        pooled(kind, x, adaptive(x.shape, (2, 5))),
    ]
    for result, exact in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, exact.transpose(order), rtol=0, atol=2e-6)


@pytest.mark.llvm
def test_symbolic_image(rng):
    x = random_array(rng, (1, 2, 7, 21))
    X = tulle.placeholder((1, 2, tulle.var("h"), tulle.var("w")))
    for y, windows in [
        (topi.nn.pool(X, 3, 2, 1, "avg"), sliding(x.shape, 3, 2, 1)),
        (topi.nn.adaptive_pool(X, 4, "avg"), adaptive(x.shape, 4)),
    ]:
        exact = pooled("avg", x, windows)
        result = evaluate(y, {X: x}, "llvm", topi.generic.schedule_adaptive_pool, exact.shape)
        np.testing.assert_allclose(result, exact, rtol=0, atol=1e-6)


@pytest.mark.llvm
def test_a_fused_gradient_exports_with_a_free_batch(rng, tmp_path):
    @tulle.jit
    def step(x, dy):
        shifted = ops.bias_add(x, bias)
        return ops.relu_backward(shifted, ops.max_pool2d_backward(ops.relu(shifted), dy, 2))

    bias = random_array(rng, 3)
    x, dy = random_array(rng, (7, 3, 4, 10)), random_array(rng, (7, 3, 2, 5))
    step.export(tmp_path / "step.so", x[:6], dy[:6])
    dx, shifted = np.empty_like(x), x + bias[:, None, None]
    tulle.module.load(tmp_path / "step.so")["step"](x, dy, dx)
    expected = (shifted > 0) * pooled("max", np.maximum(shifted, 0), sliding(x.shape, 2), dy)
    np.testing.assert_array_equal(dx, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.max_pool2d(x, 7, padding=1), "kernel size is 7, but the padded height is"),
        (lambda x: ops.max_pool2d(x, 0), "kernel_size must be positive"),
        (lambda x: ops.avg_pool2d(x, 2, 0), "stride must be from 1"),
        (lambda x: ops.avg_pool2d(x, 2, padding=-1), "padding must be from 0"),
        (lambda x: ops.avg_pool2d(x, 3, padding=2), "padding is 2, but may be at most half"),
        (lambda x: ops.max_pool2d(x[0, 0], 2), "x must have 3 or 4 axes"),
        (lambda x: ops.adaptive_avg_pool2d(x, 0), "output_size must be from 1"),
        (lambda x: ops.adaptive_max_pool2d(x[:, :, :0], 2), "height of the input is 0"),
        (lambda x: ops.max_pool2d_backward(x, x, 2), r"dy must have .* \[1, 2, 2, 2\]"),
        (lambda x: ops.bias_add(x, x[0, 0, 0]), r"bias must have shape \(2,\)"),
        (lambda x: ops.bias_add(x, x[0, 0, 0], 4), "axis is 4"),
        (lambda x: ops.relu_backward(x, x[0]), "dy must have shape"),
        (lambda x: topi.nn.global_pool(like(x), "max", "CHWN"), "layout must be"),
        (lambda x: topi.nn.global_pool(like(x), "sum"), "pool_type must be"),
    ],
)
def test_bad_input(call, message):
    with raises(ValueError, message):
        call(np.ones((1, 2, 4, 5), "float32"))


@pytest.mark.llvm
@pytest.mark.every_vector_width
@pytest.mark.parametrize("width", [11, 31])
def test_strided_vectors_stay_inside_the_array(target, width):
    """The image ends where a page that cannot be read begins."""
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    memory = np.frombuffer(pages, "float32")
    x = memory[: mmap.PAGESIZE // 4][-width:].reshape(1, 1, 1, width)
    x[...] = np.arange(width)
    guard = ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    pool = tulle.jit(
        lambda x: (ops.max_pool2d(x, 1, 2), ops.max_pool2d(x, (1, 3), 2, (0, 1))), target=target
    )
    plain, padded = pool(x)
    np.testing.assert_array_equal(plain, x[..., ::2])
    np.testing.assert_array_equal(padded, np.minimum(plain + 1, width - 1))
