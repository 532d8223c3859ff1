"""Exports a pruned network of three layers, with a sample input and NumPy's answer for it."""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np

import tulle
from tulle import ops

WIDTHS, SAMPLE_BATCH = (784, 512, 256, 10), 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="receives mlp.so, x.bin and y.bin")
parser.add_argument("--target", default="llvm", help="default: this machine's CPU")
arguments = parser.parse_args()

# Seeded weights stand in for trained ones. Pruning keeps the largest tenth of each layer.
rng = np.random.default_rng(0)
weights = [rng.standard_normal((n, k), "float32") / k**0.5 for k, n in pairwise(WIDTHS)]
w1, w2, w3 = (w * (abs(w) >= np.quantile(abs(w), 0.9)) for w in weights)
b1, b2, b3 = (rng.standard_normal(n, "float32") for n in WIDTHS[1:])
W1, W2, W3 = (tulle.sparse(w) for w in (w1, w2, w3))


@tulle.jit
def mlp(x):
    hidden = ops.relu(x @ W1.T + b1)
    hidden = ops.relu(hidden @ W2.T + b2)
    return hidden @ W3.T + b3


# The weights go into the file, which leaves mlp(x, y) for a batch of any size.
typical = np.zeros((256, WIDTHS[0]), "float32")
mlp.export(arguments.folder / "mlp.so", typical, target=arguments.target)

x = rng.standard_normal((SAMPLE_BATCH, WIDTHS[0]), "float32")
y = np.maximum(np.maximum(x @ w1.T + b1, 0) @ w2.T + b2, 0) @ w3.T + b3
x.tofile(arguments.folder / "x.bin")
y.tofile(arguments.folder / "y.bin")
