"""Traces of results: printing, storing and replaying them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import tulle
from support import assert_close, raises
from tulle import ops
from tulle._reuse import history, trace_format

pytestmark = pytest.mark.llvm

FIXTURE = Path(__file__).parent / "fixtures" / "lineage-version-1.json"
DENSE = np.float32([[0, 2, 0], [1, 0, 3], [4, 5, 0]])


def inputs():
    return [tulle.sparse(DENSE), np.float32([[1, -2], [3, 4], [-5, 6]])]


@tulle.jit
def step(A, x):
    h = ops.maximum(A @ x, -np.inf) * 0.5
    return h, ops.sum(h, axis=0, keepdims=True)


def compute(A, x):
    h, total = step(A, ops.matmul(A.T, x, out=x.copy(), alpha=2, beta=-1))
    return ops.subtract(h, total)


def reference(x):
    h = DENSE @ (2 * DENSE.T @ x - x) * 0.5
    return h - h.sum(axis=0)


@pytest.fixture
def trace():
    with tulle.reuse():
        return tulle.lineage(compute(*inputs()))


def test_a_trace_prints_as_a_program():
    A, x = inputs()
    with tulle.reuse():
        result = ops.multiply(A @ x, -0.0)
    trace = tulle.lineage(result)
    assert str(trace).splitlines() == [
        f"input0 = matrix float32[3, 3] of 5 entries, fingerprint {trace.inputs[0].fingerprint}",
        f"input1 = array float32[3, 2], fingerprint {trace.inputs[1].fingerprint}",
        "%0 = sparse_matmul(input0, input1, on_right=False, dtype='float32')",
        "%1 = multiply(%0, -0.0)",
        "return %1",
    ]


@pytest.mark.parametrize("place", ["llvm", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_trace_is_the_same_on_every_target_and_runs_on_the_cpu(place, trace):
    A, x = inputs()
    A, on_device = A.to(place), tulle.nd.array(x, tulle.context(place))
    with tulle.reuse():
        result = A @ (A @ on_device)
        assert tulle.lineage(result) == tulle.lineage(inputs()[0] @ (inputs()[0] @ x)) != trace
    replayed = tulle.replay(tulle.lineage(result), [A, on_device], "llvm")
    assert replayed.ctx == tulle.cpu()
    assert_close(replayed.asnumpy(), DENSE @ DENSE @ x)


@pytest.mark.parametrize(
    "where",
    [
        None,
        pytest.param("cuda", marks=pytest.mark.gpu),
        pytest.param("cuda -libs=cusparse", marks=pytest.mark.cusparse),
    ],
)
def test_replay_runs_on_any_target(where, trace):
    A, x = inputs()
    calls = tulle.stats()["extern_calls"]
    assert_close(tulle.replay(trace, [A, x], where), reference(x))
    assert (tulle.stats()["extern_calls"] > calls) == (where == "cuda -libs=cusparse")
    np.testing.assert_array_equal(x, inputs()[1])


def test_inputs_by_position_name_and_contents(trace):
    A, x = inputs()
    for given in [[x, A], (A.T, x.tolist(), x), {"input1": x, "input0": A}]:
        assert_close(tulle.replay(trace.to_json(), given), reference(x))
    assert_close(tulle.replay(trace, [A, x + 1], same_contents=False), reference(x + 1))
    with tulle.reuse():
        assert tulle.lineage(tulle.replay(trace, [A, x])) == trace


def test_replay_checks_its_arguments(trace):
    A, x = inputs()
    for given, message in [
        ([A], "has 2 inputs, but got 1"),
        ([A, x + 1], "input1 has other contents"),
        ([A, x.T], r"input1 must be the array float32\[3, 2\], but got the array float32\[2, 3\]"),
        ([DENSE, x], "input0 must be the matrix"),
        ({"input0": A}, "lacks input1"),
        ({"input0": A, "input1": x, "y": x}, "'y', which is no input"),
    ]:
        with raises(ValueError, message):
            tulle.replay(trace, given)
    with raises(ValueError, "input0 has other contents"):
        tulle.replay(trace, [A.with_values(-A.data), x], same_contents=False)
    with raises(TypeError, "trace must be a Lineage"):
        tulle.replay(x, [A, x])
    with raises(ValueError, "vulkan"):
        tulle.replay(trace, [A, x], "vulkan")


def test_sparse_results_and_dense_products_into_out_have_a_lineage():
    A, x = inputs()
    with tulle.reuse():
        roots = ops.sqrt(A)
        out = ops.matmul(DENSE, roots.T @ x, out=np.empty_like(x))
    assert_close(tulle.replay(tulle.lineage(roots), A).toarray(), np.sqrt(DENSE))
    assert_close(tulle.replay(tulle.lineage(out), [A, x, DENSE]), DENSE @ np.sqrt(DENSE).T @ x)


def test_unknown_and_changed_arrays():
    A, x = inputs()
    outside = A @ x
    with tulle.reuse():
        h = A @ x
        for unknown in [x, A, outside, h.copy(), h[:]]:
            with raises(ValueError, "x has none"):
                tulle.lineage(unknown)
        h[0, 0] += 1
        with raises(ValueError, "x has been changed"):
            tulle.lineage(h)
        assert_close(tulle.replay(tulle.lineage(A @ h), [A, h]), DENSE @ h)
    with raises(TypeError, "an array or a SparseMatrix"):
        tulle.lineage(3)


def test_long_loops_stay_linear_and_bounded(monkeypatch):
    monkeypatch.setattr(history, "MAX_CALLS", 1500)
    start = h = np.float32([1, 2])
    with tulle.reuse():
        for _ in range(1400):  # Deeper than Python's stack, with 2**1400 paths.
            h = ops.maximum(h, h)
        trace = pickle.loads(pickle.dumps(tulle.lineage(h)))
        for _ in range(200):
            h = ops.maximum(h, h)
    assert len(str(trace).splitlines()) == 1402
    assert_close(tulle.replay(trace, [start]), start)
    assert len(str(tulle.lineage(h)).splitlines()) == 102


def test_a_trace_survives_files_and_pickles(trace, tmp_path):
    trace.save(tmp_path / "trace.json")
    indented = "\ufeff" + json.dumps(json.loads(trace.to_json()), indent=2, sort_keys=True)
    copies = {
        tulle.Lineage.load(tmp_path / "trace.json"),
        tulle.Lineage.from_json(indented.replace("\n", "\r\n")),
        pickle.loads(pickle.dumps(trace)),
    }
    assert copies == {trace}
    assert str(copies.pop()) == str(trace)
    with raises(OSError, "absent.json: cannot read it"):
        tulle.Lineage.load(tmp_path / "absent.json")


def test_version_1_still_replays():
    A, x = inputs()
    assert_close(tulle.replay(tulle.Lineage.load(FIXTURE), [A, x]), reference(x))


def test_damaged_text():
    text = FIXTURE.read_text()
    for damaged, message in [
        (text[:-9], "not JSON"),
        ("[" * 100_000, "not JSON"),
        (b"\xff\x00\x01", "not JSON"),
        ("[]", 'lacks "format"'),
        (text.replace('"version":1', '"version":3'), "version 3, but Tulle .* up to version 2"),
        (text.replace("0.5", "0.6"), "checksum does not match"),
        (text.replace("0.5", "NaN"), "damaged"),
    ]:
        with raises(ValueError, message):
            tulle.Lineage.from_json(damaged)


def paths(value, path=()):
    yield path
    if isinstance(value, (list, dict)):
        for key in range(len(value)) if isinstance(value, list) else value:
            yield from paths(value[key], (*path, key))


def forged(path, replacement):
    """The fixture with one part replaced, and the checksum made to fit."""
    whole = holder = json.loads(FIXTURE.read_text())
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = replacement
    body = {name: whole[name] for name in trace_format.Steps._fields}
    return json.dumps({**whole, "checksum": trace_format._checksum(body)})


def test_forged_text_is_refused_or_is_a_valid_trace():
    outcomes = []
    for number, path in enumerate(list(paths(json.loads(FIXTURE.read_text())))[1:]):
        replacements = [None, -2, 1, 1 << 70, 0.5, "__import__('os')", "exec", [], [[]], {}]
        for replacement in replacements[number % 2 :: 2]:
            try:
                outcomes.append(str(tulle.Lineage.from_json(forged(path, replacement))))
            except tulle.error.ValueError:
                outcomes.append(None)
    assert outcomes.count(None) > 0.9 * len(outcomes)
    with raises(ValueError, "graph 2 is invalid: an attribute must be a text"):
        tulle.Lineage.from_json(forged(("graphs", 2, "nodes", 0, 2, 1, 1), None))
    with raises(ValueError, "there is no operator 'exec'"):
        tulle.Lineage.from_json(forged(("graphs", -1, "nodes", 0, 0), "exec"))


@pytest.mark.llvm
def test_version_1_still_counts_with_a_comparison():
    """Its matrices turned booleans into float32, so that this sum of two masks has twos."""
    text = (FIXTURE.parent / "lineage-of-masks-version-1.json").read_text()
    result = tulle.replay(text, [tulle.sparse(np.float32([[0, 2, 5], [1, 0, 3]])), np.ones(3, "f")])
    np.testing.assert_array_equal(result, np.float32([3, 2]), strict=True)


@pytest.mark.llvm
def test_a_comparison_and_a_vector_routine_replay_from_text():
    matrix, x = tulle.sparse(np.float32([[0, 2, 5], [1, 0, 3]])), np.ones(3, "f")
    with tulle.reuse():
        y = tulle.jit(lambda v: tulle.linalg.scale(2, v))((matrix > 1) @ x)
    assert tulle.replay(tulle.lineage(y).to_json(), [matrix, x]).tolist() == [4, 2]
