"""The containers around matrix files, SciPy's .npz, vectors and writing. C++ parses matrices."""
