"""A problem keeps what it was given, and the manual's recipe finds a plane anywhere."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import stiefel_spca as spca

NAMES = list("abcdefgh")
X = pd.DataFrame(spca.spiked_data(100, 8, 2, seed=0)[0], columns=NAMES)
POINT = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 2)))[0]


def read_only(A):
    view = A.view()
    view.flags.writeable = False
    return view


FORMS = {
    "array": lambda A: A,
    "read-only view": read_only,
    "frame": lambda A: pd.DataFrame(A[:, ::-1], columns=NAMES[::-1], copy=False),
    "sparse": lambda A: sparse.csr_array((A.ravel(), np.tile(range(8), 7), range(0, 57, 8))),
    "operator": aslinearoperator,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_later_change_to_a_map_reaches_neither_a_problem_nor_a_stream(form):
    A = np.diff(np.eye(8), axis=0)
    expected = spca.geometric_pca(X, 2).cost(POINT) + 0.5 * np.abs(A @ POINT).sum()
    penalty = spca.L1(0.5).of(FORMS[form](A))
    problem, stream = spca.geometric_pca(X, 2, penalty=penalty), spca.Stream(2, penalty=penalty)
    A *= 5
    assert problem.cost(POINT) == pytest.approx(expected)
    result = stream.update(X).result()
    assert result.cost == pytest.approx(problem.cost(result.point))


def test_nor_does_a_change_to_any_other_argument():
    center, scale, weights, strengths = np.ones(8), np.ones(8), np.arange(100.0), np.ones(2)
    reference, groups = np.eye(8, 2), np.arange(8) // 2
    penalty = spca.GroupL1(0.1, groups) + spca.SmoothL1(strengths) + spca.Langevin(reference, 1)
    options = {"center": center, "scale": scale, "sample_weight": weights, "penalty": penalty}
    problem = spca.geometric_pca(X, 2, **options)
    expected = spca.geometric_pca(X, 2, **options).cost(POINT)
    for array in (center, scale, weights, strengths, reference, groups):
        array[0] += 3
    assert problem.cost(POINT) == expected


@pytest.mark.parametrize("size", [(6000, 4000, 2500), (30_000, 1500, 2500)], ids=["room", "hall"])
@pytest.mark.parametrize("distance", [0, 1e4, 5e6])
@pytest.mark.parametrize("side", range(3))
def test_a_whitened_cloud_gives_a_side_of_a_room_in_millimetres(size, distance, side):
    rng = np.random.default_rng(side)
    turn, corner = np.linalg.qr(rng.normal(size=(3, 3)))[0], distance * rng.normal(size=3)
    points = rng.uniform(0, size, (400, 3))
    points[:200, side] = 0
    points = points @ turn + corner

    center = points.mean(axis=0)
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(points.T))).T
    cloud = np.c_[(points - center) @ whitening, np.ones(len(points))]
    plane = spca.solve(spca.dual_pca(cloud, 1))

    normal = whitening @ plane.loadings[:3, 0]
    offset = center @ normal - plane.loadings[3, 0]
    millimetres = np.abs(points @ normal - offset) / np.linalg.norm(normal)
    np.testing.assert_allclose(millimetres, (points - corner) @ turn[side], atol=1e-3)
