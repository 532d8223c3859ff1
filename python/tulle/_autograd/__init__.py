"""Gradients of graphs. Only `function` needs PyTorch."""
