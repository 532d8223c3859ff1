"""The rule of each operator, against differences of the forward results."""

import numpy as np
import pytest

import operator_list
import tulle
from operator_list import Entry
from tulle import _core, ops
from tulle._jit import trees
from tulle._jit.run import run
from tulle._jit.trace import Trace

# Their results are never floating, so nothing flows through them.
DISCRETE = """all any argmax argmin bitwise_and bitwise_or bitwise_xor equal greater greater_equal
invert isfinite isinf isnan left_shift less less_equal logical_and logical_not logical_or
logical_xor not_equal right_shift"""
WITHOUT_RULES = {"lstm_backward", "extreme_matmul_backward", "line_positions", *DISCRETE.split()}
WITHOUT_RULES |= {"arange", "gather", "require"}  # Only ONNX models have them.
WITHOUT_RULES |= {"complex"}  # It only joins the parts of a literal.
WITHOUT_RULES |= {"combine", "fold", "column_fold"}  # The steps of other semirings.

HAS_RULES = {name: has_rules for name, is_node, has_rules in _core.list_operators() if is_node}

# They raise, which test_autograd.py checks.
REFUSED = ("lstm_backward", "max_pool2d_backward", "adaptive_max_pool2d_backward")

# With sparse operands these have the dense rules, between steps that `MORE` covers.
DENSE_ONLY = ("Arithmetic", "Functions", "Rounding", "Conditions", "Layers", "Scans", "Shapes")

M = (6, 7)


def more(group, call, *shapes, sparse=()):
    return Entry(f"More {group}", "", call, None, shapes, sparse, dense=not sparse)


def blended(y, dy, alpha):
    return ops.softmax(y, 0, alpha=alpha), ops.log_softmax_backward(y, dy, alpha=alpha)


MORE = [
    more("dense", lambda a, b, c: a * b / c - a, (2, 1, 3), (4, 1), ()),
    more("dense", ops.clip, M, (7,), (6, 1)),
    more("dense", lambda x, s: (ops.gelu(x, "tanh"), ops.leaky_relu(x, s), x**-2), M, (7,)),
    more("dense", lambda x: (x.prod((0, 2)), x.var((1, 2), ddof=1), x.max(), x.mean()), (2, 3, 2)),
    more("dense", lambda x: (x[::-2, 1:7:3], x[2:2], x[1, None], x.take([[1, 1], [-1, 0]])), M),
    more("dense", lambda x: x.transpose(1, 2, 0), (2, 3, 4)),
    more("dense", lambda x, a, b: ops.pad(x, (1, 2), constant_values=(a, b)), (2, 3), (), ()),
    more("dense", blended, M, M, ()),
    *(
        more("products", ops.matmul, *shapes)
        for shapes in [
            ((3,), (3,)),
            ((3,), (2, 3, 4)),
            ((2, 4, 3), (3,)),
            ((4, 3), (2, 3, 5)),
            ((2, 4, 3), (3, 5)),
            ((2, 1, 4, 3), (5, 3, 2)),
        ]
    ),
    more("masks", lambda A: A * (A > 0), M, sparse=[0]),
    more("factors", lambda A, x, y: (A @ x, y @ A, x @ A.T), M, (7,), (2, 3, 6), sparse=[0]),
    more("factors", lambda A, x: ops.sin(A).T @ x, M, (2, 6, 3), sparse=[0]),
    more(
        "factors",
        lambda A, x, alpha: ops.matmul(A, x, alpha=alpha, extended=True),
        *(M, (7, 2), ()),
        sparse=[0],
    ),
    more("sparse", lambda A, B: (A - B.T, A * B.T, ops.cos(A)), M, M[::-1], sparse=[0, 1]),
    more("sparse", lambda A, *x: [A.T * y for y in x], M, (7, 6), (6,), (7, 1), (1,), sparse=[0]),
]


def batches():
    found = {}
    for entry in [*operator_list.entries(), *MORE]:
        is_spgemm = entry.name == "matmul" and len(entry.matrices) == 2
        if entry.dtype != "float32" or entry.name in REFUSED or not entry.differentiable:
            continue
        if entry.dense:
            found.setdefault(f"{entry.group}-dense", []).append(entry._replace(sparse=()))
        if entry.matrices and entry.group not in DENSE_ONLY and not is_spgemm:
            found.setdefault(f"{entry.group}-sparse", []).append(entry)
    return found


BATCHES = batches()


def make_case(batch, target="llvm"):
    """A function of arrays, those of the sparse operands' values among them, and the arrays."""
    rng, arrays, patterns = np.random.default_rng(0), [], []
    for entry in batch:
        for i, shape in enumerate(entry.shapes):
            is_sparse = i in entry.matrices
            pattern = tulle.sparse(rng.random(shape) < 0.6, target=target) if is_sparse else None
            size = pattern.nnz if is_sparse else shape
            signs = 1 if entry.group == "Functions" else rng.choice([-1, 1], size)
            arrays.append(np.asarray(rng.uniform(0.2, 0.9, size) * signs))
            patterns.append(pattern)

    def function(*given):
        pairs = zip(patterns, given, strict=True)
        operands = (x if pattern is None else pattern.with_values(x) for pattern, x in pairs)
        return [entry.call(*(next(operands) for _ in entry.shapes)) for entry in batch]

    return function, arrays


def traced(function, arrays):
    trace = Trace()
    results = trace.follow(function, [trace.add_array(x, "x") for x in arrays], {})
    return trace.graph(trace.outputs(results)), trace.operands


def test_every_operator_has_rules_or_is_known_to_have_none():
    assert {name for name, has_rules in HAS_RULES.items() if not has_rules} == WITHOUT_RULES


@pytest.mark.llvm
def test_the_cases_reach_every_rule():
    graphs = [traced(*make_case(batch))[0] for batch in BATCHES.values()]
    reached = {name for graph in graphs for name, *_ in graph.pruned(graph.outputs)[0].nodes}
    # Only gradients give the first, and only `torch.no_grad()` the second.
    assert sorted(HAS_RULES.keys() - WITHOUT_RULES - reached) == ["count", "detach"]


@pytest.mark.llvm
@pytest.mark.parametrize("name", BATCHES)
def test_gradcheck(name):
    torch = pytest.importorskip("torch")
    function, arrays = make_case(BATCHES[name])
    jitted = tulle.jit(function)

    def loss(*tensors):
        """One number, so that there is one backward graph to compile."""
        total, generator = 0 * tensors[0].sum(), torch.Generator().manual_seed(0)
        for result in trees.leaves(jitted(*tensors)):
            y = result.torch_values() if isinstance(result, tulle.SparseMatrix) else result
            total = total + (y * torch.rand(y.shape, generator=generator)).sum()
        return total

    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    options = {"atol": 1e-6, "rtol": 1e-5, "fast_mode": True, "check_undefined_grad": False}
    assert torch.autograd.gradcheck(loss, tensors, **options)


@pytest.mark.products
def test_the_gradients_of_products_without_pytorch(target, rng):
    mask = rng.random((6, 7)) < 0.5
    A, w = tulle.sparse(mask, target=target), np.where(mask, rng.standard_normal(mask.shape), 0)
    x, dy, dz = rng.standard_normal((7, 3)), rng.standard_normal((6, 3)), rng.random((3, 6))
    graph, operands = traced(
        lambda v, x: (A.with_values(v) @ x, x.T @ A.with_values(v).T), [w[mask], x]
    )
    backward, sources, *_ = graph.backward((0, 1), None)
    known = {"input": operands, "gradient": [dy, dz]}
    dv, dx = run(backward, [known[kind][i] for kind, i in sources])
    np.testing.assert_allclose(dv, ((dy + dz.T) @ x.T)[mask], atol=1e-13)
    np.testing.assert_allclose(dx, w.T @ (dy + dz.T), atol=1e-13)


@pytest.mark.products
def test_take_backward(target):
    dy = np.arange(8, dtype="float32").reshape(4, 2)
    with tulle.target.create(target):
        found = ops.take_backward(dy, np.array([2, 0, -2, 0]), 4)
        assert found.tolist() == [[8, 10], [0, 0], [4, 6], [0, 0]]
        for wrong in (4, -5):
            with pytest.raises(tulle.Error, match=rf"indices\[2\] is {wrong}"):
                ops.take_backward(dy, np.array([2, 0, wrong, 0]), 4)
