"""Arrays of any size as messages. Before MPI 4, a count has 32 bits, so they go in pieces."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Long enough for the full speed of any network.
_LONGEST_PIECE = 16 << 20

# The bytes, and the rank at the other end.
Message = tuple[NDArray[np.uint8], int]


def pieces(array: NDArray[Any]) -> Iterator[NDArray[np.uint8]]:
    """Views of a compact array. MPI delivers them in the order in which they are sent."""
    for start in range(0, array.nbytes, _LONGEST_PIECE):
        yield array.reshape(-1).view(np.uint8)[start : start + _LONGEST_PIECE]


def by_rank(rows: NDArray[Any], counts: NDArray[np.int64]) -> list[Message]:
    """Each rank in turn has its count of the rows."""
    bounds = itertools.pairwise([0, *counts.cumsum()])
    return [(piece, rank) for rank, (a, b) in enumerate(bounds) for piece in pieces(rows[a:b])]


def post(comm: Any, sends: list[Message], receives: list[Message]) -> list[Any]:
    """Starts the transfers, and gives the requests to wait for."""
    requests = [comm.Irecv(*message) for message in receives]
    return requests + [comm.Isend(*message) for message in sends]
