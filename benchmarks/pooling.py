"""Times pooling and its gradient in float32 against PyTorch. Each allocates its result.

PyTorch runs with channels first, as Tulle does, and on the same data held with channels last. Its
gradient of a maximum reads positions that its forward pass has saved, while Tulle's finds them
again. So both passes are also timed together.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
import torch

import tulle
from speedups import Call, Times, race, speedup_table
from tulle import ops
from tulle._bench.timing import ROUNDS
from tulle._cli_text import positive

CASES = [
    ("Max 3×3/2", "max_pool2d", (8, 64, 112, 112), (3, 2, 1)),
    ("Max 2×2/2", "max_pool2d", (8, 128, 56, 56), (2,)),
    ("Average 3×3/2", "avg_pool2d", (8, 64, 112, 112), (3, 2, 1)),
    ("Average 2×2/2", "avg_pool2d", (8, 128, 56, 56), (2,)),
    ("Global max", "adaptive_max_pool2d", (8, 2048, 7, 7), (1,)),
    ("Global average", "adaptive_avg_pool2d", (8, 2048, 7, 7), (1,)),
]
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
PASSES = ("Forward", "Gradient", "Both")


def torch_passes(pool: Any, x: Any, dy: Any, layout: torch.memory_format) -> list[Call]:
    images, incoming = (torch.from_numpy(a).contiguous(memory_format=layout) for a in (x, dy))
    leaf = images.detach().requires_grad_()

    def gradient(y: Any) -> Any:
        [found] = torch.autograd.grad(y, leaf, incoming, retain_graph=True)
        # That of a mean is a broadcast view until it is stored.
        return found.contiguous(memory_format=layout)

    return [partial(pool, images), partial(gradient, pool(leaf)), lambda: gradient(pool(leaf))]


def times(
    label: str, name: str, shape: tuple[int, ...], arguments: tuple[int, ...], rounds: int
) -> list[Times]:
    """Those of each pass."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    forward = partial(getattr(ops, name), x, *arguments)
    dy = rng.standard_normal(forward().shape, np.float32)
    backward = partial(getattr(ops, f"{name}_backward"), x, dy, *arguments)

    def pool(images: Any) -> Any:
        return getattr(torch.nn.functional, name)(images, *arguments)

    theirs = {peer: torch_passes(pool, x, dy, layout) for peer, layout in LAYOUTS.items()}
    found = []
    for i, ours in enumerate([forward, backward, lambda: (forward(), backward())[1]]):
        check = partial(
            np.testing.assert_allclose, desired=theirs["NCHW"][i]().numpy(), rtol=1e-4, atol=1e-4
        )
        peers = {peer: [calls[i]] for peer, calls in theirs.items()}
        found.append(race(label, ours, peers, check, rounds))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(tulle.get_num_threads())
    for kind in ("avg", "max"):
        found = [times(*case, rounds) for case in CASES if kind in case[1]]
        for title, each in zip(PASSES, zip(*found, strict=True), strict=True):
            print(speedup_table(title, each), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
