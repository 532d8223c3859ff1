"""The GPU race and sweep of benchmarks/."""

import os
from concurrent import futures
from functools import partial

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from benchmarks.gpu import heat, jobs, packed, race, sweep
from benchmarks.gpu.driver import Driver
from benchmarks.gpu.heat import Heat, Prepared, Result, Variant
from benchmarks.gpu.outcome import Outcome
from benchmarks.gpu.timing import Times
from benchmarks.gpu.workers import WHOLE_HEAT, Crew, run_heats
from tulle._cli.bench import matrices
from tulle._cli.bench.cases import Case

TINY = partial(jobs.seeded, "tiny", (12, 20), 3)


def job(case="graph-1", load=TINY):
    return jobs.Job(Case.parse(case), "tiny", load)


def result(matrix, **seconds):
    names = {"tulle": race.GENERATED, "slow": "cuSPARSE CSR_ALG1", "fast": "cuSPARSE COO_ALG1"}
    times = {names[name]: Times(value, value, value) for name, value in seconds.items()}
    return Result("graph-1", matrix, jobs.statistics(TINY()), times)


@pytest.mark.parametrize("field", ["real", "pattern"])
def test_a_packed_matrix_equals_its_file(tmp_path, field):
    lower = scipy.sparse.tril(scipy.sparse.random(30, 30, 0.1, random_state=0))
    source = tmp_path / "m.mtx"
    scipy.io.mmwrite(source, lower + lower.T, field=field, symmetry="symmetric")
    (tmp_path / "science").mkdir()
    packed.save(source, tmp_path / "science/m.npz")
    (planned,) = jobs.plan(tmp_path, ["science-1"], tiny=False)
    found, expected = planned.load(), matrices.load(source)
    assert found.shape == expected.shape
    for array, reference in zip(found.arrays, expected.arrays, strict=True):
        np.testing.assert_array_equal(array, reference, strict=True)


def test_seeded_matrices_are_canonical_and_as_skewed_as_asked():
    uniform, skewed = (jobs.seeded("m", (3000, 3000), 10, skew) for skew in (0, 0.55))
    assert scipy.sparse.csr_array(skewed.arrays, skewed.shape).has_canonical_format
    assert jobs.statistics(uniform)["longest_row"] < 40
    assert jobs.statistics(skewed)["longest_row"] > 400


def test_the_race_reports_the_geometric_mean_over_the_best_algorithm_and_the_worst_matrix():
    results = [result("a", tulle=1, slow=9, fast=8), result("b", tulle=2, slow=1, fast=3)]
    row = next(
        line for line in race.summary(Outcome("", 2, results)).splitlines() if "graph-1" in line
    )
    assert "| 2.00x" in row
    assert "| 0.50x b" in row


def test_a_run_that_was_cut_short_says_so():
    assert Outcome("", 3, [result("a")]).notes() == ["Out of time after 1 of 3 problems."]


def test_a_list_in_a_set_stands_for_each_of_its_values(tmp_path):
    (file := tmp_path / "sets.json").write_text('{"graph-1": [{"ways": [1, 2], "rows": 4}]}')
    expected = [{"ways": 1, "rows": 4}, {"ways": 2, "rows": 4}]
    assert sweep.read_sets(file) == {"graph-1": expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "expected an object"),
        ('{"graph-2": []}', "unknown case 'graph-2'"),
        ('{"graph-1": {"ways": 1}}', "must be a list"),
        ("{", r"sets\.json: Expecting"),
    ],
)
def test_malformed_sets_are_refused(tmp_path, text, message):
    (file := tmp_path / "sets.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        sweep.read_sets(file)


@pytest.mark.gpu
@pytest.mark.cusparse
def test_a_kernel_that_writes_nothing_fails_and_is_not_timed(monkeypatch):
    monkeypatch.setattr(heat, "compile_product", lambda *_: lambda *_: None)
    driver = Driver()
    with futures.ThreadPoolExecutor(1) as threads:
        prepared = Prepared(Heat(job(), {"idle": Variant("cuda")}, rounds=1), threads)
        with futures.ThreadPoolExecutor(1, initializer=driver.enter) as own_context:
            found = own_context.submit(prepared.run, driver).result()
    assert "wrong result" in found.failed["idle"]
    assert "idle" not in found.times
    assert "cuSPARSE CSR_ALG1" in found.times


@pytest.mark.gpu
@pytest.mark.cusparse
def test_a_crash_costs_one_heat():
    heats = [Heat(job(load=load), {}, rounds=1) for load in (partial(os._exit, 3), TINY)]
    crashed, fine = run_heats(heats, Crew(processes=1, threads=1, batch=1), seconds=600)
    assert crashed.failed == {WHOLE_HEAT: "the process died with status 3"}
    assert fine.times


@pytest.mark.gpu
@pytest.mark.cusparse
@pytest.mark.parametrize("case", ["linear-32", "graph-32"])
def test_every_target_and_the_same_call_to_cusparse_are_timed(case):
    variants = {name: Variant(name) for name in (race.CHECKED, race.EXTERN)}
    variants[race.PREPARED] = Variant("cuda", is_prepared=True)
    variants["refused"] = Variant(race.GENERATED, {"lanes": -1})
    crew = Crew(processes=1, threads=2, batch=1)
    (found,) = run_heats([Heat(job(case), variants, rounds=1, with_dense=True)], crew, seconds=600)
    assert not found.failed
    assert "refused" in found.skipped
    assert not [reason for reason in found.skipped.values() if "wrong result" in reason]
    assert found.speedup(race.CHECKED, "called")
    assert found.speedup(race.PREPARED, "queued")
    assert found.speedup(race.EXTERN, "queued", race.same_as_extern(Case.parse(case)))
