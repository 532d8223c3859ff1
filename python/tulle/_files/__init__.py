"""The containers around matrix files, SciPy's .npz, and writing. Text is parsed in C++."""
