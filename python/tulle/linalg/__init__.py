"""Iterative solvers, and operations on vectors."""
