"""Products that gather rows of a large operand, against PyTorch's embedding_bag.

These are graphs with 16-bit features, bags of embeddings, and TF-IDF times a dense matrix. Every
call allocates its result. A new matrix is made from its arrays in each call, which sorts its rows.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch

import tulle
from benchmarks.options import Options, name_of
from benchmarks.race import Race
from tulle import ops
from tulle._cli.bench.pytorch import bag_product

BAG = "embedding_bag"

# Rows, columns, draws for a row, the width, and whether the columns follow Zipf's law.
BAGS = [(2048, 10**6, 30, 64, False), (4096, 200_000, 20, 128, False), (2048, 10**6, 50, 32, True)]
TEXTS = [(10_000, 50_000, 120, 100, True), (4000, 10_000, 150, 64, True)]
TEXTS += [(4000, 20_000, 150, 300, True)]


def check(expected: Any, tolerance: float, result: Any) -> None:
    error = (result.float() - expected).abs().max() / expected.abs().max()
    assert error <= tolerance, f"the relative error is {error:.1e}"


def short_features(options: Options) -> Iterator[Race]:
    generator = torch.Generator().manual_seed(0)
    for path in options.files("graphs"):
        read = tulle.read(path)
        indices, indptr = torch.tensor(read.indices), torch.tensor(read.indptr)
        for dtype in (torch.float16, torch.bfloat16):
            data = torch.rand(read.nnz, generator=generator).to(dtype)
            x = torch.randn(read.shape[1], options.sized(128, 4), generator=generator).to(dtype)
            wide = partial(bag_product(data.float(), indices, indptr), x.float())
            yield Race(
                str(dtype).removeprefix("torch."),
                name_of(path),
                partial(ops.matmul, read.with_values(data), x),
                {BAG: partial(bag_product(data, indices, indptr), x)},
                partial(check, wide(), torch.finfo(dtype).eps),
                for_scale={f"{BAG} in float32": wide},
            )


def with_new_matrix(arrays: Any, shape: tuple[int, int], table: Any) -> Any:
    return tulle.sparse(arrays, shape) @ table


def lookups(options: Options) -> Iterator[Race]:
    rng = np.random.default_rng(0)
    for title, sizes in (("bags", BAGS), ("TF-IDF", TEXTS)):
        for *full, draws, width, is_skewed in options.some(sizes):
            rows, columns = options.sized(full, [20, 300])
            indptr = np.cumsum([0, *rng.integers(1, 2 * draws, rows)], dtype=np.int32)
            spread = rng.random(indptr[-1])
            ranks = columns**spread - 1 if is_skewed else columns * spread
            indices = rng.permutation(columns).astype(np.int32)[ranks.astype(int)]
            arrays = rng.random(len(indices), np.float32), indices, indptr
            if title == "TF-IDF":
                counts = scipy.sparse.csr_array(arrays, (rows, columns))
                counts.sum_duplicates()
                arrays = counts.data, counts.indices, counts.indptr
            table = torch.empty(columns, width).uniform_(-1, 1)
            peer = partial(bag_product(*map(torch.from_numpy, arrays)), table)
            ways = {
                "Tulle": partial(ops.matmul, tulle.sparse(arrays, (rows, columns)), table),
                "Tulle, new matrix": partial(with_new_matrix, arrays, (rows, columns), table),
            }
            name = f"{rows} of {columns}, width {width}"
            yield Race(title, name, ways, {BAG: peer}, partial(check, peer(), 1e-5))


def gathers(options: Options) -> Iterator[Race]:
    yield from short_features(options)
    yield from lookups(options)
