"""Fixtures and markers of the whole suite."""

import itertools
import os
import platform
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import emulated_kernels
import tulle

pytest.register_assert_rewrite("support")

import availability  # noqa: E402  It imports support, which must be registered first.

NEEDS = ["llvm", "nvrtc", "gpu", "cusparse"]
MARKERS = {
    "llvm": "needs LLVM; `target` is llvm only",
    "host_too": "does some of its work on the CPU whatever `target` is, and so needs LLVM",
    "nvrtc": "compiles for a GPU, but runs nothing",
    "gpu": "needs a GPU or the emulator; `target` leaves llvm out",
    "cusparse": "needs a GPU or the emulator, and cuSPARSE",
    "products(cusparse=True)": "uses topi's products, so `target` is also cuda -libs=cusparse",
    "every_vector_width": "also run `target` on narrower vectors",
    "sampled(together=1)": "on a GPU, run just enough cases that all values of any `together` "
    "parameters meet; TULLE_WHOLE_GRIDS runs all",
    "sanitizer": "one of a few tests that cover every kernel shape, for compute-sanitizer",
}


def narrower_cpus():
    """Older x86 processors whose code this one can run."""
    if platform.machine() != "x86_64" or availability.llvm():
        return []
    names = {16: "x86-64", 32: "haswell"}
    host_bytes = tulle.target.create("llvm").vector_lanes("int8")
    return [f"llvm -mcpu={name}" for width, name in names.items() if width < host_bytes]


def use_own_cache(config):
    """Keeps the run, and the processes that it starts, away from the user's kernels and records."""
    folder = tempfile.mkdtemp(prefix="tulle-test-cache-")
    os.environ["TULLE_CACHE_DIR"] = folder
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_configure(config):
    use_own_cache(config)
    emulated_kernels.claim_library_names()
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_generate_tests(metafunc):
    """A test that takes `target` runs on each target string."""
    if "target" not in metafunc.fixturenames:
        return
    marked = metafunc.definition.get_closest_marker
    targets = []
    if not marked("gpu"):
        cpus = ["llvm", *(narrower_cpus() if marked("every_vector_width") else [])]
        targets += [pytest.param(cpu, marks=pytest.mark.llvm) for cpu in cpus]
    if not marked("llvm"):
        targets.append(pytest.param("cuda", marks=pytest.mark.gpu))
        if marked("products") and marked("products").kwargs.get("cusparse", True):
            marks = [pytest.mark.gpu, pytest.mark.cusparse]
            targets.append(pytest.param("cuda -libs=cusparse", marks=marks))
    metafunc.parametrize("target", targets)


def sample(cases, together):
    """Few of one test's cases, among which every combination of `together` values occurs."""

    def combinations(case):
        values = [(name, repr(v)) for name, v in case.callspec.params.items() if name != "target"]
        return set(itertools.combinations(values, together))

    missing = set().union(*map(combinations, cases))
    chosen = []
    while missing:
        # Ties go round, so that the first value of a short list is not paired with everything.
        start = len(chosen) * (len(cases) // 2 + 1) % len(cases)
        chosen.append(
            max(cases[start:] + cases[:start], key=lambda c: len(combinations(c) & missing))
        )
        missing -= combinations(chosen[-1])
    return chosen


def pytest_collection_modifyitems(config, items):
    """Thins out grids of cases on a GPU, where each costs a run of NVRTC."""
    if os.environ.get("TULLE_WHOLE_GRIDS"):
        return
    grids = {}
    for item in items:
        if item.get_closest_marker("sampled") and item.get_closest_marker("gpu"):
            grids.setdefault((item.function, item.callspec.params.get("target")), []).append(item)
    dropped = set()
    for cases in grids.values():
        together = cases[0].get_closest_marker("sampled").kwargs.get("together", 1)
        dropped |= set(cases) - set(sample(cases, together))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_runtest_setup(item):
    for need in NEEDS:
        if item.get_closest_marker(need) and (reason := getattr(availability, need)()):
            pytest.skip(reason)
    if item.get_closest_marker("host_too") and (reason := availability.llvm()):
        pytest.skip(reason)


@pytest.fixture
def inside_target(request):
    """Makes the test's `target` the enclosing one, for which topi defines its operators."""
    name = request.getfixturevalue("target") if "target" in request.fixturenames else "llvm"
    with tulle.target.create(name):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def set_threads():
    """Sets the number of threads until the test ends."""
    before = tulle.get_num_threads()
    yield tulle.set_num_threads
    tulle.set_num_threads(before)


@pytest.fixture
def data_folder():
    """The folder of real matrices."""
    if "TULLE_DATA" not in os.environ:
        pytest.skip("TULLE_DATA does not name a folder of matrices")
    return Path(os.environ["TULLE_DATA"])
