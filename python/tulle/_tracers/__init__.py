"""Makes Tulle's calls visible to PyTorch's tracers. `import tulle` needs none of PyTorch here."""
