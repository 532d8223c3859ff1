"""Matrices whose rows are spread over the ranks of an MPI communicator. Using one needs mpi4py."""

from tulle.mpi._distribute import from_local_rows, scatter
from tulle.mpi._matrix import DistributedMatrix

__all__ = ["DistributedMatrix", "from_local_rows", "scatter"]
