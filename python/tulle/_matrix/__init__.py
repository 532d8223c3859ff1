"""`SparseMatrix`, and the ways to make one."""
