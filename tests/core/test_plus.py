"""The parts of dgs-plus, against hand-worked values."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from dgs_core.methods.plus.race import Race
from dgs_core.methods.plus.transition import fit_moves, value_actions
from dgs_core.methods.plus.trial import Screen
from dgs_core.methods.plus.utility import Utility
from dgs_core.offline.decisions import Answers, decision_vector
from dgs_core.records import Action, Evaluation, Failure, weighted_mean


class Table:
    """An evaluator with fixed scores, where NaN is a failure."""

    def __init__(self, scores, weights=None, seconds=0.0):
        self.scores, self.seconds, self.cpu_limit, self.asked = scores, seconds, 1.0, []
        self.weights = weights or (1 / len(scores),) * len(scores)

    def evaluate(self, code, subset):
        self.asked += subset
        scores = tuple(self.scores[index] for index in subset)
        if any(map(math.isnan, scores)):
            return Evaluation(failure=Failure("exception", "no"))
        return Evaluation(0.0, scores, cpu_seconds=self.seconds)


def race(**changes):
    usual = {
        "rival": (0.0,) * 8,
        "order": (7, 6, 5, 4, 3, 2, 1, 0),
        "cuts": (1, 4, 6),
        "shares": (0.125,) * 8,
        "sensitivity": (1.0,) * 8,
        "scatter": 10.0,
        "risk": 0.2,
        "trusts_ties": True,
    }
    return Race(**usual | changes)


def test_a_program_that_lasts_gets_exactly_the_score_of_a_whole_evaluation():
    scores, weights = [0.1, 0.7, 0.3, 0.9, 0.2, 0.6, 0.4, 0.5], (0.3, *[0.1] * 7)
    table = Table(scores, weights)
    result = race().run("", table)
    assert (result.score, result.share) == (weighted_mean(weights, scores), 1)
    assert result.instance_scores == tuple(scores)
    assert sorted(table.asked) == list(range(8))


@pytest.mark.parametrize("margin", [-0.01, 0.01])
def test_a_program_is_dropped_where_students_chance_falls_below_the_risk(margin):
    seen = np.array([-3.0, 1.0, -2.0, 0.5])
    pooled = (3 * seen.var(ddof=1) + 5 * 1.5**2) / 8
    chance = stats.t.cdf(seen.mean() / math.sqrt(pooled * (1 - 4 / 8) / 4), 8)
    table = Table([9.0] * 4 + seen.tolist())
    result = race(cuts=(4,), scatter=1.5 / 8, risk=2 * (chance + margin)).run("", table)
    if margin < 0:
        assert result.score is not None
    else:
        assert (result.dropped, result.score, result.instance_scores) == ("raced", None, ())
        assert (result.share, result.estimate, len(table.asked)) == (0.5, seen.mean(), 4)


def test_the_same_chance_that_stops_a_program_early_lets_it_go_on_later():
    def dropped(first_share):
        shares = (*[(1 - first_share) / 7] * 7, first_share)
        table = Table([0.0] * 7 + [-1.0])
        return race(cuts=(1,), shares=shares, scatter=1 / 8).run("", table).dropped

    assert 0.1 < stats.t.cdf(-8 / math.sqrt(7 + 49), 5) < 0.2
    assert (dropped(0.2), dropped(0.3)) == ("raced", None)


def test_a_partial_evaluation_costs_its_instances_own_shares():
    shares = (*[0.05] * 7, 0.65)
    assert race(shares=shares, scatter=0.001).run("", Table([-1.0] * 8)).share == 0.65


def test_a_tie_on_one_instance_does_not_drop_a_program_but_a_long_tie_does():
    cheap_first = race(shares=(*[0.13] * 7, 0.09))
    assert cheap_first.run("", Table([1.0] * 7 + [0.0])).score == 0.875
    assert cheap_first.run("", Table([1.0] * 4 + [0.0] * 4)).dropped == "raced"


def test_a_failure_on_a_late_instance_and_too_much_time_in_all_are_failures():
    assert race().run("", Table([math.nan] + [1.0] * 7)).failure.kind == "exception"
    slow = race().run("", Table([1.0] * 8, seconds=0.4))
    assert (slow.failure.kind, slow.score, slow.share) == ("timeout", None, 0.75)


def test_the_utility_surrogate_is_ridge_regression_on_normal_ranks():
    random = np.random.default_rng(0)
    vectors, new = random.normal(size=(2, 30, 50)).astype(np.float32)
    scores = np.append(vectors[1:, 0].round(1), -1e200)
    ranks = stats.norm.ppf(stats.rankdata(scores) / 31)
    centre = vectors.mean(axis=0)
    ridge = Ridge(0.5 * vectors.var(axis=0).sum(), fit_intercept=False).fit(vectors - centre, ranks)
    utility = Utility.from_bytes(Utility.fit(vectors, scores).to_bytes())
    assert utility.predict(new) == pytest.approx(ridge.predict(new - centre), abs=0.005)
    assert utility.of_scores(scores) == pytest.approx(ranks)


def test_screening_prefers_unlike_behaviour_and_puts_known_behaviour_last():
    # Only the first decision bears on the score.
    known = np.array([[1, 1, 1, 1], [-1, 1, 1, 1]], np.float32)
    screen = Screen("", Utility.fit(known, [1, 0]), known, None)
    asked = [[1, -1, -1, -1], [1, 1, 1, -1], [-1, 1, 1, -1], [1, 1, 1, 1]]
    far, near, near_the_worse, same = map(screen.forecast, np.array(asked, np.float32))
    assert far > near > near_the_worse > same
    assert far - near == pytest.approx(1.2 * (math.sqrt(12) - 2), abs=1e-4)


def test_an_operator_that_copies_its_parent_loses_to_one_that_sometimes_wins():
    vectors = np.zeros((10, 4), np.float32)
    utility = Utility.fit(vectors, range(10))
    children = [("copy", 8, 8, 8)] * 20 + [("copy", 6, 8, 7)] * 20 + [("broken", 8, 8, None)] * 40
    children += [("bold", 8, 8, 0)] * 32 + [("bold", 8, 8, 9)] * 8
    moves = fit_moves(utility, children)
    pool = {"best": (9, vectors[0]), "poor": (2, vectors[1])}
    actions = [Action(operator, (parent,)) for operator in moves for parent in pool]
    tables = [value_actions(utility, moves, pool, actions, [], seed) for seed in range(100)]
    chosen = [max(table, key=lambda row: row.value).action for table in tables]
    assert 70 <= chosen.count(Action("bold", ("best",))) < 100
    for row in tables[0]:
        assert row.value == pytest.approx(row.utility + row.utility_bonus + row.transition_bonus)


def test_behaviour_vectors_ignore_a_ratings_size_and_differ_with_the_choices():
    def vector(readings, seed):
        return decision_vector(Answers(readings=tuple([each] for each in readings)), seed)

    ratings, seed = np.random.default_rng(0).normal(size=64), [[0.0]] * 64
    assert (vector(ratings.tolist(), seed) == vector(np.exp(ratings).tolist(), seed)).all()
    assert (vector(ratings.tolist(), seed) == -vector((-ratings).tolist(), seed)).all()
    choices = [[number] for number in range(64)]
    same, some, every = (
        vector([n + 100 * (n < k) for n in range(64)], choices) for k in (0, 16, 64)
    )
    assert 0 < (same != some).sum() < (same != every).sum() / 2
