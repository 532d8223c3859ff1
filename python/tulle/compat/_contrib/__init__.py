"""Helpers that TVM scripts import: linking, CSR placeholders, cuSPARSE and temporary folders."""

from tulle.compat._contrib import cc, cusparse, sparse, util

__all__ = ["cc", "cusparse", "sparse", "util"]
