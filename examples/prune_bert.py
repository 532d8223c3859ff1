"""Prunes a BERT's encoder, and compares Tulle's layers with the masked dense ones.

    pip install torch transformers
    python examples/prune_bert.py [--model NAME] [--sparsity 0.9] [--tokens 128] [--threads N]

Both models compute the same, and neither is accurate: a pruned model needs fine-tuning.
"""

import argparse
import copy
import time

import torch
from torch import nn
from torch.nn.utils import prune
from transformers import AutoModel

import tulle.torch


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="name or folder")
    parser.add_argument("--sparsity", type=float, default=0.9, help="share of weights to drop")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--runs", type=int, default=10)
    return parser.parse_args()


def prune_by_magnitude(module: nn.Module, sparsity: float) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            prune.l1_unstructured(layer, "weight", sparsity)
            # With the mask applied for good, the dense model does not pay for it at each call.
            prune.remove(layer, "weight")


def least_seconds(models: list[nn.Module], tokens: torch.Tensor, runs: int) -> list[float]:
    """The models take turns, so that a busy moment slows them alike."""

    def seconds(model: nn.Module) -> float:
        start = time.perf_counter()
        model(tokens)
        return time.perf_counter() - start

    rounds = [[seconds(model) for model in models] for _ in range(runs)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    tulle.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    dense = AutoModel.from_pretrained(arguments.model).eval()
    prune_by_magnitude(dense.encoder, arguments.sparsity)
    sparse = tulle.torch.sparsify(copy.deepcopy(dense))

    tokens = torch.randint(dense.config.vocab_size, (1, arguments.tokens))
    with torch.inference_mode():
        expected, found = (model(tokens).last_hidden_state for model in (dense, sparse))
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
        dense_time, sparse_time = least_seconds([dense, sparse], tokens, arguments.runs)

    print("\n| Tokens | Threads | Masked dense | Tulle | Speedup | Largest difference |")
    print("|---|---|---|---|---|---|")
    print(
        f"| {arguments.tokens} | {arguments.threads} | {dense_time * 1e3:.1f} ms "
        f"| {sparse_time * 1e3:.1f} ms | {dense_time / sparse_time:.2f}× "
        f"| {(found - expected).abs().max():.1e} |"
    )
    print("\nPruning costs accuracy: fine-tune the pruned model before you use it.")


if __name__ == "__main__":
    main()
