"""Times softmax and its gradient in float32 against PyTorch. Each allocates its result."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import tulle
from tulle import ops
from tulle._bench.timing import ROUNDS, best_of_rounds
from tulle._cli_text import positive

Call = Callable[[], Any]

CASES = {
    "Attention scores": ((8, 12, 128, 128), 3),
    "Long attention scores": ((1, 8, 1024, 1024), 3),
    "Class logits": ((256, 1000), 1),
    "Vocabulary logits": ((32, 50257), 1),
    "Channels": ((4, 21, 128, 128), 1),
}


def speedup(ours: Call, theirs: Call, rounds: int) -> str:
    """A cell of the table, after checking that the two agree."""
    np.testing.assert_allclose(ours(), theirs().numpy(), rtol=1e-4, atol=1e-4)
    own, peer = best_of_rounds([ours, theirs], rounds)
    return f"{own * 1e3:.2f} ms, {peer / own:.2f}×"


def pairs(shape: tuple[int, ...], axis: int) -> Iterator[tuple[Call, Call]]:
    x, dy = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    for name in ("softmax", "log_softmax"):
        forward = partial(getattr(torch, name), torch.from_numpy(x), axis)
        yield partial(getattr(ops, name), x, axis), forward
        y, backward = forward(), getattr(torch, f"_{name}_backward_data")
        yield (
            partial(getattr(ops, f"{name}_backward"), y.numpy(), dy, axis),
            partial(backward, torch.from_numpy(dy), y, axis, torch.float32),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(tulle.get_num_threads())
    print("| Case | Shape | Softmax | Gradient | Log-softmax | Gradient |\n" + "|---" * 6 + "|")
    for name, (shape, axis) in CASES.items():
        cells = [speedup(*pair, rounds) for pair in pairs(shape, axis)]
        print(f"| {name} | {'×'.join(map(str, shape))} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
