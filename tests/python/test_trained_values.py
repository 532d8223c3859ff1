"""A matrix follows the tensor that it was made from, or refuses. Nothing else can change one."""

import copy
import pickle

import numpy as np
import pytest

import tulle
from support import raises
from tulle import ops

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

# One edge reaches each node, or with PARALLEL, two edges reach the first.
LOOPS, PARALLEL = [[0, 1, 2], [0, 1, 2]], [[0, 0, 1], [0, 0, 1]]

VIEWS = {
    "with_values": lambda p, target: tulle.from_edges(LOOPS, 3, target=target).with_values(p),
    "weights": lambda p, target: tulle.from_edges(LOOPS, 3, p, target=target),
    "astype": lambda p, target: VIEWS["weights"](p, target).astype("float64").T,
    "to": lambda p, target: tulle.from_edges(LOOPS, 3, p).to(target),
}


@pytest.mark.products
@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.host_too
def test_a_matrix_made_once_trains(target, name):
    p = torch.nn.Parameter(torch.ones(3))
    matrix, optimiser = VIEWS[name](p, target), torch.optim.SGD([p], 0.25)
    for _ in range(3):
        optimiser.zero_grad()
        (matrix @ torch.ones(3) - 9).square().sum().backward()
        optimiser.step()
    assert p.tolist() == [8, 8, 8]  # Each step halves the distance to 9.
    assert matrix.detach().diagonal().tolist() == [8, 8, 8]


@pytest.mark.llvm
@pytest.mark.parametrize(
    "clone", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("name", VIEWS)
def test_a_frozen_parameter_is_followed_also_in_a_copy(name, clone):
    p = torch.nn.Parameter(torch.ones(3), requires_grad=False)
    p, matrix = clone((p, VIEWS[name](p, "llvm")))
    p.data.fill_(7)
    assert (matrix @ torch.ones(3)).tolist() == [7, 7, 7]
    np.testing.assert_array_equal(matrix @ np.ones(3), np.full(3, 7.0), strict=True)
    p.requires_grad_()
    (matrix @ torch.ones(3)).sum().backward()
    assert p.grad.tolist() == [1, 1, 1]


@pytest.mark.llvm
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_each_parallel_edge_follows_its_weight(clone):
    p = torch.nn.Parameter(torch.ones(3))
    p, matrix = clone((p, tulle.from_edges(PARALLEL, 2, p).astype("float64")))
    p.data.copy_(torch.tensor([2, 5, 3]))
    assert ops.matmul(matrix, torch.ones(2), reduce="max").tolist() == [5, 3]


@pytest.mark.llvm
@pytest.mark.parametrize("is_trained", [True, False])
def test_a_computed_matrix_refuses_once_its_source_has_changed(is_trained):
    p, x = torch.nn.Parameter(torch.ones(3), is_trained), torch.ones(3)
    eye = tulle.sparse(np.eye(3, dtype="float32"))
    live = eye.with_values(p)
    computed = [ops.relu(live * 2).T, eye.scale_rows(p) * 2, live + eye]
    with torch.no_grad():
        snapshot = live * 2
    for _ in range(2):
        assert [(matrix @ x).tolist() for matrix in computed] == [[2, 2, 2]] * 3
    p.data += 1
    for matrix in computed:
        with raises(ValueError, "has changed since"):
            matrix @ x
        with torch.no_grad(), raises(ValueError, "has changed since"):
            matrix.toarray()
        assert matrix.detach().data.tolist() == [2, 2, 2]
    assert (snapshot @ x).tolist() == [2, 2, 2]


@pytest.mark.llvm
@pytest.mark.parametrize("fused", [False, True])
def test_values_that_pytorch_computed_are_refused_after_a_step(fused):
    p = torch.nn.Parameter(torch.ones(3))
    matrix = tulle.sparse(np.eye(3, dtype="float32")).with_values(p + 1)
    (matrix @ torch.ones(3)).sum().backward()
    torch.optim.SGD([p], 1, fused=fused).step()
    with torch.no_grad(), raises(ValueError, "Compute it again after each step"):
        matrix @ torch.ones(3)


@pytest.mark.llvm
def test_a_parameter_that_its_module_has_replaced():
    eye, layer = tulle.sparse(np.eye(3, dtype="float32")), torch.nn.Linear(2, 3)
    of_a_view, of_the_bias = eye.with_values(layer.weight[:, 0]), eye.with_values(layer.bias)
    layer.double()
    torch.testing.assert_close(of_the_bias @ torch.ones(3), layer.bias.data)
    with raises(ValueError, "has been replaced"):
        of_a_view @ torch.ones(3)
    layer.load_state_dict(torch.nn.Linear(2, 3).state_dict(), assign=True)
    with raises(ValueError, "has been replaced"):
        of_the_bias @ torch.ones(3)


@pytest.mark.llvm
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_of_what_was_computed_from_a_frozen_parameter(clone):
    p = torch.nn.Parameter(torch.full((3,), 2.0), requires_grad=False)
    eye = tulle.sparse(np.eye(3, dtype="float32"))
    p, *matrices = clone((p, eye.scale_rows(p), eye.with_values(p[:]), eye @ eye.with_values(p)))
    assert [(matrix @ torch.ones(3)).tolist() for matrix in matrices] == [[2, 2, 2]] * 3
    p.data.fill_(7)
    for matrix in matrices:
        with raises(ValueError, "has changed since"):
            matrix @ torch.ones(3)


@pytest.mark.llvm
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_no_view_reaches_a_matrixs_own_memory():
    dense = np.arange(1.0, 7).reshape(2, 3)
    matrix = tulle.sparse(dense)
    forms = [matrix.to_csr(), matrix.to_csc(), matrix.to_coo(), matrix.to_bsr((1, 1))]
    for array in (array for form in forms for array in form[:3]):
        torch.from_dlpack(array).fill_(99)
    for array in (matrix.data, matrix.indices, matrix.indptr, matrix.T.data):
        torch.from_numpy(array).fill_(99)
    np.testing.assert_array_equal(matrix.toarray(), dense)
    np.testing.assert_array_equal(matrix.to_scipy("csc").toarray(), dense)
    np.testing.assert_array_equal(matrix @ np.eye(3), dense)


class Holder(torch.nn.Module):
    def __init__(self, make):
        super().__init__()
        self.pattern, self.values = tulle.sparse(torch.eye(3)), torch.nn.Parameter(torch.ones(3))
        self.held = make and make(self.pattern.with_values(self.values))

    def forward(self, x):
        return (self.pattern.with_values(self.values) if self.held is None else self.held) @ x


@pytest.mark.parametrize("make", [lambda W: W, lambda W: W * 1])
def test_functional_call_refuses_a_matrix_that_would_miss_its_parameters(make):
    model, x, other = Holder(make), torch.ones(3), {"values": torch.full((3,), 2.0)}

    def call(parameters):
        return torch.func.functional_call(model, parameters, x)

    for attempt in (call, make_fx(call), torch.compile(call, backend="aot_eager")):
        with pytest.raises(tulle.error.ValueError, match="inside forward"):
            attempt(other)
    assert call(dict(model.named_parameters())).tolist() == model(x).tolist() == [1, 1, 1]
    assert torch.func.functional_call(Holder(None), other, x).tolist() == [2, 2, 2]


def test_a_trace_of_functional_call_with_the_modules_own_parameters_reaches_its_matrix():
    model, x = Holder(lambda W: W), torch.ones(3)
    traced = make_fx(lambda p, x: torch.func.functional_call(model, p, x), tracing_mode="fake")(
        dict(model.named_parameters()), x
    )
    assert traced({"values": torch.full((3,), 2.0)}, x).tolist() == [2, 2, 2]
