"""Whatever is passed to a public function, it works or raises a tulle.Error that is not a bug."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import tulle
from support import evaluate, raises, run_python
from tulle import topi

WRONG = [
    *(None, True, -1, 0, 2**31, 2**63 - 1, -(2**63), 10**5000, 2.5, float("nan"), 1j),
    *("", "text", "\udc80", b"bytes", [], [None], (2**62, 2**62), [[1]], {}, {1: 2}),
    *(object(), np.zeros(2), np.float32(1), tulle.var("x", "float32")),
    *(tulle.placeholder((2,)), tulle.reduce_axis((0, 2)), tulle.placeholder((2, 2))[0]),
]


def row_sum(data, indptr, row):
    p = tulle.reduce_axis((indptr[row], indptr[row + 1]))
    return tulle.sum(data[p], p)


def fresh():
    v = SimpleNamespace(A=tulle.placeholder((8, 8)), k=tulle.reduce_axis((0, 8)))
    v.B = tulle.compute((8, 8), lambda i, j: v.A[i, j] + 1)
    v.C = tulle.compute((8, 8), lambda i, j: tulle.sum(v.B[i, v.k] * v.A[v.k, j], v.k))
    v.s = tulle.create_schedule(v.C.op)
    v.i, v.j = v.C.op.axis
    v.W = [tulle.placeholder((9,), dtype) for dtype in ("float32", "int32", "int32")]
    v.csr, v.bias = tulle.contrib.sparse.placeholder((8, 8)), tulle.placeholder((8,))
    v.y = tulle.compute((8,), lambda i: row_sum(v.W[0], v.W[2], i))
    v.ragged = tulle.create_schedule(v.y.op)
    v.init = tulle.compute((1, 8), lambda t, j: 0.0)
    v.update = tulle.compute((8, 8), lambda t, j: v.A[t - 1, j])
    return v


def packed(ins, outs):
    return tulle.call_packed("f", *ins, *outs)


# Each is a valid call: the function, then its arguments.
CALLS = {
    "var": lambda v: (tulle.var, "n", "int32"),
    "const": lambda v: (tulle.const, 1, "int8"),
    "convert": lambda v: (tulle.convert, 1),
    "min_value": lambda v: (tulle.min_value, "int8"),
    "placeholder": lambda v: (tulle.placeholder, (2,), "int8", "A"),
    "subscript": lambda v: (v.A, 0, 0),
    "getitem": lambda v: (v.A.__getitem__, (0, 0)),
    "add": lambda v: (v.i.__add__, 1),
    "shift": lambda v: (v.i.__rlshift__, 1),
    "astype": lambda v: (v.i.astype, "int8"),
    "power": lambda v: (tulle.power, v.i, 2),
    "floordiv": lambda v: (tulle.floordiv, -(2**63), 2),
    "if_then_else": lambda v: (tulle.if_then_else, v.i < 1, 1, 2),
    "all": lambda v: (tulle.all, v.i < 1, True),
    "compute": lambda v: (tulle.compute, (2,), lambda i: i, "B", "tag", {}),
    "fcompute": lambda v: (lambda value: tulle.compute((2,), lambda i: value), 1),
    "reduce_axis": lambda v: (tulle.reduce_axis, (0, 2), "k"),
    "sum": lambda v: (tulle.sum, v.A[0, v.k], v.k, v.k > 0),
    "max": lambda v: (tulle.max, v.A[0, v.k], v.k, v.k > 0),
    "comm_reducer": lambda v: (tulle.comm_reducer, tulle.max, lambda t: 0, "name"),
    "reducer": lambda v: (tulle.comm_reducer(tulle.max, lambda t: 0), v.A[0, v.k], v.k, v.k > 0),
    "scan": lambda v: (tulle.scan, v.init, v.update, v.A, [], "scan", "", None),
    "extern": lambda v: (tulle.extern, (2,), [v.A], packed, "E", "int8", None, None, "", None),
    "call_packed": lambda v: (tulle.call_packed, "f", 1),
    "get_global_func": lambda v: (lambda name: tulle.get_global_func(name, True), "f"),
    "decl_buffer": lambda v: (tulle.decl_buffer, (2,), "int8", "b", None, [1], 0, "", 8, 0, ""),
    "create_schedule": lambda v: (tulle.create_schedule, v.C.op),
    "stage": lambda v: (v.s.__getitem__, v.C),
    "cache_read": lambda v: (v.s.cache_read, v.A, "local", [v.C], (1, 0)),
    "cache_write": lambda v: (v.s.cache_write, v.C, "local", (1, 0)),
    "rfactor": lambda v: (v.s.rfactor, v.C, v.k, 0),
    "segment": lambda v: (v.ragged.segment, v.y, 4),
    "thread_axis": lambda v: (tulle.thread_axis, (0, 8), "threadIdx.x", "tx"),
    "bind": lambda v: (v.s[v.C].bind, v.i, tulle.thread_axis("threadIdx.x")),
    "bind vthread": lambda v: (v.s[v.C].bind, v.i, tulle.thread_axis("vthread")),
    "set_store_predicate": lambda v: (v.s[v.C].set_store_predicate, v.i < 1),
    "cuda": lambda v: (tulle.target.cuda, "unknown", ["-unchecked"]),
    "split": lambda v: (v.s[v.C].split, v.i, 2, None, "auto"),
    "nparts": lambda v: (v.s[v.C].split, v.i, None, 2),
    "tile": lambda v: (v.s[v.C].tile, v.i, v.j, 2, 2),
    "fuse": lambda v: (v.s[v.C].fuse, v.i, v.j),
    "reorder": lambda v: (v.s[v.C].reorder, v.j, v.i),
    "balance": lambda v: (v.s[v.C].balance, v.i, v.i, 2),
    "vectorize": lambda v: (v.s[v.C].vectorize, v.j),
    "partial_reduce": lambda v: (v.s[v.C].partial_reduce, v.k),
    "prefetch": lambda v: (v.s[v.C].prefetch, v.A, v.k, 2),
    "compute_at": lambda v: (v.s[v.B].compute_at, v.s[v.C], v.i),
    "lower": lambda v: (tulle.lower, v.s, [v.A, v.C], "f", {}, True, "llvm"),
    "lower args": lambda v: (lambda extra: tulle.lower(v.s, [v.A, v.C, extra]), v.B),
    "build": lambda v: (tulle.build, v.s, [v.A, v.C], "llvm", "llvm", "f", {}),
    "enabled": lambda v: (tulle.module.enabled, "llvm"),
    "context": lambda v: (tulle.context, "llvm", 0),
    "array": lambda v: (tulle.nd.array, [1], tulle.cpu()),
    "empty": lambda v: (tulle.nd.empty, (1,), "int8", tulle.cpu()),
    "from_dlpack": lambda v: (tulle.nd.from_dlpack, np.zeros(1)),
    "copyfrom": lambda v: (tulle.nd.empty((2,)).copyfrom, [1, 2]),
    "copyto": lambda v: (tulle.nd.empty((2,)).copyto, tulle.cpu()),
    "sparse_dense": lambda v: (topi.nn.sparse_dense, v.A, *v.W, False),
    "sparse_transpose": lambda v: (topi.nn.sparse_transpose, *v.W, 8),
    "sparse_add": lambda v: (topi.nn.sparse_add, v.A, *v.W),
    "spmm": lambda v: (topi.sparse.spmm, *v.W, v.A),
    "csrmm": lambda v: (topi.sparse.csrmm, v.csr, v.A, v.bias),
    "dense": lambda v: (topi.sparse.dense, v.A, v.csr, v.bias),
    "entries": lambda v: (topi.sparse.formats.CompressedRows(*v.W).entries, 0, 0),
    "schedule_spmm": lambda v: (topi.generic.schedule_spmm, [v.C]),
    "get_const_tuple": lambda v: (topi.util.get_const_tuple, (1, 2)),
    "sparse.placeholder": lambda v: (
        tulle.contrib.sparse.placeholder,
        (2, 2),
        1,
        "int8",
        "A",
        None,
    ),
    "sparse.array": lambda v: (tulle.contrib.sparse.array, np.eye(2), tulle.cpu(), (2, 2), "csr"),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.llvm] if name == "build" else []) for name in CALLS],
)
def test_each_argument_replaced_by_each_wrong_value(name):
    function, *valid = CALLS[name](fresh())
    function(*valid)
    refused = 0
    for position in range(len(valid)):
        for wrong in WRONG:
            function, *arguments = CALLS[name](fresh())
            arguments[position] = wrong
            try:
                function(*arguments)
            except (tulle.error.TypeError, tulle.error.ValueError, tulle.error.MemoryError):
                refused += 1
    assert refused > 0


@pytest.mark.parametrize(
    ("mistake", "kind", "match"),
    [
        (lambda v: tulle.placeholder((2, -1)), ValueError, r"shape\[1\] must not be negative"),
        (lambda v: tulle.placeholder((2,), "float"), TypeError, "dtype must be one of.*'float'"),
        (lambda v: tulle.compute((2, 2), lambda i: i), TypeError, "fcompute must take 2"),
        (lambda v: tulle.compute((2,), lambda i: None), TypeError, "result of fcompute.*None"),
        (lambda v: tulle.compute((2,), lambda i: v.A[i]), ValueError, "needs 2 subscript"),
        (lambda v: tulle.placeholder((1,) * 65), ValueError, "shape has 65 axes"),
        (lambda v: v.A[0, 0.5], TypeError, "subscript 1 must be an integer"),
        (lambda v: tulle.exp(v.A), TypeError, "whole tensor"),
        (lambda v: list(v.A), TypeError, "cannot be iterated"),
        (lambda v: v.s[v.C].split(v.i), TypeError, "either factor or nparts"),
        (lambda v: v.s[v.B].compute_at(v.C, v.i), TypeError, r"parent must be a stage"),
        (lambda v: tulle.thread_axis("thread.x"), ValueError, "tag must be 'blockIdx.x' or"),
        (lambda v: tulle.thread_axis("vthread", "cthread"), TypeError, "two tags"),
        (lambda v: tulle.thread_axis((1, 8), "threadIdx.x"), ValueError, "dom must start at 0"),
        (lambda v: tulle.thread_axis("blockIdx.x").var, ValueError, "only threadIdx"),
        (lambda v: v.s[v.C].bind(v.i, "threadIdx.x"), TypeError, "must be a thread_axis"),
        (lambda v: v.s[v.B].bind(v.i, tulle.thread_axis("vthread")), ValueError, "not a loop of"),
        (lambda v: tulle.build(v.s), TypeError, "build: args must be a list"),
    ],
)
def test_messages_name_the_argument_and_the_cause(mistake, kind, match):
    with raises(kind, match):
        mistake(fresh())


def test_an_expression_that_is_too_deep(target):
    A = tulle.placeholder((1,))

    def nested(depth):
        value = A[0]
        for _ in range(depth):
            value = value * A[0] + 1
        return tulle.compute((1,), lambda _: value)

    assert evaluate(nested(200), {A: np.ones(1, "float32")}, target).tolist() == [201]
    with raises(ValueError, "deep"):
        nested(100_000)


def run_or_refuse(definition):
    """Runs in an interpreter of its own, so that a crash or a hang fails one test only."""
    script = f"""
        import numpy, tulle
        A = tulle.placeholder((1,))
        try:
            {definition}
            out = numpy.zeros(1, "float32")
            tulle.build(tulle.create_schedule(B.op), [A, B])(numpy.ones(1, "float32"), out)
            print(out[0])
        except tulle.error.ValueError:
            print("refused")
    """
    return run_python("-c", script)


@pytest.mark.llvm
def test_a_long_chain_of_operations():
    definition = """
            B = A
            for _ in range(10_000):
                B = tulle.compute((1,), lambda i: -B[i])
    """
    assert run_or_refuse(definition) in ("1.0", "refused")


@pytest.mark.llvm
def test_an_expression_that_reuses_its_parts():
    definition = """
            root = A[0]
            for _ in range(60):
                root = (root + 4 / root) / 2
            B = tulle.compute((1,), lambda _: root)
    """
    assert run_or_refuse(definition) in ("2.0", "refused")


def test_a_list_that_contains_itself():
    cycle = []
    cycle.append(cycle)
    with raises(ValueError, "contains itself"):
        tulle.convert(cycle)


def test_the_package_shows_only_its_public_names():
    # These two appear on first use. In __all__, they would make `import *` need their packages.
    shown = {name for name in vars(tulle) if not name.startswith("_")} - {"torch", "onnx"}
    assert shown == set(tulle.__all__)
    for name in tulle.__all__:
        value = getattr(tulle, name)
        assert not inspect.isfunction(value) or value.__doc__, name
