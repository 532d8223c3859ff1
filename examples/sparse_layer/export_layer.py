"""Exports relu(x · Wᵀ + bias) for a pruned W, with a sample input and SciPy's answer for it."""

import argparse
from pathlib import Path

import numpy as np
import scipy.sparse

import tulle
from tulle import topi

INPUTS, OUTPUTS, SAMPLE_BATCH = 512, 256, 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="receives layer.so, x.bin and y.bin")
parser.add_argument("--target", default="llvm", help="default: this machine's CPU")
arguments = parser.parse_args()

rng = np.random.default_rng(0)
dense = rng.standard_normal((OUTPUTS, INPUTS), "float32")
w = scipy.sparse.csr_matrix(dense * (rng.random(dense.shape) < 0.1))
bias = rng.standard_normal(OUTPUTS, "float32")
constants = {"data": w.data, "indices": w.indices, "indptr": w.indptr, "bias": bias}

X = tulle.placeholder((tulle.var("batch"), INPUTS), "float32", name="x")
Data, Indices, Indptr, Bias = (
    tulle.placeholder(array.shape, str(array.dtype), name=name) for name, array in constants.items()
)
with tulle.target.create(arguments.target):
    Z = topi.nn.sparse_dense(X, Data, Indices, Indptr)
    Y = tulle.compute(Z.shape, lambda i, j: tulle.max(Z[i, j] + Bias[j], 0.0), name="y")
    schedule = topi.generic.schedule_sparse_dense(Y)
layer = tulle.build(schedule, [X, Data, Indices, Indptr, Bias, Y], arguments.target, name="layer")

# The weights go into the file, which leaves layer(x, y).
layer.bind(constants).export_library(arguments.folder / "layer.so")

x = rng.standard_normal((SAMPLE_BATCH, INPUTS), "float32")
x.tofile(arguments.folder / "x.bin")
np.maximum(x @ w.T + bias, 0).tofile(arguments.folder / "y.bin")
