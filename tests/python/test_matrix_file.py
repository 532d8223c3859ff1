"""The text formats against SciPy and NumPy, and their errors as Python sees them."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import tulle
from tulle._files.matrix_file import read_arrays

TEXT = b"%%MatrixMarket matrix coordinate real general\n2 3 3\n2 3 1.5\n1 2 -4\n2 1 2\n"


def assert_read_as_scipy_does(path):
    found = read_arrays(path)
    expected = scipy.sparse.csr_array(scipy.io.mmread(path))
    expected.sum_duplicates()
    assert found.shape == expected.shape
    np.testing.assert_array_equal(found.indptr, expected.indptr)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_array_equal(found.data, expected.data)
    return found


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("dtype", ["float64", "int64"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.coo_array], ids=["array", "coo"])
def test_reads_what_scipy_writes(tmp_path, symmetry, dtype, container):
    random = np.random.default_rng(0)
    dense = (random.normal(0, 100, (23, 23)) * (random.random((23, 23)) < 0.1)).astype(dtype)
    dense = {"general": dense[:17], "symmetric": dense + dense.T}.get(symmetry, dense - dense.T)
    scipy.io.mmwrite(tmp_path / "a.mtx", container(dense), symmetry=symmetry)
    found = assert_read_as_scipy_does(tmp_path / "a.mtx")
    assert (found.data.dtype, found.indices.dtype, found.is_pattern) == (dtype, "int32", False)


@pytest.mark.parametrize(
    "name",
    [
        "pruned/transformer_mag_90_en3_ffn_conv1.mtx.gz",
        "graphs/cora.mtx.gz",
        "science/bcsstk18.mtx.gz",
    ],
)
def test_reads_published_files(name):
    if not os.environ.get("TULLE_DATA"):
        pytest.skip("TULLE_DATA is not set")
    assert_read_as_scipy_does(Path(os.environ["TULLE_DATA"]) / name)


@pytest.mark.parametrize("name", ["a.mtx.gz", "a.csv", "größe", "latin-\udce9.npz"])
@pytest.mark.parametrize(
    "pack",
    [bytes, gzip.compress, bz2.compress, lzma.compress, lambda b: b.decode().encode("utf-16")],
    ids=["plain", "gzip", "bzip2", "xz", "utf-16"],
)
def test_goes_by_content_not_by_name(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(TEXT))
    found = read_arrays(tmp_path / name)
    assert [array.tolist() for array in found[1:4]] == [[-4, 2, 1.5], [1, 0, 2], [0, 1, 3]]


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        (TEXT.replace(b"-4", b"4,5"), ValueError, r"a\.mtx, line 4: .* '4,5'"),
        (b"\x89PNG\xff\n", ValueError, "not a Matrix Market file"),
        (gzip.compress(TEXT)[:-12], OSError, "truncated"),
        (gzip.compress(TEXT)[:-8] + bytes(8), OSError, "corrupt"),
        (TEXT.replace(b"2 3 3", b"9000000000000 3 3"), MemoryError, "too many"),
    ],
    ids=["comma", "binary", "truncated", "checksum", "huge"],
)
def test_names_what_is_wrong_with_a_file(tmp_path, content, kind, message):
    (tmp_path / "a.mtx").write_bytes(content)
    with pytest.raises(kind, match=message) as raised:
        read_arrays(tmp_path / "a.mtx")
    assert isinstance(raised.value, tulle.Error)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.mtx", "No such file"), ("latin-\udce9.mtx", "No such file"), (".", "Is a directory")],
    ids=["absent", "undecodable", "folder"],
)
def test_names_what_is_wrong_with_a_path(tmp_path, name, message):
    with pytest.raises(OSError, match=message) as raised:
        read_arrays(tmp_path / name)
    assert isinstance(raised.value, tulle.Error)


def read(tmp_path, text, name="a", **options):
    (tmp_path / name).write_bytes(text.encode())
    return tulle.read(tmp_path / name, **options)


def independent_reading(path):
    """SciPy's or NumPy's, after what they do not take is tidied away."""
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode("latin-1")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if path.suffix == ".txt":
        edges = np.loadtxt(lines, dtype=int)
        return scipy.sparse.coo_array((np.ones(len(edges)), edges.T), (edges.max() + 1,) * 2)
    if path.suffix == ".smtx":
        sizes, indptr, indices = (
            np.array(line.replace(",", " ").split(), int) for line in [*lines, ""][:3]
        )
        return scipy.sparse.csr_array((np.ones(sizes[2]), indices, indptr), tuple(sizes[:2]))
    banner, body = lines[0], [line for line in lines if not line.startswith("%")]
    if "vector" in banner:
        widened = body if "coordinate" in banner else body[:1]
        body = [" ".join([line.split()[0], "1", *line.split()[1:]]) for line in widened] + body[
            len(widened) :
        ]
    if body[0].split() == ["3", "0"]:  # SciPy divides by the number of columns.
        return np.zeros((3, 0))
    return scipy.io.mmread(io.StringIO("\n".join([banner.replace("vector", "matrix"), *body, ""])))


def test_reads_or_refuses_each_file_of_other_projects():
    if not os.environ.get("TULLE_DATA"):
        pytest.skip("TULLE_DATA is not set")
    paths = sorted((Path(os.environ["TULLE_DATA"]) / "files").iterdir())
    assert paths
    for path in paths:
        content = path.read_bytes().lower()
        if b"1e310" in content:
            with pytest.raises(ValueError, match="outside the range of float64"):
                tulle.read(path)
            continue
        if path.suffix == ".rb":  # SciPy cannot read it. Its first value is 2.83226851852e+06.
            stiffness = tulle.read(path).toarray()
            assert stiffness[0, 0] == pytest.approx(2.83226851852e6)
            assert np.count_nonzero(stiffness) == 400
            assert np.linalg.eigvalsh(stiffness, "U").min() == pytest.approx(3417.2676)
            continue
        found, expected = tulle.read(path), scipy.sparse.csr_array(independent_reading(path))
        assert found.shape == expected.shape, path
        assert found.nnz == expected.nnz, path
        assert (found.to_scipy() != expected).nnz == 0, path


def test_rounds_once_from_the_text(tmp_path):
    # Just above a tie between two float32 values; float64 rounds it onto the tie.
    text = "%%MatrixMarket matrix array real general\n1 1\n1.00000005960464477539062500001\n"
    assert read(tmp_path, text, dtype="float32").data.tolist() == [1 + 2**-23]
    assert read(tmp_path, "0 0 9007199254740993", dtype="int64").data.tolist() == [2**53 + 1]


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        ("1e39", "float32", "line 1: .*range of float32"),
        ("70000", "float16", "float16 cannot hold"),
        ("2.5", "int32", "line 1: .*integer"),
        ("300", "int8", "int8"),
    ],
)
def test_refuses_a_value_that_the_type_cannot_hold(tmp_path, value, dtype, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, f"0 0 {value}", dtype=dtype)


@pytest.mark.parametrize(
    ("value", "dtype"), [("1e308", None), ("3e38", "float32"), ("4e4", "float16"), ("100", "int8")]
)
def test_refuses_duplicates_whose_sum_the_type_cannot_hold(tmp_path, value, dtype):
    with pytest.raises(tulle.error.ValueError, match=dtype or "float64"):
        read(tmp_path, f"0 0 {value}\n" * 2, dtype=dtype)


def test_adds_duplicates_without_losing_any(tmp_path):
    assert read(tmp_path, "0 0 16777216\n0 0 1\n0 0 1", dtype="float32").data[0] == 2**24 + 2
    assert read(tmp_path, f"0 0 {2**63 - 1}\n0 0 1\n0 0 -2", dtype="int64").data[0] == 2**63 - 2
    assert read(tmp_path, "0 0 inf\n0 0 1").data[0] == np.inf


def test_rounds_a_whole_weight_only_on_request(tmp_path):
    with pytest.raises(tulle.error.ValueError, match=r"line 1: float64 cannot hold.*'int64'"):
        read(tmp_path, f"0 0 {-(2**53) - 1}")
    assert read(tmp_path, f"0 0 {2**53 + 1}", dtype="float64").data[0] == 2**53
    assert read(tmp_path, f"0 0 {2**60}").data[0] == 2**60


NEAR_THE_LIMIT = """
import os, resource, sys, threading
import tulle

def attempt(path, spare):
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, -1))
    try:
        tulle.write(path + ".mtx", tulle.read(path))
    except MemoryError:
        os._exit(10)
    os._exit(11)

for spare in [0, 1, 2, 4, 8, 9, 10, 12, 16, 24, 512]:
    if os.fork() == 0:
        thread = threading.Thread(target=attempt, args=(sys.argv[1], spare << 20))
        thread.start() if spare % 3 == 1 else thread.run()
        thread.join()
        os._exit(1)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.parametrize("pack", [bytes, bz2.compress], ids=["plain", "bzip2"])
def test_a_limit_on_memory_gives_a_memory_error(tmp_path, pack):
    entries = "".join(f"{i % 7 + 1} {100_000 - i} 1.5\n" for i in range(100_000))
    text = f"%%MatrixMarket matrix coordinate real general\n7 100000 100000\n{entries}"
    (tmp_path / "a").write_bytes(pack(text.encode()))
    command = [sys.executable, "-c", NEAR_THE_LIMIT, tmp_path / "a"]
    environment = {**os.environ, "TULLE_NUM_THREADS": "4"}
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert set(ran.stdout.split()) == {"10", "11"}, ran.stderr


@pytest.mark.parametrize("name", ["a", "a.smtx"])
def test_reads_smtx_with_lines_of_any_length(tmp_path, name):
    indices = np.arange(400_000)
    text = f"2, 400000, 400000\r\n0 0 400000 \r\n{' '.join(map(str, indices[::-1]))} \r\n"
    found = read(tmp_path, text, name)
    assert (found.shape, found.indptr.tolist()) == ((2, 400_000), [0, 0, 400_000])
    np.testing.assert_array_equal(found.indices, indices)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a", "", "empty"),
        ("a", "%%MatrixMarket matrix array real general\n1 1\n50 %", "line 3: .*percent sign"),
        ("a", "% note\n%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1", "ends after"),
        ("a", "title\n 1 1 1\nrsa  1 1 1\n(20I4) (26I3)\n", "line 4: expected a Fortran"),
        ("a", "\x7fELF\0\0", "not a matrix file"),
        ("a.mtx", "2 2 1\n1 1 1\n", "not a Matrix Market file"),
        ("a.smtx", "2, 2, 2\n0 1 2\n0\n", "line 3: there are 1 entries, but line 1 declares 2"),
        ("a.smtx", "2, 2, 2\n0 1 2\n0 2\n", "line 3: the column of entry 1 is 2"),
        ("a.smtx", "2, 2, 2\n0 2 1\n0 1\n", "line 2: offset 2 is 1"),
        ("a.smtx", "2, 2, 2\n0 1 1\n0 1\n", "line 2: the last offset is 1"),
        ("a.smtx", "9000000000000, 2, 1\n0 1\n0\n", "line 2: there are offsets for 1 rows"),
        ("a.smtx", "1, 1, 1\n0 1\n0\n0\n", "line 4: the file goes on"),
    ],
)
def test_names_the_line_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(tulle.Error, match=message):
        read(tmp_path, text, name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": (0, 0)}, "columns must be"),
        ({"columns": ("a", "b")}, "columns"),
        ({"member": "a"}, "member is for archives"),
        ({"max_unpacked_bytes": -1}, "negative"),
        ({"dtype": "complex32"}, "dtype"),
    ],
)
def test_names_a_bad_argument(tmp_path, options, message):
    with pytest.raises(tulle.Error, match=message):
        read(tmp_path, "0 1", **options)


def test_reads_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(TEXT))
    os.close(writing)
    with open(reading, "rb"):
        assert tulle.read(f"/dev/fd/{reading}").data.tolist() == [-4, 2, 1.5]


@pytest.mark.parametrize("banner", ["%%Matrix Market", "%MatrixMarkt", "#"])
def test_a_damaged_banner_does_not_make_an_edge_list(tmp_path, banner):
    with pytest.raises(tulle.Error, match=r"line 1|MatrixMarket"):
        read(tmp_path, f"{banner} matrix coordinate real general\n2 2 1\n1 1 7\n", "a.txt")
