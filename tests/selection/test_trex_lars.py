import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import lars_path

from stiefel_spca.selection.trex import random_experiments as module
from stiefel_spca.selection.trex.dummies import Dummies, group_roots, standardise
from stiefel_spca.selection.trex.lars import Paths
from stiefel_spca.selection.trex.random_experiments import EXPERIMENTS, Experiments


def regression(n, p, seed, actives=4):
    rng = np.random.default_rng(seed)
    variables = standardise(rng.standard_normal((p, n)) + 0.4 * rng.standard_normal(n))
    response = variables[:actives].sum(axis=0) + rng.standard_normal(n) / np.sqrt(n)
    return variables, standardise(response)


def whole_order(variables, response, ridge):
    path = Paths(variables, response, ridge)
    path.advance(1)
    return [j for j in path.order[0] if j >= 0]


def textbook_order(columns, response, ridge, p, stop):
    """LARS with one linear solve per step, until `stop` of the rows from p on have joined."""
    c = columns @ response
    level, active = np.abs(c).max(), [int(np.abs(c).argmax())]
    signs = [np.sign(c[active[0]])]
    longest = len(columns) if ridge else min(len(columns), len(response) - 1)
    while len(active) < longest and sum(j >= p for j in active) < stop:
        Z = columns[active]
        a = columns @ (Z.T @ np.linalg.solve(Z @ Z.T + ridge * np.eye(len(Z)), signs))
        outside = np.setdiff1d(np.arange(len(columns)), active)
        steps = np.array([(level - s * c[outside]) / (1 - s * a[outside]) for s in (1, -1)])
        steps = np.where(steps > 0, steps, np.inf).min(axis=0)
        c, level = c - steps.min() * a, level - steps.min()
        active.append(int(outside[steps.argmin()]))
        signs.append(np.sign(c[active[-1]]))
    return active


@pytest.mark.parametrize("ridge", [0, 1, 100])
@pytest.mark.parametrize("seed", range(10))
def test_order_of_entry_is_scikit_learns(seed, ridge):
    variables, response = regression(40, 60, seed)
    dummies = standardise(np.random.default_rng(seed + 100).standard_normal((3, 50, 40)))
    paths = Paths(variables, response, ridge).branch(dummies)
    paths.advance(30)
    for order, own in zip(paths.order, dummies, strict=True):
        Z = np.vstack([np.vstack([variables, own]).T, np.sqrt(ridge) * np.eye(110)])
        _, active, path = lars_path(Z, np.pad(response, (0, 110)), method="lar", max_iter=30)
        # scikit-learn leaves the equiangular path once a coefficient changes sign.
        crossed = (path[:, 1:] * path[:, :-1] < 0).any(axis=0)
        steps = crossed.argmax() + 1 if crossed.any() else 30
        assert steps >= 5
        assert order[:steps].tolist() == active[:steps]


@given(st.integers(5, 25), st.integers(2, 70), st.sampled_from([0, 0.1, 100]), st.integers(0, 999))
def test_whole_path_is_the_textbooks(n, p, ridge, seed):
    variables, response = regression(n, p, seed)
    assert whole_order(variables, response, ridge) == textbook_order(
        variables, response, ridge, p, stop=1
    )


def test_exact_fit_ends_the_path():
    variables, _ = regression(50, 30, 0)
    response = standardise(variables[3] - 1e-5 * variables[17])
    assert whole_order(variables, response, 0) == [3, 17]


def test_copy_never_joins_without_a_ridge_and_joins_at_once_with_one():
    variables, response = regression(30, 12, 1)
    twice = np.vstack([variables, standardise(-3.7 * variables + 2)])
    assert whole_order(twice, response, 0) == whole_order(variables, response, 0)
    order = np.array(whole_order(twice, response, 1))
    assert order[1::2].tolist() == (order[::2] + 12).tolist()


def test_dependent_column_never_joins():
    variables, response = regression(30, 6, 2)
    sums = standardise(variables[:3] + variables[3:])
    order = whole_order(np.vstack([variables, sums]), response, 0)
    assert len(order) == 6
    assert np.linalg.matrix_rank(np.vstack([variables, sums])[order]) == 6


@pytest.mark.parametrize("budget", [2**29, 120_000, 1], ids=["resumed", "in turns", "one by one"])
@pytest.mark.parametrize(("ridge", "actives"), [(0, 4), (0, 0), (20, 4)])
def test_votes_are_those_of_separate_runs_whatever_the_memory(monkeypatch, budget, ridge, actives):
    monkeypatch.setattr(module, "BUDGET_BYTES", budget)
    monkeypatch.setattr(module, "KNOTS_AT_ONCE", 3)
    monkeypatch.setattr(module, "LOOK_AHEAD", 0)
    n, p = 16, 20
    variables, response = regression(n, p, 5, actives)
    dummies = Dummies(group_roots(variables), np.random.default_rng(0))

    def expected(blocks, stop):
        votes = np.zeros(p, dtype=int)
        for experiment in range(EXPERIMENTS):
            own = [dummies.draw(experiment, b, np.empty((p, n))) for b in range(blocks)]
            order = textbook_order(np.vstack([variables, *own]), response, ridge, p, stop)
            votes[[j for j in order if j < p]] += 1
        return votes.tolist()

    experiments = Experiments(variables, response, ridge, dummies)
    for blocks in (1, 2, 3):
        assert experiments.add_block().tolist() == expected(blocks, 1)
    for stop in (1, 2, 5, 12):
        assert experiments.votes(stop).tolist() == expected(3, stop)
