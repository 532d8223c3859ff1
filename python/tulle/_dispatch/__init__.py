"""Decides where a call goes: to a trace, to a reuse block, to PyTorch, or to its kernel."""
