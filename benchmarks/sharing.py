"""Alternating calls of Tulle and PyTorch, against the sum of each alone.

TULLE_SHARE_THREADS=0 shows the same with a pool each.
"""

import argparse
import functools
import time
from collections.abc import Callable

import torch

import tulle
from tulle._bench import report
from tulle._bench.markdown import duration, table, verdict

ROUNDS = 15
SECONDS_PER_RUN = 0.04
MOST_EXCESS = 0.15

Call = Callable[[], object]


def seconds_per_turn(calls: list[Call]) -> float:
    started, turns = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < SECONDS_PER_RUN:
        for call in calls:
            call()
        turns += 1
    return elapsed / turns


def measure(ours: Call, theirs: Call) -> list[float]:
    """Each alone and both in turn, as the best of interleaved rounds."""
    mixes = ([ours], [theirs], [ours, theirs])
    rounds = [[seconds_per_turn(calls) for calls in mixes] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(tulle.get_num_threads())
    weights = torch.randn(3072, 768) * (torch.rand(3072, 768) < 0.1)
    sparse, dense = tulle.sparse(weights), torch.randn(768, 768)
    rows = []
    for tokens in (16, 128, 512):
        x, h = torch.randn(tokens, 768), torch.randn(tokens, 3072)
        ours = functools.partial(tulle.ops.matmul, x, sparse.T)
        torch.testing.assert_close(ours(), x @ weights.T, atol=1e-3, rtol=1e-3)
        partners = {
            "dense 768×768 layer": functools.partial(torch.nn.functional.linear, x, dense),
            "GELU": functools.partial(torch.nn.functional.gelu, h),
        }
        for name, theirs in partners.items():
            times = measure(ours, theirs)
            excess = times[2] / (times[0] + times[1]) - 1
            outcome = [f"{excess:+.0%}", verdict(excess <= MOST_EXCESS)]
            rows.append([str(tokens), name, *map(duration, times), *outcome])
    print(f"{report.machine()}. Tulle runs a 3072×768 layer that is 90% pruned.\n")
    print(table(["Tokens", "Beside", "Tulle", "PyTorch", "In turn", "Excess", "Verdict"], rows))


if __name__ == "__main__":
    main()
