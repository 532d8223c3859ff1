"""Times pad and its gradient on batches of images, in Tulle and PyTorch."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import tulle
from tulle import ops
from tulle._bench.timing import ROUNDS, best_of_rounds
from tulle._cli_text import positive

# A float32 shape, and the width on each side of its last two axes.
CASES = [
    ((8, 3, 224, 224), 3),
    ((1, 64, 56, 56), 1),
    ((8, 64, 56, 56), 1),
    ((8, 256, 14, 14), 1),
    ((4, 32, 256, 256), 4),
]
TORCH_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect"}


def torch_backward(dy: torch.Tensor, x: torch.Tensor, width: int, mode: str) -> torch.Tensor:
    """The operator that autograd calls, without autograd's overhead."""
    if mode == "constant":
        return torch.constant_pad_nd(dy, [-width] * 4)
    aten = torch.ops.aten
    gradient = aten.replication_pad2d_backward if mode == "edge" else aten.reflection_pad2d_backward
    result: torch.Tensor = gradient.default(dy, x, [width] * 4)
    return result


def race(ours: Callable[[], np.ndarray], peer: Callable[[], torch.Tensor], rounds: int) -> str:
    """Tulle's best time in microseconds, and PyTorch's over it. Each allocates its result."""
    np.testing.assert_allclose(ours(), peer().numpy(), rtol=1e-5)
    best = best_of_rounds([ours, peer], rounds)
    return f"{best[0] * 1e6:.0f} | {best[1] / best[0]:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(tulle.get_num_threads())
    rng = np.random.default_rng(0)
    print("| Input | Width | Mode | Forward, µs | Over PyTorch | Backward, µs | Over PyTorch |")
    print("|---|---|---|---|---|---|---|")
    for shape, width in CASES:
        widths = ((0, 0), (0, 0), (width, width), (width, width))
        x = rng.random(shape, np.float32)
        dy = rng.random(np.pad(x, widths).shape, np.float32)
        tx, tdy = torch.from_numpy(x), torch.from_numpy(dy)
        for mode, torch_mode in TORCH_MODES.items():
            forward = race(
                partial(ops.pad, x, widths, mode),
                partial(torch.nn.functional.pad, tx, [width] * 4, torch_mode),
                rounds,
            )
            backward = race(
                partial(ops.pad_backward, dy, widths, mode),
                partial(torch_backward, tdy, tx, width, mode),
                rounds,
            )
            label = "×".join(map(str, shape))
            print(f"| {label} | {width} | {mode} | {forward} | {backward} |", flush=True)


if __name__ == "__main__":
    main()
