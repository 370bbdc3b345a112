"""Counts and group penalties keep or drop a category with all its levels."""

from itertools import combinations

import numpy as np
import pytest

import stiefel_spca as spca

pd = pytest.importorskip("pandas")


def table(seed=0, n=300):
    """Two factors, each behind two numbers and a category of three levels; and two of noise."""
    rng = np.random.default_rng(seed)
    columns = {}
    for name, factor in zip("ab", rng.normal(size=(2, n)), strict=True):
        first, second, third = factor + rng.uniform(0.3, 1, (3, 1)) * rng.normal(size=(3, n))
        band = np.array(["low", "mid", "high"])[np.digitize(third, [-0.5, 0.5])]
        columns |= {f"{name}1": first, f"{name}_band": band, f"{name}2": second}
    return pd.DataFrame(columns | {"town": rng.choice(list("uvwxyz"), n), "c": rng.normal(size=n)})


def used(result):
    """For each variable and component, the share of its loadings that are not zero."""
    nonzero = result.loadings_frame() != 0
    return nonzero.groupby(lambda name: name.split("=")[0]).mean()


def problem(X, k, penalty, factory=spca.geometric_pca, **options):
    return factory(X, k, penalty=penalty, categories=True, **options)


@pytest.mark.parametrize("seed", range(4))
def test_one_component_is_the_best_of_all_the_choices_of_variables(seed):
    X = table(seed)
    found = spca.solve(problem(X, 1, spca.Cardinality(3))).transform(X).var()
    best = 0
    for names in combinations(X, 3):
        coded = pd.get_dummies(X[list(names)], dtype=float)
        scales = [coded[c].std(ddof=0) if c in X else coded[c].mean() ** 0.5 for c in coded]
        best = max(best, np.linalg.eigvalsh((coded / scales).cov(ddof=0))[-1])
    assert found == pytest.approx(best)


@pytest.mark.parametrize("factory", [spca.geometric_pca, spca.huber_pca, spca.robust_pca])
def test_each_component_takes_its_factor_whole(factory):
    result = spca.solve(problem(table(), 2, spca.Cardinality(3), factory))
    shares = used(result)
    assert result.converged and shares.isin([0, 1]).all(axis=None)
    chosen = sorted(" ".join(shares.index[shares[pc] > 0]) for pc in shares)
    assert chosen == ["a1 a2 a_band", "b1 b2 b_band"]
    assert result.summary().nonzeros.tolist() == [3, 3]


@pytest.mark.parametrize("counts", [[1] * 7, [2] * 6, [5, 1, 7, 2], [8, 8, 3]])
def test_crowded_components_stay_orthonormal_and_within_their_counts(counts):
    result = spca.solve(problem(table(), len(counts), spca.Cardinality(counts)))
    np.testing.assert_allclose(result.loadings.T @ result.loadings, np.eye(len(counts)), atol=1e-10)
    assert ((used(result) > 0).sum() <= counts).all()


@pytest.mark.parametrize(
    "penalty",
    [
        spca.Cardinality(5, rows=True),
        spca.L21(0.9),
        spca.GroupL1(0.9, {name: name for name in reversed(table().columns)}),
    ],
)
def test_group_penalties_drop_the_noise_and_no_single_level(penalty):
    shares = used(spca.solve(problem(table(), 2, penalty)))
    assert shares.isin([0, 1]).all(axis=None)
    assert not shares.loc["town"].any() and shares.loc[["a_band", "b_band"]].any(axis=None)


def test_a_certificate_and_a_path_count_variables():
    sparse = problem(table(), 1, spca.Cardinality(3))
    found = spca.certify(sparse, spca.solve(sparse), max_seconds=0.2)
    assert found.value <= found.bound and found.gap < 0.1
    path = spca.penalty_path(sparse)
    assert path[-1].summary().nonzeros.tolist() == [1]


@pytest.mark.parametrize(
    ("penalty", "cause"),
    [
        (spca.Cardinality(9), "exceeds the 8 variables"),
        (spca.Cardinality(4, total=True), "does not go with categories"),
        (spca.GroupL1(1, [0] * 17), "17 labels for 8 variables"),
        (spca.SmoothL21(1), "pass L21"),
    ],
)
def test_what_would_part_the_levels_is_refused(penalty, cause):
    with pytest.raises(ValueError, match=cause):
        problem(table(), 2, penalty)
