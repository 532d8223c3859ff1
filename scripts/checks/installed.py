"""Runs the main job on an installed Tulle. It needs only NumPy, as the package does."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

SHIPPED = ("py.typed", "_core.pyi", "include/dlpack/dlpack.h", "share/doc/tulle/NOTICE")


def check_package() -> None:
    import tulle

    package = Path(tulle.__file__).parent
    assert package.is_relative_to(sys.prefix), f"{package} is outside the environment"
    for name in SHIPPED:
        assert (package / name).is_file(), f"{name} is not in the package"
    large = [file for file in package.rglob("*") if file.stat().st_size > 10_000_000]
    assert len(large) == 1, f"expected LLVM in one file, but these are large: {large}"
    for line in Path("/proc/self/maps").read_text().splitlines():
        assert "libLLVM" not in line, f"a shared LLVM is loaded: {line}"
        assert "libtulle" not in line or str(package.resolve()) in line, f"a foreign copy: {line}"


def main_job() -> None:
    import tulle
    from tulle import topi

    random = np.random.default_rng(0)
    x = random.random((32, 128), "float32")
    w = random.random((100, 128), "float32") * (random.random((100, 128)) < 0.1)
    rows, columns = np.nonzero(w)
    offsets = np.searchsorted(rows, np.arange(101))
    inputs = [x, w[rows, columns], columns.astype("int32"), offsets.astype("int32")]
    placeholders = [tulle.placeholder(shape=a.shape, dtype=str(a.dtype)) for a in inputs]

    for target in ["llvm", "cuda", "cuda -libs=cusparse"]:
        ctx = tulle.context(target, 0)
        if target != "llvm" and not ctx.exist:
            continue
        with tulle.target.create(target):
            Y = topi.nn.sparse_dense(*placeholders)
            s = topi.generic.schedule_sparse_dense([Y])
        f = tulle.build(s, [*placeholders, Y], target)
        y = tulle.ndarray.array(np.zeros((32, 100), "float32"), ctx)
        f(*(tulle.ndarray.array(a, ctx) for a in inputs), y)
        np.testing.assert_allclose(y.asnumpy(), x @ w.T, atol=1e-4, rtol=1e-4)
        print(f"{target}: right")

    matrix, y = tulle.sparse(w), np.empty((32, 100), "float32")
    with tempfile.TemporaryDirectory() as folder:
        tulle.jit(lambda x: x @ matrix.T).export(path := Path(folder, "layer.so"), x)
        tulle.module.load(path)(x, y)
    np.testing.assert_allclose(y, x @ w.T, atol=1e-4, rtol=1e-4)


def numba_job() -> None:
    import numba

    assert numba.njit(lambda x: (x * x).sum())(np.arange(4.0)) == 14


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numba", choices=("first", "last"), help="when to import Numba")
    # Each compiles again once the other is loaded.
    jobs = {
        None: (main_job, check_package),
        "first": (numba_job, main_job, numba_job),
        "last": (main_job, numba_job, main_job),
    }
    for job in jobs[parser.parse_args().numba]:
        job()


if __name__ == "__main__":
    main()
