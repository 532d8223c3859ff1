"""The rules of a race: who is checked, who counts as the peer, and how figures are summed up."""

import dataclasses
import itertools

import numpy as np
import pytest

from tulle._cli.bench import timing
from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import Matrix, pruned_layer
from tulle._cli.bench.peers import Peers
from tulle._cli.bench.problem import Contender, Problem, Role
from tulle._cli.bench.race import Series, Standings, Timing, run_race
from tulle._cli.bench.timing import WrongResultError

CASE = Case.parse("linear-5")


@pytest.fixture
def problem():
    return Problem(pruned_layer((24, 40), density=0.3), CASE)


def product(problem, name, role=Role.PEER, weights=None):
    weights = problem.matrix.toarray() if weights is None else weights
    return Contender(
        name, "", lambda: np.matmul(problem.operand, weights.T, out=problem.output), role
    )


def without_one_entry(problem):
    return dataclasses.replace(
        problem.matrix, data=np.append(problem.matrix.data[:-1], np.float32(0))
    ).toarray()


def test_a_wrong_peer_is_not_timed(problem):
    contenders = [
        product(problem, "Tulle", Role.TULLE),
        Contender("idle", "", lambda: None),
        Contender("nan", "", lambda: problem.output.fill(np.nan)),
        product(problem, "lossy", weights=without_one_entry(problem)),
        product(problem, "right"),
    ]
    race = run_race(problem, contenders, rounds=1)
    assert race.disqualified == ["idle", "nan", "lossy"]
    assert [entry.name for entry in race.timings] == ["Tulle", "right"]


def test_a_wrong_result_from_tulle_ends_the_race(problem):
    lossy = product(problem, "Tulle", Role.TULLE, without_one_entry(problem))
    with pytest.raises(WrongResultError, match="linear-5: the result of Tulle"):
        run_race(problem, [lossy], rounds=1)


def test_contenders_alternate_and_keep_their_best_time(monkeypatch):
    turns = []

    def scripted(name, role, *seconds):
        remaining = iter(seconds)
        return Contender(name, "", lambda: turns.append(name) or next(remaining), role)

    monkeypatch.setattr(timing, "best_of_turn", lambda call: call())
    contenders = [
        scripted("T", Role.TULLE, 90, 70, 80),
        scripted("a", Role.PEER, 3, 2, 4),
        scripted("b", Role.PEER, 6, 6, 1),
        scripted("x", Role.PEER, 60, 50),  # Hopeless after two rounds.
    ]
    assert timing.best_times(contenders, rounds=3) == [70, 2, 1, 50]
    assert "".join(turns) == "Tabx" + "Tabx" + "Tab"


def test_a_turn_leaves_out_the_call_that_wakes_the_threads(monkeypatch):
    now = 0
    durations = itertools.chain([9], itertools.repeat(4))

    def call():
        nonlocal now
        now += next(durations)

    monkeypatch.setattr(timing, "wait_for_idle_threads", lambda: None)
    assert timing.best_of_turn(call, clock=lambda: now) == 4


def race_of(matrix, **seconds):
    timings = [
        Timing(name, name, Role.TULLE if name == "Tulle" else Role.PEER, value, 0)
        for name, value in seconds.items()
    ]
    return Standings(matrix, (10, 10), 10**8, CASE, timings, [])


def test_a_figure_is_the_geometric_mean_over_the_best_peer_of_each_matrix():
    first = race_of("first", Tulle=1, MKL=32, SciPy=9, dense=8)
    second = race_of("second", Tulle=4, MKL=72, SciPy=8)
    series = Series(CASE, [first, second])
    assert series.speedup() == pytest.approx(4)
    assert series.speedup("MKL") == pytest.approx(24)
    assert series.speedup("PyTorch") is None
    assert series.worst is second
    assert series.gflops == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("side", "row_length", "is_raced"),
    [(100, 1, True), (6000, 1, False), (6000, 200, True), (17_000, 400, False)],
)
def test_dense_is_raced_where_it_is_quick_or_has_a_chance_and_fits(side, row_length, is_raced):
    indices = np.tile(np.arange(row_length, dtype="int32"), side)
    indptr = np.arange(side + 1, dtype="int32") * row_length
    matrix = Matrix("", (side, side), np.ones(len(indices), "float32"), indices, indptr)
    assert len(Peers(1, ["dense"]).contenders(Problem(matrix, CASE))) == is_raced


@pytest.mark.parametrize("name", ["linear", "linear-0", "linear-x", "conv-3"])
def test_an_unknown_case_lists_the_valid_ones(name):
    with pytest.raises(ValueError, match="valid: linear-N, spmm-N"):
        Case.parse(name)
