"""Times pooling and its gradient in float32 against PyTorch. Each allocates its result.

PyTorch's gradient of a maximum reads positions that its forward pass has saved, while Tulle's finds
them again. The last column therefore times both passes together.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
import torch

import tulle
from softmax import speedup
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


def cells(name: str, shape: tuple[int, ...], arguments: tuple[int, ...], rounds: int) -> list[str]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    forward = partial(getattr(ops, name), x, *arguments)
    dy = rng.standard_normal(forward().shape, np.float32)
    backward = partial(getattr(ops, f"{name}_backward"), x, dy, *arguments)

    peer = getattr(torch.nn.functional, name)
    leaf, incoming = torch.from_numpy(x).requires_grad_(), torch.from_numpy(dy)
    saved = peer(leaf, *arguments)

    def gradient(y: Any) -> Any:
        # That of a mean is a broadcast view until it is stored.
        return torch.autograd.grad(y, leaf, incoming, retain_graph=True)[0].contiguous()

    return [
        speedup(forward, partial(peer, torch.from_numpy(x), *arguments), rounds),
        speedup(backward, partial(gradient, saved), rounds),
        speedup(
            lambda: (forward(), backward())[1], lambda: gradient(peer(leaf, *arguments)), rounds
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(tulle.get_num_threads())
    print("| Pooling | Shape | Forward | Gradient | Both |\n" + "|---" * 5 + "|")
    for label, name, shape, arguments in CASES:
        row = " | ".join(cells(name, shape, arguments, rounds))
        print(f"| {label} | {'×'.join(map(str, shape))} | {row} |")


if __name__ == "__main__":
    main()
