"""Jacobi CG and BiCGStab as a user would write them for speed: in place, on any library's SpMV."""

from collections.abc import Callable

import torch

# Writes A @ x into y, given x and y.
Spmv = Callable[[torch.Tensor, torch.Tensor], object]


def dot(x: torch.Tensor, y: torch.Tensor) -> float:
    return torch.dot(x, y).item()


def cg(
    spmv: Spmv, weights: torch.Tensor, b: torch.Tensor, rtol: float, maxiter: int
) -> torch.Tensor:
    """`weights` are the inverse of the diagonal."""
    x, r, z, q = torch.zeros_like(b), b.clone(), weights * b, torch.empty_like(b)
    p, rho, enough = z.clone(), dot(r, z), rtol**2 * dot(b, b)
    for _ in range(maxiter):
        spmv(p, q)
        alpha = rho / dot(p, q)
        x.add_(p, alpha=alpha)
        r.sub_(q, alpha=alpha)
        if dot(r, r) <= enough:
            break
        previous, rho = rho, dot(r, torch.mul(weights, r, out=z))
        torch.add(z, p, alpha=rho / previous, out=p)
    return x


def bicgstab(
    spmv: Spmv, weights: torch.Tensor, b: torch.Tensor, rtol: float, maxiter: int
) -> torch.Tensor:
    """The shadow residual is b."""
    x, r, p = torch.zeros_like(b), b.clone(), b.clone()
    y, v, t = (torch.empty_like(b) for _ in range(3))
    rho = dot(b, b)
    enough = rtol**2 * rho
    for _ in range(maxiter):
        spmv(torch.mul(weights, p, out=y), v)
        alpha = rho / dot(b, v)
        x.add_(y, alpha=alpha)
        r.sub_(v, alpha=alpha)
        if dot(r, r) <= enough:
            break
        spmv(torch.mul(weights, r, out=y), t)
        omega = dot(t, r) / dot(t, t)
        x.add_(y, alpha=omega)
        r.sub_(t, alpha=omega)
        if dot(r, r) <= enough:
            break
        previous, rho = rho, dot(b, r)
        torch.add(r, p.sub_(v, alpha=omega), alpha=rho / previous * alpha / omega, out=p)
    return x
