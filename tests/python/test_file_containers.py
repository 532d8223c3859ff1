"""Archives and SciPy's .npz: what is picked from them, their limits, and damaged ones."""

import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.sparse

import tulle

MATRIX = b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 3\n2 1 4\n"
VECTOR = b"%%MatrixMarket matrix array real general\n2 1\n5\n6\n"
DOWNLOAD = {"m/m_b.mtx": VECTOR, "m/._m.mtx": b"\0", "m/m.mtx": MATRIX, "m/m_name.txt": b"a\nb\n"}
DENSE = np.array([[1, 0, 0, 2, 0, 0], [0, 0, 3, 0, 0, 0], [0, 0, 0, 0, 0, 0], [4, 5, 0, 0, 0, 6]])


def tar(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def tar_gz(members):
    return gzip.compress(tar(members), mtime=0)


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def npy(value):
    packed = io.BytesIO()
    np.save(packed, value)
    return packed.getvalue()


def npz_members(layout, **changes):
    packed = io.BytesIO()
    scipy.sparse.save_npz(packed, scipy.sparse.coo_array(DENSE).asformat(layout))
    packed.seek(0)
    arrays = {**np.load(packed), **changes}
    return {f"{key}.npy": npy(value) for key, value in arrays.items() if value is not None}


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        (tmp_path / "a").write_bytes(content)
        return tulle.read(tmp_path / "a", **options)

    yield read_content
    assert os.listdir(tmp_path) == ["a"], "something was unpacked to disk"


@pytest.mark.parametrize("pack", [tar, tar_gz, lambda files: lzma.compress(tar(files)), zipped])
def test_picks_the_matrix_of_a_download(read, pack):
    assert read(pack(DOWNLOAD)).toarray().tolist() == [[0, 3], [4, 0]]
    assert read(pack(DOWNLOAD), member="m_b.mtx").toarray().tolist() == [[5], [6]]
    assert read(pack({"README.txt": b"A graph.", "../g.csv.gz": gzip.compress(b"0,1")})).nnz == 1
    with pytest.raises(ValueError, match=r"several files .*'a\.mtx', 'b\.mtx'"):
        read(pack({"a.mtx": MATRIX, "b.mtx": MATRIX}))
    with pytest.raises(ValueError, match="no member 'c'"):
        read(pack(DOWNLOAD), member="c")
    with pytest.raises(ValueError, match=r"a: m/m\.mtx, line 4: "):
        read(pack({"m/m.mtx": MATRIX.replace(b" 4", b" x")}))


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda text: tar_gz({"a.mtx": text}),
        lambda text: tar_gz({"other": text, "a.mtx": MATRIX}),
        lambda text: zipped({"a.mtx": text}),
        lambda text: zipped({"a.mtx.gz": gzip.compress(text)}),
        lambda text: zipped(npz_members("csr", other=np.frombuffer(text, np.uint8))),
    ],
    ids=["gzip", "bzip2", "xz", "tar", "other member", "zip", "nested", "npz"],
)
def test_unpacks_no_more_than_the_limit(read, pack):
    content = pack(MATRIX + b"% padding\n" * 10_000)
    with pytest.raises(MemoryError, match=r"limit of 50000 bytes.*max_unpacked_bytes"):
        read(content, max_unpacked_bytes=50_000)
    assert read(content, max_unpacked_bytes=200_000).nnz > 0


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_refuses_a_huge_member_by_its_header(read, kind):
    entry = tarfile.TarInfo("m/m.mtx")
    entry.size, entry.type = 2**32, kind
    with pytest.raises(MemoryError, match=f"limit of {256 << 20} bytes"):
        read(gzip.compress(entry.tobuf() + MATRIX))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize(
    "place", [bytes, lambda packed: tar({"a.txt": packed})], ids=["file", "tar"]
)
def test_reads_every_stream_or_refuses(read, pack, place):
    first, second = pack(b"0 1\n"), pack(b"1 2\n" * 3)
    for padding in (0, 4, 200_000):
        content = (first + bytes(padding) + second + bytes(padding)) * 2
        assert read(place(content)).data.tolist() == [2, 6]
    for at in (0, 1, len(second) // 2):
        damaged = second[:at] + bytes([second[at] ^ 0x55]) + second[at + 1 :]
        for rest in (damaged, second[: at + 1]):
            with pytest.raises(tulle.error.OSError, match=r"corrupt|truncated"):
                read(place(first + rest))


def test_notices_a_damaged_gzip_member_far_into_a_file(read):
    member = gzip.compress(b"0 1\n" * 300_000)
    assert read(member + bytes(8) + member).data.tolist() == [600_000]
    with pytest.raises(tulle.error.OSError, match="corrupt"):
        read(member + b"?" + member[1:])


def test_picks_the_graph_of_a_konect_download(read):
    members = {
        "g/README.g": b"A graph.",
        "g/meta.g": b"name: g",
        "g/out.g": b"% sym unweighted\n0 1",
    }
    assert read(bz2.compress(tar(members))).toarray().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"[Content_Types].xml": b"", "xl/workbook.xml": b""}), "Save the sheet as CSV"),
        (zipped({"content.xml": b"", "META-INF/manifest.xml": b""}), "Save the sheet as CSV"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Save the sheet as CSV"),
        (zipped({"a/data.pkl": b"", "a/version": b""}), "torch.load"),
        (b"PAR1\x15\x04", "Parquet"),
    ],
    ids=["xlsx", "ods", "xls", "pt", "parquet"],
)
def test_says_what_to_do_with_another_format(read, content, message):
    with pytest.raises(tulle.error.ValueError, match=message):
        read(content)


def test_notices_damage_after_the_matrix(read):
    content = tar_gz(DOWNLOAD)
    with pytest.raises(OSError, match="truncated"):
        read(content[:-6])
    with pytest.raises(OSError, match="corrupt"):
        read(content[:-8] + bytes(8))
    with pytest.raises(OSError, match="corrupt"):  # It would otherwise give the right-hand side.
        read(tar(DOWNLOAD).replace(b"m/m.mtx", b"m/x.mtx"))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64", "bool"])
def test_reads_each_format_of_scipy(read, layout, dtype):
    matrix = scipy.sparse.coo_array(DENSE.astype(dtype))
    packed = io.BytesIO()
    scipy.sparse.save_npz(
        packed, matrix.tobsr((2, 3)) if layout == "bsr" else matrix.asformat(layout)
    )
    found = read(packed.getvalue())
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.toarray(), matrix.toarray())


def test_reads_npz_with_duplicates_in_either_byte_order(read):
    coords, data = np.array([[3, 0, 3], [5, 1, 5]], ">i8"), np.array([1, 2, 4], ">f8")
    found = read(zipped(npz_members("coo", coords=coords, data=data, row=None, col=None)))
    assert (found.indices.tolist(), found.data.tolist()) == ([1, 5], [2, 5])


@pytest.mark.parametrize(
    ("layout", "changes", "message"),
    [
        ("csr", {"format": None}, "no array 'format'"),
        ("csr", {"format": "lil"}, "format is 'lil'"),
        ("csr", {"data": np.ones(6, "clongdouble")}, "complex256"),
        ("csr", {"data": np.ones(6, object)}, "type object"),
        ("csr", {"indices": [0, 3, 2, 0, 1, 6]}, "/a: .*6"),
        ("csr", {"shape": [2**50, 6]}, "indptr"),
        ("csr", {"shape": [6]}, "1 axes"),
        ("csr", {"tulle_version": 2}, "version 2"),
        ("csc", {"indptr": [0, 9, 3, 4, 5, 5, 6]}, r"indptr\[1\] is 9"),
        ("coo", {"shape": [2**40, 6]}, "too many"),
        ("bsr", {"data": np.ones((6, 3, 1))}, "no blocks that tile"),
        ("dia", {"offsets": [0]}, "1 offsets"),
    ],
)
def test_names_what_is_wrong_with_an_npz(read, layout, changes, message):
    with pytest.raises(tulle.Error, match=message):
        read(zipped(npz_members(layout, **changes)))


@pytest.mark.parametrize(
    ("data", "dtype", "message"),
    [
        ([1, 2.5], "int32", r"2\.5"),
        ([1e300, 1], "float32", "float32"),
        ([1e308] * 2, None, "float64"),
    ],
)
def test_narrows_no_value_of_an_npz(read, data, dtype, message):
    members = npz_members("coo", data=data, coords=[[0, 0], [0, 0]], row=None, col=None)
    with pytest.raises(tulle.error.ValueError, match=message):
        read(zipped(members), dtype=dtype)


def test_allocates_nothing_on_the_word_of_an_array_header(read):
    members = npz_members("csr")
    members["data.npy"] = members["data.npy"].replace(
        b"(6,), }" + b" " * 12, b"(6000000000000,), }"
    )
    with pytest.raises(ValueError, match="declares 48000000000000 bytes, but holds 48"):
        read(zipped(members))


def mutate(content, rng):
    mutant = bytearray(content)
    # Most of a small tar is padding.
    used = len(content.rstrip(b"\0"))
    for _ in range(rng.randint(1, 3)):
        mutant[rng.randrange(used)] = rng.choice([0, 1, 2, 0x39, 0x7F, 0xFF, rng.randrange(256)])
    return bytes(mutant[: rng.randrange(used)] if rng.random() < 0.1 else mutant)


def mutate_an_array(rng):
    """Inside the zip, so that its checksums hold."""
    members = npz_members(rng.choice(["csr", "csc", "coo", "bsr", "dia"]))
    name = rng.choice(sorted(members))
    kept = rng.choice([0, 128])  # The length of a header.
    members[name] = members[name][:kept] + mutate(members[name][kept:], rng)
    return zipped(members)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda rng: mutate(gzip.compress(MATRIX, mtime=0), rng),
        lambda rng: mutate(tar_gz(DOWNLOAD), rng),
        lambda rng: gzip.compress(mutate(tar(DOWNLOAD), rng)),
        lambda rng: mutate(zipped(DOWNLOAD), rng),
        lambda rng: mutate(zipped(npz_members("csr")), rng),
        mutate_an_array,
    ],
    ids=["gzip", "tar.gz", "tar", "zip", "npz", "npy"],
)
def test_gives_a_valid_matrix_or_an_error_for_mutants(read, make):
    rng = random.Random(0)
    refusals = []
    for _ in range(int(os.environ.get("TULLE_FUZZ_TRIALS", "150"))):
        try:
            found = read(make(rng))
        except tulle.Error as refusal:
            refusals.append(type(refusal))
        else:
            assert found.indptr[-1] == len(found.indices) == len(found.data)
            assert ((found.indices >= 0) & (found.indices < found.shape[1])).all()
    assert refusals
    assert tulle.error.InternalError not in refusals
