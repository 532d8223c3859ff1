"""`make_fx`, `torch.export` and `torch.compile` see Tulle's calls."""

import numpy as np
import pytest

import tulle
from support import raises, run_python
from tulle import ops

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

DENSE = np.float32([[1, 0, 2, 0], [0, 0, 3, 0], [4, 5, 0, 6]])
STORED = torch.tensor(DENSE != 0)


class Network(torch.nn.Module):
    """Of [rows, 4] and [3, 2]. With `is_dense`, the same in PyTorch alone."""

    def __init__(self, target="llvm", is_dense=False):
        super().__init__()
        self.values = torch.nn.Parameter(torch.linspace(-1, 2, 6))
        self.fixed = tulle.sparse(DENSE, target=target)
        self.trained = self.fixed.with_values(self.values)
        self.is_dense = is_dense

    def forward(self, x, q):
        if self.is_dense:
            fixed, trained = (
                torch.tensor(DENSE),
                torch.zeros(3, 4).masked_scatter(STORED, self.values),
            )
            scores = (trained * (q @ (fixed.T @ q).T) / 50).masked_fill(~STORED, -torch.inf)
            return (x @ fixed.T + 1).relu(), scores.softmax(1) @ x.T, (2 * trained).sum(0)
        scores = ops.sddmm(self.trained, q, self.fixed.T @ q) / 50
        doubled = self.fixed.with_values(self.values * 2)
        return ops.relu(x @ self.fixed.T + 1), ops.softmax(scores) @ x.T, doubled.sum(axis=0)


def inputs(rows, seed):
    generator = torch.Generator().manual_seed(seed)
    return [
        torch.randn(shape, generator=generator).requires_grad_() for shape in ((rows, 4), (3, 2))
    ]


def outcome(function, values, given):
    results = function(*given)
    return results, torch.autograd.grad(sum(y.sin().sum() for y in results), [values, *given])


def assert_right(function, values, rows):
    reference, given = Network(is_dense=True), inputs(rows, 1)
    with torch.no_grad():
        values += 0.25
        reference.values.copy_(values)
    torch.testing.assert_close(
        outcome(function, values, given), outcome(reference, reference.values, given)
    )


@pytest.mark.products
@pytest.mark.host_too
def test_make_fx(target):
    network = Network(target)
    assert_right(make_fx(network)(*inputs(5, 0)), network.values, rows=7)


@pytest.mark.llvm
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compile_with_one_graph(backend):
    torch.compiler.reset()
    network = Network()
    compiled = torch.compile(network, fullgraph=True, backend=backend, dynamic=True)
    for rows in (5, 7):
        assert_right(compiled, network.values, rows)


@pytest.mark.llvm
def test_operands_keep_their_order_from_the_first_compilation_on():
    script = """
        import torch, tulle
        A = tulle.sparse([[1.0, 2], [0, 3]], dtype="float32")
        both = lambda x: torch.stack([A @ x, x @ A, (A - x)[0], (x - A)[0], (A > x)[0]])
        print(torch.compile(both, fullgraph=True, backend="eager")(torch.tensor([1.0, 1])).tolist())
    """
    assert run_python("-c", script) == str(
        [[3.0, 3.0], [1.0, 5.0], [0.0, 1.0], [0.0, -1.0], [0.0, 1.0]]
    )


@pytest.mark.llvm
def test_compiled_code_tells_matrices_and_numbers_apart():
    def function(matrix, x, scale):
        return ops.matmul((matrix * 2).T, x, alpha=scale) + matrix.shape[0], matrix.with_values(
            x[0]
        )

    compiled, x = torch.compile(function, fullgraph=True, backend="aot_eager"), torch.rand(3, 6)
    for dense, scale in [(DENSE, 2.0), (DENSE[::-1] * 3, 2.0), (DENSE, 5.0)]:
        product, matrix = compiled(tulle.sparse(dense), x, scale)
        torch.testing.assert_close(product, 2 * scale * torch.tensor(dense.T) @ x + 3)
        np.testing.assert_array_equal(matrix.toarray()[dense != 0], x[0])


@pytest.mark.llvm
def test_jit_functions_and_parallel_edges():
    graph, bias = tulle.from_edges([[0, 0, 1], [2, 2, 2]], 3), np.float32([1, 2, 3])
    function = tulle.jit(lambda x, w: ops.matmul(graph.with_edge_values(w), x, reduce="max") + bias)
    examples = torch.ones(3), torch.ones(3)
    traced = [
        make_fx(lambda *x: function(*x), tracing_mode=how)(*examples)
        for how in ("real", "symbolic")
    ]
    for whole in (True, False):
        torch.compiler.reset()
        compiled = torch.compile(lambda *x: function(*x), fullgraph=whole, backend="aot_eager")
        assert compiled(torch.tensor([4.0, 1, 0]), torch.tensor([1.0, 2, 3])).tolist() == [1, 2, 11]
    for graph_module in traced:
        assert graph_module(torch.tensor([4.0, 1, 0]), torch.tensor([1.0, 2, 3])).tolist() == [
            1,
            2,
            11,
        ]


@pytest.mark.llvm
def test_an_exported_program_trains_the_parameter_that_a_matrix_holds():
    network = Network()
    program = torch.export.export(network, tuple(inputs(5, 0)))
    assert_right(program.module(), network.values, rows=5)


@pytest.mark.llvm
def test_an_exported_program_runs_in_another_process(tmp_path):
    class Layer(torch.nn.Module):
        matrix = tulle.sparse(DENSE)

        def forward(self, x):
            return tulle.linalg.scale(2, ops.tanh(x @ self.matrix.T)[:, 0])

    program = torch.export.export(
        Layer(), (torch.ones(5, 4),), dynamic_shapes=({0: torch.export.Dim("rows", min=2)},)
    )
    torch.export.save(program, tmp_path / "layer.pt2")
    script = """
        import sys, torch, tulle.torch
        print(*torch.export.load(sys.argv[1]).module()(torch.eye(4)[:3] / 4).tolist())
    """
    found = np.float32(run_python("-c", script, tmp_path / "layer.pt2").split())
    np.testing.assert_allclose(found, 2 * np.tanh(DENSE[0, :3] / 4), rtol=1e-6)


@pytest.mark.llvm
def test_what_a_tracer_would_miss_is_refused():
    matrix = tulle.sparse(np.eye(3, dtype="float32"))
    a = tulle.placeholder((3,))
    b = tulle.compute((3,), lambda i: a[i] + 1)
    built = tulle.build(tulle.create_schedule(b.op), [a, b], "llvm")
    for call in (
        lambda x: ops.matmul(matrix, x, out=torch.empty(3)),
        lambda x: tulle.linalg.cg(matrix, x).x,
        lambda x: tulle.sparse(x[None]) @ x,
        lambda x: built(x, torch.empty(3)),
    ):
        with raises(ValueError, "PyTorch is tracing"):
            make_fx(call)(torch.ones(3))
    with raises(ValueError, "depend on a comparison"):
        make_fx(lambda x: (matrix.with_values(x) > 0) @ x)(torch.ones(3))
    traced = make_fx(lambda x: ops.reshape(x, (3, 2)))(torch.ones(6))
    with raises(ValueError, r"traced for an operand of float32\[6\]"):
        traced(torch.ones(8))
