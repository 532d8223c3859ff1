"""Whatever writes a file keeps its permissions, and leaves it whole if writing fails."""

import contextlib
import errno
import os
import resource
import struct
from pathlib import Path

import numpy as np
import pytest

import tulle
from tulle._cli.main import main
from tulle.contrib import cc

pytestmark = pytest.mark.llvm

ACCESS_LIST = "system.posix_acl_access"


def command(*words):
    def run(path):
        if "--plot" in words:
            pytest.importorskip("matplotlib")
        if main([words[0], "in.mtx", *words[1:], str(path)]):
            raise OSError("the command failed")

    return run


def module():
    x = tulle.placeholder((4,), name="x")
    y = tulle.compute((4,), lambda i: x[i] + 1, name="y")
    return tulle.build(tulle.create_schedule(y.op), [x, y], "llvm")


def save_lineage(path):
    with tulle.reuse():
        tulle.lineage(tulle.ops.relu(np.ones(3))).save(path)


def write(path):
    tulle.write(path, np.diag(np.random.default_rng(0).random(40)))


WRITERS = {
    "a.mtx": write,
    "a.mtx.gz": write,
    "a.npz": write,
    "lineage.json": save_lineage,
    "kernel.o": lambda path: module().save(path),
    "x.npy": command("solve", "-o"),
    "x.txt": command("solve", "-o"),
    "plot.svg": command("info", "--plot"),
}
LINKERS = {
    "jit.so": lambda path: tulle.jit(lambda x: x + 1).export(path, np.ones(2)),
    "library.so": lambda path: module().export_library(path),
    "shared.so": lambda path: cc.create_shared(path, ["in.c"]),
    "layer.so": command("compile", "-o"),
}


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("in.mtx")
    Path("in.c").write_text("int answer = 42;\n")
    Path("out").mkdir()
    umask = os.umask(0o022)
    yield Path("out")
    os.umask(umask)


@pytest.mark.parametrize("name", {**WRITERS, **LINKERS})
def test_keeps_a_link_the_permissions_and_a_reader(out, name):
    real, link = out / "real", out / name
    real.write_text("old")
    real.chmod(0o620)
    link.symlink_to("real")
    with real.open() as reader:
        {**WRITERS, **LINKERS}[name](link)
        assert reader.read() == "old"
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o620)
    assert real.stat().st_size > 100
    assert set(os.listdir(out)) == {"real", name}


@contextlib.contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.usefixtures("capsys")
@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_leaves_the_old_file(out, name):
    WRITERS[name](out / name)
    (out / name).write_text("old")
    with full_disk(), pytest.raises(OSError, match=r"File too large|command failed"):
        WRITERS[name](out / name)
    assert (os.listdir(out), (out / name).read_text()) == ([name], "old")


def test_a_new_file_follows_the_umask_and_a_link(out):
    (out / "link.mtx").symlink_to("new.mtx")
    os.umask(0o027)
    write(out / "link.mtx")
    assert (out / "new.mtx").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_keeps_the_owner_and_the_group():
    os.chown("in.mtx", 1234, 5678)
    write("in.mtx")
    assert (Path("in.mtx").stat().st_uid, Path("in.mtx").stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may act as another user")
def test_another_group_gets_nothing_of_what_the_old_one_had(out):
    write(out / "a.mtx")
    os.chown(out / "a.mtx", 1234, 5678)
    (out / "a.mtx").chmod(0o660)
    out.chmod(0o777)
    os.chdir(out)
    os.seteuid(1234)
    try:
        write("a.mtx")
    finally:
        os.seteuid(0)
    assert Path("a.mtx").stat().st_mode & 0o777 == 0o600


def test_keeps_an_access_list_and_adds_none(out):
    # Tags for the owner, one more user, the group, the mask and the others.
    grants = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *grant) for grant in grants)
    write(out / "plain.mtx")
    try:
        os.setxattr("in.mtx", ACCESS_LIST, listed)
    except OSError as cause:
        if cause.errno != errno.ENOTSUP:
            raise
        pytest.skip("the file system has no access control lists")
    os.setxattr(out, "system.posix_acl_default", listed)
    write("in.mtx")
    write(out / "plain.mtx")
    assert os.getxattr("in.mtx", ACCESS_LIST) == listed
    assert ACCESS_LIST not in os.listxattr(out / "plain.mtx")
