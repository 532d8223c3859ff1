"""How many threads a rank takes."""

import os
from typing import Any

from tulle import _process


def share_cores(comm: Any, mpi: Any) -> None:
    """Divides the default count among the ranks of this node that may run on the same cores."""
    cores = os.sched_getaffinity(0)
    node = comm.Split_type(mpi.COMM_TYPE_SHARED)
    sharers = sum(not cores.isdisjoint(other) for other in node.allgather(cores))
    node.Free()
    if sharers > 1 and not _process.is_thread_count_chosen():
        _process.set_num_threads(max(_process.get_num_threads() // sharers, 1))
