"""Linear systems from scikit-fem, with the boundary's unknowns taken out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import skfem
from skfem.helpers import dot, grad
from skfem.models import laplace, mass, unit_load
from skfem.models.elasticity import lame_parameters, linear_elasticity


class Problem(NamedTuple):
    A: Any
    b: Any
    is_symmetric: bool = True
    # Motions that cost no energy, which PyAMG may be told of.
    modes: Any = None
    # For steps in time, each of which multiplies its right-hand side by this.
    mass: Any = None


def basis_of(rank: int, unknowns: int, is_vector: bool = False) -> Any:
    """Linear elements on simplices, whose inner nodes are moved a little."""
    side = round((unknowns / (rank if is_vector else 1)) ** (1 / rank)) + 2
    kinds = (
        (skfem.MeshTri, skfem.ElementTriP1) if rank == 2 else (skfem.MeshTet, skfem.ElementTetP1)
    )
    mesh = kinds[0].init_tensor(*[np.linspace(0, 1, side)] * rank)
    shifts = np.random.default_rng(0).uniform(-0.15, 0.15, mesh.p.shape) / side
    mesh = kinds[0](mesh.p + shifts * (mesh.p % 1 != 0).all(0), mesh.t)
    return skfem.Basis(
        mesh, skfem.ElementVector(kinds[1]()) if is_vector else kinds[1](), intorder=2
    )


def inner(matrix: Any, free: Any) -> Any:
    return scipy.sparse.csr_array(matrix[free][:, free])


def scalar(basis: Any, matrix: Any, is_symmetric: bool = True) -> Problem:
    free = basis.complement_dofs(basis.get_dofs())
    return Problem(inner(matrix, free), unit_load.assemble(basis)[free], is_symmetric)


def poisson(rank: int, unknowns: int) -> Problem:
    basis = basis_of(rank, unknowns)
    return scalar(basis, laplace.assemble(basis))


def convection(rank: int, unknowns: int) -> Problem:
    """A swirl, at a Péclet number of up to about 1 in each cell."""
    basis = basis_of(rank, unknowns)

    def carried(u: Any, v: Any, at: Any) -> Any:
        wind = np.stack([0.5 - at.x[1], at.x[0] - 0.5, *[0 * at.x[0] + 0.3] * (rank - 2)])
        return 2 * unknowns ** (1 / rank) * dot(wind, grad(u)) * v

    return scalar(
        basis, laplace.assemble(basis) + skfem.BilinearForm(carried).assemble(basis), False
    )


def helmholtz(rank: int, unknowns: int) -> Problem:
    """Twenty points to a wavelength, and walls that absorb."""
    basis = basis_of(rank, unknowns)
    k = 2 * np.pi * unknowns ** (1 / rank) / 20
    walls = mass.assemble(skfem.FacetBasis(basis.mesh, basis.elem))
    A = laplace.assemble(basis) - k**2 * mass.assemble(basis) - 1j * k * walls
    source = np.exp(-(k**2) * ((basis.mesh.p - 0.4) ** 2).sum(0))
    return Problem(scipy.sparse.csr_array(A), source.astype(complex), False)


def elasticity(rank: int, unknowns: int) -> Problem:
    """A block that is held on one side, under its own weight."""
    basis = basis_of(rank, unknowns, True)
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    stiffness = linear_elasticity(*lame_parameters(1e3, 0.3)).assemble(basis)
    weight = skfem.LinearForm(lambda v, _: -v[1]).assemble(basis)
    axis, x = free % rank, basis.doflocs[:, free]
    shifts = [axis == d for d in range(rank)]
    turns = [shifts[d] * x[e] - shifts[e] * x[d] for d in range(rank) for e in range(d)]
    return Problem(inner(stiffness, free), weight[free], modes=np.stack(shifts + turns, 1))


def heat(rank: int, unknowns: int) -> Problem:
    """Implicit Euler, with steps of a tenth of a cell's width."""
    basis = basis_of(rank, unknowns)
    free = basis.complement_dofs(basis.get_dofs())
    M = mass.assemble(basis)
    A = M + 0.1 / unknowns ** (1 / rank) * laplace.assemble(basis)
    start = (np.abs(basis.mesh.p - 0.4).max(0) < 0.2)[free].astype(float)
    return Problem(inner(A, free), start, mass=inner(M, free))


KINDS: dict[str, Callable[[int, int], Problem]] = {
    "Poisson": poisson,
    "Elasticity": elasticity,
    "Convection": convection,
    "20 implicit steps": heat,
}
