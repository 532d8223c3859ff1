"""Small definitions with random sizes and data, each with its result worked out by NumPy.

Values are small integers, so every order of summation gives the same bits.
"""

import numpy as np
import scipy.sparse

import tulle


class Program:
    def __init__(self, rng):
        self.rng = rng
        self.symbolic = rng.random() < 0.4
        self.dtype = str(rng.choice(["float32", "float32", "float64", "int32"]))
        self.inputs = {}
        self.indptr = None

    def length(self, *choices):
        """A number, and the size that stands for it."""
        value = int(self.rng.choice(choices or (1, 2, 3, 7, 8, 13, 16, 19, 32, 37, 70)))
        return value, tulle.var(f"n{value}") if self.symbolic else value

    def bind(self, name, array, shape):
        tensor = tulle.placeholder(shape, array.dtype, name)
        self.inputs[tensor] = array
        return array, tensor

    def dense(self, name, *lengths):
        values = self.rng.integers(-3, 4, [value for value, _ in lengths]).astype(self.dtype)
        return self.bind(name, values, [size for _, size in lengths])

    def sparse(self, rows, columns):
        """Unsorted, with duplicates, empty rows and now and then one giant row."""
        rng = self.rng
        lengths = rng.integers(0, rng.choice([1, 4, 20]), rows[0]) * (rng.random(rows[0]) < 0.7)
        if rng.random() < 0.4:
            lengths[rng.integers(rows[0])] = 211
        index_dtype = rng.choice(["int32", "int64"])
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(index_dtype)
        count = self.length(offsets[-1])
        values, data = self.dense("data", count)
        coordinates = rng.integers(0, columns[0], count[0]).astype(index_dtype)
        indices = self.bind("indices", coordinates, [count[1]])[1]
        self.indptr = self.bind("indptr", offsets, [rows[1] + 1])[1]
        matrix = scipy.sparse.csr_array((values, coordinates, offsets), (rows[0], columns[0]))
        return matrix, data, indices

    def positions(self, row):
        return tulle.reduce_axis((self.indptr[row], self.indptr[row + 1]), "p")


def spmm_with_epilogue(program):
    n, k, m = program.length(), program.length(), program.length()
    a, data, indices = program.sparse(n, k)
    b, dense = program.dense("B", k, m)
    c, bias = program.dense("bias", m)

    def product(i, j):
        p = program.positions(i)
        return tulle.sum(data[p] * dense[indices[p], j], p)

    sums = tulle.compute((n[1], m[1]), product, "sums")
    result = tulle.compute(sums.shape, lambda i, j: tulle.max(sums[i, j] + bias[j], 0), "relu")
    return result, np.maximum(a @ b + c, 0)


def linear_from_zero(program):
    """X times the transpose, with a reduction axis that counts from the start of the row."""
    n, k, m = program.length(), program.length(), program.length()
    a, data, indices = program.sparse(n, k)
    x, dense = program.dense("X", m, k)

    def product(j, i):
        start = program.indptr[i]
        p = tulle.reduce_axis((0, program.indptr[i + 1] - start), "p")
        return tulle.sum(data[start + p] * dense[j, indices[start + p]], p)

    return tulle.compute((m[1], n[1]), product, "Y"), x @ a.toarray().T


def spmv_of_stages(program):
    """Both operands are computed, one read by position and one by coordinate."""
    n, k = program.length(), program.length()
    a, data, indices = program.sparse(n, k)
    x, vector = program.dense("x", k)
    doubled = tulle.compute(data.shape, lambda p: data[p] * 2, "doubled")
    shifted = tulle.compute(vector.shape, lambda c: vector[c] + 1, "shifted")

    def product(i):
        p = program.positions(i)
        return tulle.sum(doubled[p] * shifted[indices[p]], p, where=indices[p] % 3 != 1)

    return tulle.compute((n[1],), product, "y"), 2 * (a @ ((x + 1) * (np.arange(k[0]) % 3 != 1)))


def matmul(program):
    n, k, m = program.length(), program.length(), program.length()
    (a, left), (b, right) = program.dense("A", n, k), program.dense("B", k, m)
    r = tulle.reduce_axis((0, k[1]), "r")
    return tulle.compute((n[1], m[1]), lambda i, j: tulle.sum(left[i, r] * right[r, j], r)), a @ b


def padded_stencil(program):
    n, m = program.length(), program.length()
    a, image = program.dense("A", n, m)

    def pad(i, j):
        return tulle.expr.Select(tulle.all(j >= 1, j <= m[1]), image[i, j - 1], 0)

    padded = tulle.compute((n[1], m[1] + 2), pad, "padded")
    r = tulle.reduce_axis((0, 3), "r")
    sums = tulle.compute(image.shape, lambda i, j: tulle.sum(padded[i, j + r], r), "sums")
    result = tulle.compute((m[1], n[1]), lambda j, i: sums[n[1] - 1 - i, j] - image[i, j], "out")
    wide = np.pad(a, ((0, 0), (1, 1)))
    return result, ((wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:])[::-1] - a).T


def triangle_maximum(program):
    """Two reduction axes, each bounded by the axis before it."""
    n = program.length(1, 5, 9, 18)
    a, square = program.dense("A", n, n)

    def peak(i):
        r = tulle.reduce_axis((0, i + 1), "r")
        c = tulle.reduce_axis((r, n[1]), "c")
        return tulle.max(square[r, c], [r, c])

    peaks = [a[row, row:].max() for row in range(n[0])]
    return tulle.compute((n[1],), peak, "peaks"), np.maximum.accumulate(peaks)


def sum_of_cube(program):
    n, k, m = program.length(1, 4, 9), program.length(2, 5, 8), program.length()
    a, cube = program.dense("A", n, k, m)
    r, c = tulle.reduce_axis((0, k[1]), "r"), tulle.reduce_axis((1, m[1]), "c")
    total = tulle.compute((n[1],), lambda i: tulle.sum(cube[i, r, c], [r, c]), "total")
    return total, a[:, :, 1:].sum((1, 2))


def sum_by_label(program):
    """Some labels belong to no output."""
    n, k, m = program.length(), program.length(), program.length(1, 3, 16)
    a, values = program.dense("A", k, m)
    marks = program.rng.integers(-2, n[0] + 2, k[0]).astype("int32")
    labels = program.bind("labels", marks, [k[1]])[1]
    r = tulle.reduce_axis((0, k[1]), "r")
    sums = tulle.compute(
        (m[1], n[1]), lambda j, i: tulle.sum(values[r, j], r, where=labels[r] == i), "sums"
    )
    return sums, a.T @ (marks[:, None] == np.arange(n[0])).astype(a.dtype)


def transpose_with_repeated_edge(program):
    n, k = program.length(), program.length()
    a, source = program.dense("A", n, k)
    turned = tulle.compute((k[1], 32), lambda i, j: source[tulle.min(j, n[1] - 1), i], "turned")
    return turned, a[np.minimum(np.arange(32), n[0] - 1)].T


DEFINITIONS = [
    spmm_with_epilogue,
    linear_from_zero,
    spmv_of_stages,
    matmul,
    padded_stencil,
    triangle_maximum,
    sum_of_cube,
    sum_by_label,
    transpose_with_repeated_edge,
]
