"""Masks from other tools, regrowing, and the gradient of a whole weight."""

import copy
from functools import partial

import pytest

import tulle

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn.utils import parametrize, prune  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from pruned_models import WIDTH, Masked, assert_same_outputs, batch, network, train  # noqa: E402
from tulle.torch import SparseLinear, dense_gradients, masks, sparsify  # noqa: E402

pytestmark = pytest.mark.llvm

ADAM = partial(torch.optim.Adam, lr=0.01, eps=1e-4)


class TimesMask(nn.Module):
    def __init__(self, mask):
        super().__init__()
        self.register_buffer("mask", mask)

    def forward(self, weight):
        return weight * self.mask


def by_tulle(model, chosen):
    sparsify(model, masks=chosen, report=None)


def by_prune(model, chosen):
    for name, mask in chosen.items():
        prune.custom_from_mask(model[int(name[0])], "weight", mask)


def by_parametrization(model, chosen):
    for name, mask in chosen.items():
        parametrize.register_parametrization(model[int(name[0])], "weight", TimesMask(mask))


def random_masks(density):
    return {
        name: torch.randperm(rows * WIDTH).view(rows, WIDTH) < density * rows * WIDTH
        for name, rows in (("0.weight", WIDTH), ("2.weight", 8))
    }


def move(reference, chosen):
    """What comes back starts at zero, with its optimiser's state."""
    for weight, old, new in zip(reference.weights, reference.masks, chosen.values(), strict=True):
        weight.data *= old.bool() & new
        for x in reference.optimiser.state[weight].values():
            if x.ndim:
                x *= old
        old.copy_(new)


@pytest.mark.parametrize("tool", [by_tulle, by_prune, by_parametrization])
@pytest.mark.parametrize("first", [0.2, 0.8])
def test_entries_move_with_their_optimisers_state(tool, first):
    model = network()
    reference, optimiser = Masked(model, ADAM), ADAM(model.parameters())
    train(model, optimiser)
    reference.train()
    for step, density in enumerate([first, first, 0.3]):
        chosen = random_masks(density)
        (by_tulle if step else tool)(model, chosen)
        sparsify(model, report=None)
        move(reference, chosen)
        assert isinstance(model[0], SparseLinear) == (density < 0.5)
        assert_close(masks(model), chosen)
        train(model, optimiser)
        reference.train()
        assert_same_outputs(model, reference.model)


def test_a_sparsifier_of_pytorch_gives_the_pattern():
    pruning = pytest.importorskip("torch.ao.pruning")
    model, sparsifier = network(), pruning.WeightNormSparsifier(0.75, (1, 1), 1)
    optimiser = ADAM(model.parameters())
    sparsifier.prepare(model, [{"tensor_fqn": "0.weight"}])
    sparsifier.step()
    model[0].parametrizations.weight.original.data[0] = 0
    expected, mask = model(batch()), model[0].parametrizations.weight[0].mask.bool()
    assert_close(sparsify(model, report=None)(batch()), expected)
    assert_close(masks(model), {"0.weight": mask})
    before = model[0].values.clone()
    train(model, optimiser)
    assert (model[0].values != before).all()


def test_a_sparsity_applies_to_the_layers_without_a_mask():
    model, mask = network(), torch.eye(WIDTH)
    found = masks(sparsify(model, 0.75, masks={"0": mask}, report=None))
    assert [int(each.sum()) for each in found.values()] == [WIDTH, 2 * WIDTH]


@pytest.mark.parametrize("tool", [by_tulle, by_prune, by_parametrization])
def test_dense_gradients_add_up_and_leave_the_usual_ones(tool):
    model, chosen = network(), random_masks(0.2)
    reference = Masked(model, ADAM)
    move(reference, chosen)
    tool(model, chosen)
    sparsify(model, report=None)(batch())
    with dense_gradients(model) as gradients:
        for each in (model, reference.model):
            for step in range(2):
                each(batch(step)).square().sum().backward()
            (each[0].weight - 1).square().sum().backward()
    expected = {name: reference.model.get_parameter(name).grad for name in chosen}
    assert_close(model[0].values.grad[0], expected["0.weight"][chosen["0.weight"]])
    model(batch()).sum().backward()
    assert_close(gradients, expected)


def test_dense_gradients_of_a_convolution_and_attention():
    dense = nn.Sequential(nn.Conv2d(96, WIDTH, 2), nn.TransformerEncoderLayer(WIDTH, 2, 8, 0))
    model = sparsify(copy.deepcopy(dense), 0.9, report=None)
    dense.load_state_dict(model.state_dict())
    x = torch.randn(1, 96, 3, 3)
    with dense_gradients(model) as gradients:
        for each in (model, dense):
            each[1](each[0](x).flatten(2).permute(2, 0, 1)).sin().sum().backward()
    expected = {name: part.grad for name, part in dense.named_parameters() if part.ndim > 1}
    assert_close(gradients, expected, atol=1e-4, rtol=1e-4)


def test_dense_gradients_of_a_model_that_was_compiled_before():
    model, dense = network(0, 0.9), network()
    dense.load_state_dict(model.state_dict())
    compiled = torch.compile(model, backend="aot_eager")
    compiled(batch())
    with dense_gradients(model) as gradients:
        for each in (compiled, dense):
            each(batch()).sum().backward()
    assert_close(gradients, {"0.weight": dense[0].weight.grad, "2.weight": dense[2].weight.grad})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"1.weight": torch.ones(3)}, "no such weight"),
        ({"2.weight": torch.ones(WIDTH, 8)}, r"the weight's shape \(8, 384\)"),
        ({"2.weight": torch.full((8, WIDTH), 0.5)}, "only zeros and ones"),
        ({"2.weight": [True]}, "must be a tensor"),
        ({"0": torch.ones(WIDTH, WIDTH)}, "differs from the mask for another name"),
        ({"3.weight": torch.ones(2, 8)}, "computed by a hook"),
    ],
)
def test_a_wrong_mask_raises_and_changes_nothing(given, cause):
    model = network().append(nn.utils.spectral_norm(nn.Linear(8, 2)))
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(tulle.Error, match=cause):
        sparsify(model, masks={"0.weight": torch.eye(WIDTH), **given})
    assert_close(model.state_dict(), before, atol=0, rtol=0)
