"""Forking and exiting while other threads are inside Tulle."""

import os

import pytest

from support import run_python

UNCACHED = os.environ | {"TULLE_CACHE_SIZE": "0"}

FORKS = """
    import faulthandler, os, sys, threading, time, numpy, tulle

    def define(length):
        x = tulle.placeholder((length,))
        y = tulle.topi.exp(x)
        with tulle.target.create(sys.argv[1]):
            return tulle.build(tulle.topi.generic.schedule_injective(y), [x, y])

    @tulle.jit
    def rescale(x):
        return tulle.ops.softmax(x * 2)

    def work():
        if sys.argv[1] == "llvm":
            assert abs(rescale(numpy.zeros(4)) - 0.25).max() < 1e-9
        assert define(8).get_source()

    thread = threading.Thread(target=work)
    thread.start()
    children = []
    while not children or (thread.is_alive() and len(children) < 6):
        if not (child := os.fork()):
            faulthandler.dump_traceback_later(40, exit=True)
            work()
            os._exit(0)
        children.append(child)
        time.sleep(0.01)
    print({os.waitpid(child, 0)[1] for child in children})
"""

EXITS = """
    import itertools, sys, threading, time, numpy, tulle

    started = threading.Barrier(3)

    def work(first):
        started.wait()
        for length in itertools.count(first, 2):
            x = tulle.placeholder((length, 9))
            y = tulle.topi.nn.softmax(x)
            with tulle.target.create(sys.argv[1]):
                tulle.build(tulle.topi.generic.schedule_softmax(y), [x, y])

    for first in (1, 2):
        threading.Thread(target=work, args=[first], daemon=True).start()
    started.wait()
    time.sleep(float(sys.argv[2]))
    print("done")
"""

IMPORTS = """
    import faulthandler, os, sys, threading, time, tulle

    class SlowFinder:
        def find_spec(self, name, path, target):
            if not started.is_set():
                started.set()
                time.sleep(0.2)

    started = threading.Event()
    matrix = tulle.sparse([[2.0]])
    sys.meta_path.insert(0, SlowFinder())
    threading.Thread(target=tulle.write, args=[sys.argv[1] + '/a.mtx', matrix]).start()
    started.wait()
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(20, exit=True)
        tulle.write(sys.argv[1] + '/b.mtx', matrix)
        os._exit(0)
    print(os.waitpid(child, 0)[1])
"""

compilers = pytest.mark.parametrize(
    "name",
    [
        pytest.param("llvm", marks=pytest.mark.llvm),
        pytest.param("cuda -arch=sm_90", marks=pytest.mark.nvrtc),
    ],
)


@compilers
def test_a_child_compiles_what_another_thread_was_compiling(name):
    assert run_python("-c", FORKS, name, env=UNCACHED) == "{0}"


@compilers
def test_python_exits_while_daemon_threads_compile(name):
    for seconds in (0.01, 0.04, 0.1):
        assert run_python("-c", EXITS, name, seconds, env=UNCACHED) == "done"


@pytest.mark.llvm
def test_a_child_imports_what_another_thread_was_importing(tmp_path):
    assert run_python("-c", IMPORTS, tmp_path) == "0"
