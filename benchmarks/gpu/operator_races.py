"""Float16 layers, attention, SDDMM and CG on a GPU, called as users call them.

The peers are PyTorch's and CuPy's. On the emulator they run on the CPU, and Tulle's operands come
from there.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import torch

import tulle
from benchmarks import optional
from benchmarks.checks import close_to, require
from benchmarks.gpu import jobs
from benchmarks.options import Options
from benchmarks.race import Call, Check, Race, Section
from tulle import ops

_LAYERS = [((4096, 4096), 0.1), ((4096, 4096), 0.2), ((11008, 4096), 0.1), ((3072, 768), 0.3)]
_WIDTH = 64
_RTOL = 1e-6


class Races:
    def __init__(self, options: Options, is_emulator: bool) -> None:
        self._options = options
        self._device = torch.device("cpu" if is_emulator else "cuda")
        self._repeats = options.sized(10, 1)

    def _timed(self, call: Call, repeats: int = 0) -> Call:
        """Calls that follow each other, as in a model, and one wait at the end."""

        def run() -> Any:
            for _ in range(repeats or self._repeats):
                result = call()
            tulle.gpu().sync()
            return result

        return run

    def _random(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(self._device)

    def layers(self) -> Iterator[Race]:
        for shape, density in self._options.sized(_LAYERS, [((64, 160), 0.2)]):
            stored = torch.rand(shape, generator=torch.Generator().manual_seed(1)) < density
            w = (self._random(*shape).cpu() * stored).half()
            A, dense = tulle.sparse(w, target="cuda"), w.to(self._device)
            for rows in self._options.some([16, 1, 64, 256, 4096]):
                x = self._random(rows, shape[1]).half()
                yield Race(
                    f"Float16 layers, {'up to' if rows <= 64 else 'over'} 64 rows",
                    f"{shape[0]} x {shape[1]}, {density:.0%} dense, {rows} rows",
                    self._timed(partial(ops.matmul, x, A.T)),
                    {"dense cuBLAS": self._timed(partial(torch.nn.functional.linear, x, dense))},
                    _like(x.float() @ dense.float().T, 4e-3),
                )

    def graphs(self) -> Iterator[Race]:
        planned = jobs.plan(self._options.data, ["graph-32"], tiny=self._options.tiny)
        for job in planned:
            graph = job.load()
            ones = np.ones(graph.nnz, "float32")
            A = tulle.sparse((ones, graph.indices, graph.indptr), graph.shape, target="cuda")
            arrays = (
                torch.tensor(array).to(self._device) for array in (graph.indptr, graph.indices)
            )
            csr = torch.sparse_csr_tensor(
                *arrays, torch.ones(graph.nnz, device=self._device), graph.shape
            )
            q, k, v = self._random(3, max(graph.shape), _WIDTH)
            q, k, v = q[: graph.shape[0]], k[: graph.shape[1]], v[: graph.shape[1]]

            scores = partial(torch.sparse.sampled_addmm, csr, q, k.T, beta=0)
            same = _like(scores().values(), 1e-4)
            yield Race(
                "sddmm",
                job.matrix,
                self._timed(partial(ops.sddmm, A, q, k)),
                {"PyTorch": self._timed(scores)},
                lambda result, same=same: same(torch.tensor(result.data)),
                {"PyTorch": lambda result, same=same: same(result.values())},
            )
            rows = torch.tensor(graph.entry_rows()).to(self._device)
            ways = [
                partial(way, scores, v) for way in (_by_sparse_calls, partial(_by_segments, rows))
            ]
            yield Race(
                "attention",
                job.matrix,
                self._timed(partial(ops.attention, A, q, k, v)),
                {"PyTorch": [self._timed(way) for way in ways]},
                _like(ways[0](), 1e-4),
            )

    def solves(self) -> Iterator[Race | Section]:
        if self._device.type == "cpu":
            arrays, sparse, linalg = np, scipy.sparse, scipy.sparse.linalg
        elif (arrays := optional.peer("cupy")) is None:
            yield optional.absent("cupy")
            return
        else:
            sparse, linalg = map(optional.peer, ("cupyx.scipy.sparse", "cupyx.scipy.sparse.linalg"))
        for side in self._options.sized([128, 512, 1024], [6]):
            line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
            a = scipy.sparse.kronsum(line, line, format="csr")
            b = arrays.ones(side**2)
            ours = partial(
                tulle.linalg.cg, tulle.sparse(a, target="cuda"), b, M="jacobi", rtol=_RTOL
            )
            jacobi = sparse.csr_matrix(scipy.sparse.diags(1 / a.diagonal(), format="csr"))
            theirs = partial(linalg.cg, sparse.csr_matrix(a), b, M=jacobi, rtol=_RTOL)
            yield Race(
                "Jacobi CG",
                f"Poisson, {side} x {side}",
                self._timed(lambda ours=ours: ours().x, 1),
                {"CuPy": self._timed(lambda theirs=theirs: theirs()[0], 1)},
                partial(_check_solution, a),
            )


def _like(expected: torch.Tensor, of_largest: float) -> Check:
    check = close_to(expected.cpu(), of_largest=of_largest)
    return lambda result: check(result.cpu())


def _check_solution(a: Any, x: Any) -> None:
    residual = np.linalg.norm(a @ torch.from_dlpack(x).cpu().numpy() - 1) / math.sqrt(len(x))
    require(residual <= 2 * _RTOL, f"the residual is {residual:.1e}")


def _by_sparse_calls(scores: Any, v: torch.Tensor) -> torch.Tensor:
    return torch.sparse.softmax(scores(alpha=_WIDTH**-0.5).to_sparse_coo(), 1).to_sparse_csr() @ v


def _by_segments(rows: torch.Tensor, scores: Any, v: torch.Tensor) -> torch.Tensor:
    matrix = scores(alpha=_WIDTH**-0.5)
    by_row = partial(torch.segment_reduce, offsets=matrix.crow_indices(), unsafe=True)
    weights = matrix.values()
    weights.sub_(by_row(weights, "max")[rows]).exp_().div_(by_row(weights, "sum")[rows])
    return torch.mm(matrix, v)
