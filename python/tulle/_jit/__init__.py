"""Tracing, compiling and running whole functions."""
