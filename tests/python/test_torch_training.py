"""Optimisers, averages and several processes, against a dense model that is masked by hand."""

import copy
import os
from functools import partial
from pathlib import Path

import pytest

import tulle
from support import run_python

torch = pytest.importorskip("torch")

from torch import nn, optim  # noqa: E402
from torch.optim import swa_utils  # noqa: E402

from pruned_models import WIDTH, Masked, assert_same_outputs, batch, network, train  # noqa: E402
from tulle.torch import compact_state_dict, sparsify  # noqa: E402

pytestmark = pytest.mark.llvm

# A large epsilon keeps rounding in the smallest gradients from deciding a step.
ADAM = partial(optim.AdamW, lr=0.01, eps=1e-4, fused=True)
OPTIMISERS = [
    ADAM,
    partial(optim.Adam, lr=0.01, eps=1e-4, foreach=True, amsgrad=True),
    partial(optim.SGD, lr=0.5, momentum=0.9, weight_decay=0.01),
    partial(optim.Adagrad, lr=0.01, eps=1e-4),
]


def prune(model, sparsity):
    return sparsify(model, sparsity, report=None)


@pytest.mark.parametrize("make", OPTIMISERS)
@pytest.mark.parametrize("steps_before", [0, 2])
def test_an_optimiser_follows_pruning_in_steps(make, steps_before):
    model = network()
    reference, optimiser = Masked(model, make), make(model.parameters())
    train(model, optimiser, steps_before)
    reference.train(steps_before)
    for sparsity in (0.4, 0.7, 0.9) if steps_before else (0.7, 0.9):
        prune(model, sparsity)
        reference.prune(sparsity)
        train(model, optimiser)
        reference.train()
        assert_same_outputs(model, reference.model)


@pytest.mark.parametrize("sparsity", [None, 0.7])
def test_pruning_between_the_backward_pass_and_the_step(sparsity):
    model = network(0, sparsity)
    reference, optimiser = Masked(network(), ADAM), ADAM(model.parameters())
    reference.prune(sparsity or 0)
    for each in (model, reference.model):
        each(batch()).sum().backward()
    prune(model, 0.9)
    optimiser.step()
    reference.prune(0.9)
    reference.optimiser.step()
    reference.prune(0)
    assert_same_outputs(model, reference.model)


@pytest.mark.parametrize("sparsity", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("form", [nn.Module.state_dict, compact_state_dict])
def test_the_state_follows_a_loaded_pattern(sparsity, form):
    model, other = network(0, 0.9), network(1, sparsity)
    reference, optimiser = Masked(network(), ADAM), ADAM(model.parameters())
    reference.prune(0.9)
    train(model, optimiser)
    reference.train()
    model.load_state_dict(form(other))
    reference.load(other.state_dict())
    train(model, optimiser)
    reference.train()
    assert_same_outputs(model, reference.model)


def test_a_layer_that_is_assigned_a_state_stays_in_its_optimiser():
    model = network(0, 0.9)[:1]
    optimiser, other = ADAM(model.parameters()), network(1, 0.8)[:1]
    model.load_state_dict(copy.deepcopy(other.state_dict()), assign=True)
    train(model, optimiser)
    train(other, ADAM(other.parameters()))
    assert_same_outputs(model, other)


@pytest.mark.parametrize("sparsity", [0.8, 0.9])
@pytest.mark.parametrize("has_stepped", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_resuming_from_a_checkpoint_taken_just_after_pruning(sparsity, has_stepped, order):
    first = network(0, 0.7)
    first_optimiser = ADAM(first.parameters())
    train(first, first_optimiser)
    prune(first, 0.9)[0].values.data[0, :50] = 0
    saved = copy.deepcopy((first.state_dict(), first_optimiser.state_dict()))
    second = network(1, sparsity)
    optimiser = ADAM(second.parameters())
    train(second, optimiser, int(has_stepped))
    for part, state in list(zip((second, optimiser), saved, strict=True))[::order]:
        part.load_state_dict(state)
    for model, its_optimiser in ((first, first_optimiser), (second, optimiser)):
        train(prune(model, 0.95), its_optimiser)
    assert torch.equal(second(batch()), first(batch()))


def test_a_state_for_another_number_of_entries_is_refused():
    other, model = network(0, 0.95), network(0, 0.9)
    earlier, optimiser = ADAM(other.parameters()), ADAM(model.parameters())
    train(other, earlier)
    optimiser.load_state_dict(earlier.state_dict())
    with pytest.raises(tulle.error.ValueError, match=r"AdamW.step: .* does not fit the 14,746"):
        train(model, optimiser)
    assert_same_outputs(model, network(0, 0.9))


def test_a_state_that_was_saved_for_a_vector_of_values_loads():
    models = [network(0, 0.9) for _ in range(2)]
    optimisers = [optim.Adam(model.parameters()) for model in models]
    for model, optimiser in zip(models, optimisers, strict=True):
        train(model, optimiser)
    saved = copy.deepcopy(optimisers[0].state_dict())
    saved["state"][0] = {name: x.squeeze(0) for name, x in saved["state"][0].items()}
    optimisers[0].load_state_dict(saved)
    for model, optimiser in zip(models, optimisers, strict=True):
        train(model, optimiser)
    assert_same_outputs(*models)


def test_a_factored_state_from_the_dense_layer_is_refused():
    model = network()
    optimiser = optim.Adafactor(model.parameters())
    train(model, optimiser)
    with pytest.raises(tulle.error.ValueError, match="make the optimiser again"):
        train(prune(model, 0.8), optimiser)
    optimiser = optim.Adafactor(model.parameters())
    train(model, optimiser)
    before = prune(model, 0.9)[0].values.clone()
    train(model, optimiser)
    assert (model[0].values != before)[model[0].values.grad != 0].all()


def test_muon_is_refused():
    model = network(0, 0.9)
    with pytest.raises(tulle.error.TypeError, match="another optimiser"):
        train(model, optim.Muon([model[0].values]))


def test_lbfgs_starts_its_history_again():
    model = network()
    optimiser = optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        value = (model(batch()) - 1).square().mean()
        value.backward()
        return value.item()

    for sparsity in (0, 0.8, 0.9):
        prune(model, sparsity)
        assert optimiser.step(loss) > loss()


def test_an_optimiser_of_a_bare_layer_is_refused_unless_another_trains_the_new_one():
    dense = nn.Linear(WIDTH, WIDTH)
    optimiser = ADAM(dense.parameters())
    layer = prune(dense, 0.9)
    train(dense, optimiser)
    with pytest.raises(tulle.error.ValueError, match="made before sparsify"):
        train(layer, optimiser)
    later = ADAM(layer.parameters())
    train(dense, optimiser)
    train(layer, later)


def test_a_parameter_that_is_still_used_outside_the_model_is_not_dropped_in_silence():
    model = network()
    outside = nn.Sequential(model[0])
    optimiser = ADAM(model.parameters())
    prune(model, 0.9)
    with pytest.raises(tulle.error.ValueError, match="outside the model"):
        train(outside, optimiser)


def test_the_optimiser_of_a_parametrized_layer_is_refused():
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(WIDTH, WIDTH)))
    optimiser = ADAM(model.parameters())
    with pytest.raises(tulle.error.ValueError, match="made before sparsify"):
        train(prune(model, 0.9), optimiser)


class StateAverage:
    """A running average that writes to the tensors of a `state_dict`, which it takes once."""

    def __init__(self, model):
        self.module = copy.deepcopy(model)
        self._tensors = list(self.module.state_dict().values())

    def update_parameters(self, model):
        torch._foreach_lerp_(self._tensors, list(model.state_dict().values()), 0.3)


@pytest.mark.parametrize(
    "make",
    [
        swa_utils.AveragedModel,
        partial(swa_utils.AveragedModel, use_buffers=True, avg_fn=swa_utils.get_ema_avg_fn(0.7)),
        partial(
            swa_utils.AveragedModel,
            use_buffers=True,
            multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.7),
        ),
        StateAverage,
    ],
)
@pytest.mark.parametrize("first", [0, 0.7])
def test_an_average_is_that_of_the_dense_model_as_its_source_is_pruned(make, first):
    model, reference = network(0, first), Masked(network(), ADAM)
    reference.prune(first)
    optimiser, average, expected = ADAM(model.parameters()), make(model), make(reference.model)
    for sparsity in (first, first, 0.8, 0.9):
        train(prune(model, sparsity), optimiser, 1)
        reference.prune(sparsity)
        reference.train(1)
        average.update_parameters(model)
        expected.update_parameters(reference.model)
        assert_same_outputs(average.module, expected.module)


def test_an_average_with_as_many_entries_in_other_places():
    models = [network(seed, 0.9) for seed in range(3)]
    average, expected = swa_utils.AveragedModel(models[0]), network()
    for model in models[1:]:
        average.update_parameters(model)
    one, other = (model.state_dict() for model in models[1:])
    expected.load_state_dict({name: (one[name] + other[name]) / 2 for name in one})
    assert_same_outputs(average, expected)
    running = StateAverage(models[1])
    running.update_parameters(models[2])
    expected.load_state_dict({name: one[name].lerp(other[name], 0.3) for name in one})
    assert_same_outputs(running.module, expected)


RANKS = """
import os, signal, sys
signal.alarm(100)
import pytest, torch, tulle
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from pruned_models import assert_same_outputs, network, train

torch.set_num_threads(1)
tulle.set_num_threads(1)
rank = int(os.fork() == 0)
signal.alarm(100)
distributed.init_process_group("gloo", "file://" + sys.argv[1], world_size=2, rank=rank)
model, alone = network(rank, 0.8 + rank / 10), network(0, 0.8)
wrapper = DistributedDataParallel(model)
for each in (wrapper, alone):
    train(each, torch.optim.SGD(each.parameters(), 0.5))
assert_same_outputs(model, alone)

rolled = {name: mask.roll(1 + rank) for name, mask in tulle.torch.masks(model).items()}
first = {name: mask.roll(1) for name, mask in tulle.torch.masks(model).items()}
for each, masks in ((wrapper, {"module." + k: v for k, v in rolled.items()}), (alone, first)):
    train(tulle.torch.sparsify(each, masks=masks), torch.optim.SGD(each.parameters(), 0.5))
assert_same_outputs(model, alone)

for wrapper in (wrapper, DistributedDataParallel(network())):
    tulle.torch.sparsify(wrapper.module, 0.9, report=None)
    with pytest.raises(tulle.error.ValueError, match="Wrap the model again"):
        train(wrapper, torch.optim.SGD(wrapper.parameters()))
distributed.destroy_process_group()
os._exit(0 if rank else os.wait()[1] != 0)
"""


@pytest.mark.skipif(not torch.distributed.is_gloo_available(), reason="needs Gloo")
def test_each_rank_gets_the_pattern_of_the_first(tmp_path):
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"}
    run_python("-c", RANKS, str(tmp_path / "store"), env=environment)
