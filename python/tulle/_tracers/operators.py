"""Any graph of Tulle's, and its gradients, as two operators of PyTorch's."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tulle._autograd.function import backward_of
from tulle._jit.operands import leader
from tulle._jit.run import run
from tulle._tracers.recipe import parsed


def _call(tensors: list[Tensor], recipe: str) -> list[Tensor]:
    return run(*parsed(recipe).bound(tensors))


def _gradients(
    tensors: list[Tensor], seeds: list[Tensor], recipe: str, wanted: list[int]
) -> list[Tensor]:
    """For the tensors `wanted`. Results of the call that they need are computed again."""
    graph, operands, place = parsed(recipe).bound(tensors)
    positions = tuple(parsed(recipe).positions[i] for i in wanted)
    backward = backward_of(graph, positions)
    known = {"input": operands, "gradient": [seed.detach().resolve_neg() for seed in seeds]}
    if any(kind == "output" for kind, _ in backward.sources):
        known["output"] = run(graph, operands, place)
    given = [which if kind == "number" else known[kind][which] for kind, which in backward.sources]
    results = run(backward.graph, given, place) if backward.targets else []
    found = dict(zip(backward.targets, results, strict=True))
    return [
        found[i].to(operands[i].device) if i in found else operands[i].new_zeros(operands[i].shape)
        for i in positions
    ]


call = torch.library.custom_op("tulle::call", _call, mutates_args=())
gradients = torch.library.custom_op("tulle::gradients", _gradients, mutates_args=())


def _empty_results(tensors: list[Tensor], recipe: str) -> list[Tensor]:
    graph, *_, results = described = parsed(recipe)
    kinds = [graph.inputs[position].kind for position in described.positions]
    model = leader([x for x, kind in zip(tensors, kinds, strict=True) if kind == "array"])
    return [
        model.new_empty(
            [n if isinstance(n, int) else tensors[n[0]].shape[n[1]] for n in shape],
            dtype=getattr(torch, dtype),
        )
        for dtype, shape in results
    ]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tensors, ctx.recipe = inputs
    ctx.wanted = [i for i, tensor in enumerate(tensors) if tensor.requires_grad]
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, seeds: list[Tensor]) -> tuple[list[Tensor | None], None]:
    tensors = list(ctx.saved_tensors)
    results = gradients(tensors, seeds, ctx.recipe, ctx.wanted)
    found = dict(zip(ctx.wanted, results, strict=True))
    return [found.get(i) for i in range(len(tensors))], None


call.register_fake(_empty_results)
call.register_autograd(_backward, setup_context=_save)
gradients.register_fake(
    lambda tensors, seeds, recipe, wanted: [tensors[i].new_empty(tensors[i].shape) for i in wanted]
)
