"""Runs every operator of the list on every target, so that none can be missing from one."""

import sys

import numpy as np
import pytest

import operator_list
import operator_table
import tulle
from support import random_array
from tulle import _core, ops
from tulle._jit import trees
from tulle._jit.graph import Listing
from tulle._jit.trace import Trace

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, at NaN and overflow.

ENTRIES = operator_list.entries()
DENSITIES = [0, 0.15, 0.6, 1]
# Of a sum of some tens of terms in float32, next to the result's largest element.
TOLERANCE = 32 * np.finfo("float32").eps


def batches():
    """The entries that are compiled together, by their group and the form of their operands."""
    found = {}
    for entry in ENTRIES:
        if entry.dense:
            found.setdefault(f"{entry.group}-dense", []).append(entry._replace(sparse=()))
        if entry.matrices:
            found.setdefault(f"{entry.group}-sparse", []).append(entry)
    return found


BATCHES = batches()


def make_operands(batch, density, target):
    """For each entry, its arrays and what it is passed. Entries share those that are alike."""
    rng, arrays, matrices = np.random.default_rng(0), {}, {}
    for entry in batch:
        keys = [(i, tuple(shape), entry.dtype) for i, shape in enumerate(entry.shapes)]
        for key in keys:
            if key not in arrays:
                values = random_array(rng, *key[1:])
                arrays[key] = np.where(rng.random(key[1]) < density, values, values.dtype.type(0))
            if key[0] in entry.matrices and key not in matrices:
                matrices[key] = tulle.sparse(arrays[key], target=target)
        passed = [(matrices if key[0] in entry.matrices else arrays)[key] for key in keys]
        yield [arrays[key] for key in keys], passed


def run(batch, operands, target):
    """The operands are closed over, so that the operators of one matrix share its arrays."""
    calls = list(zip(batch, operands, strict=True))
    return tulle.jit(lambda: [entry.call(*x) for entry, x in calls], target=target)()


def assert_matches(actual, expected, what):
    actual = actual.toarray() if isinstance(actual, tulle.SparseMatrix) else actual
    actual, expected = (np.asarray(x, np.float64) for x in (actual, expected))
    assert actual.shape == expected.shape, what
    scale = min(np.abs(expected[np.isfinite(expected)]).max(initial=0), 8)
    np.testing.assert_allclose(actual, expected, TOLERANCE, TOLERANCE * scale, err_msg=what)


@pytest.mark.products
@pytest.mark.parametrize("name", BATCHES)
def test_each_operator_matches_numpy(target, name):
    batch = BATCHES[name]
    for density in DENSITIES:
        arrays, operands = zip(*make_operands(batch, density, target), strict=True)
        for entry, given, results in zip(batch, arrays, run(batch, operands, target), strict=True):
            wide = [x.astype(np.float64) if "float" in x.dtype.name else x for x in given]
            pairs = zip(trees.leaves(results), trees.leaves(entry.reference(*wide)), strict=True)
            for number, (actual, expected) in enumerate(pairs):
                assert_matches(actual, expected, f"{entry.name}, result {number}, at {density}")


def called_by(entry, operands):
    """The public functions and the operators of the table that an entry reaches."""
    functions = []

    def note(frame, event, _):
        if event == "call":
            # Operators that one factory makes share their code, but not what they wrap.
            functions.append((frame.f_code, frame.f_locals.get("function")))

    trace, before = Trace(), sys.getprofile()
    sys.setprofile(note)
    try:
        lifted = lambda: entry.call(*(trace.lift(x, entry.name) for x in operands))  # noqa: E731
        results = trace.follow(lifted, (), {})
    finally:
        sys.setprofile(before)
    graph = trace.graph(trace.outputs(results))
    return functions, {node.operator for node in Listing.of(graph.pruned(graph.outputs)[0]).nodes}


def test_every_public_operator_has_an_entry():
    listed = {operator_table.function_of(entry.name) for entry in ENTRIES}
    assert [name for name in ops.__all__ if getattr(ops, name) not in listed] == []


@pytest.mark.llvm
def test_the_entries_call_their_operators_and_reach_the_whole_table():
    reached = set()
    for batch in BATCHES.values():
        for entry, (_, operands) in zip(batch, make_operands(batch, 0.6, "llvm"), strict=True):
            functions, recorded = called_by(entry, operands)
            reached |= recorded
            own = operator_table.function_of(entry.name)
            inner = getattr(own, "__wrapped__", None)
            assert any(
                code is own.__code__ and (inner is None or wrapped in (None, inner))
                for code, wrapped in functions
            ), f"the entry of {entry.name} does not call it"
    # Only gradients give "count", only `torch.no_grad()` "detach", and only ONNX models the others.
    primitives = {name for name, is_primitive, _ in _core.list_operators() if is_primitive}
    assert primitives - reached == {"arange", "complex", "count", "detach", "gather", "require"}


def test_the_table_in_the_docs_is_current():
    text = operator_table.PAGE.read_text("utf-8")
    assert text == operator_table.updated(text), "run scripts/operator_table.py"
